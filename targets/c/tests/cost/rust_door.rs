//! `door.h` through the crate's own API, to measure the C library against.
#![cfg_attr(target_os = "none", no_std)]

use core::mem::MaybeUninit;
use core::slice;

use stridewise::{
    AvgPool, AvgPoolPlan, Conv, ConvPlan, Cpu, Layout, Packed, Padding, Requant, Weights,
};

const BUFFER_LEN: usize = 16384;
const ROOM_LEN: usize = 1 << 20;
const INPUT_ZERO_POINT: i8 = -11;
const OUTPUT_ZERO_POINT: i8 = -20;

#[repr(C)]
struct Layer {
    input_shape: [usize; 4],
    filter_shape: [usize; 4],
    stride: usize,
    groups: usize,
    filter: *const i8,
    bias: *const i32,
    multipliers: *const i32,
    shifts: *const i32,
}

#[repr(C)]
struct Buffers {
    input: [i8; BUFFER_LEN],
    output: [i8; BUFFER_LEN],
    scratch: [u8; ROOM_LEN],
    packed: [u8; ROOM_LEN],
}

/// What one step leaves for the next. An `Option` would not start as zeros, and so take flash.
struct Kept {
    plan: MaybeUninit<ConvPlan<i8, 4>>,
    weights: MaybeUninit<Weights<'static, i8, 4>>,
    packed: MaybeUninit<Packed<i8, 4, &'static mut [u8]>>,
    pool: MaybeUninit<AvgPoolPlan<i8, 4>>,
}

static mut KEPT: MaybeUninit<Kept> = MaybeUninit::uninit();

macro_rules! steps {
    ($(fn $name:ident($layer:pat, $buffers:pat, $kept:ident) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(layer: &Layer, buffers: &'static mut Buffers) -> bool {
            fn step($layer: &Layer, $buffers: &'static mut Buffers) -> Option<impl Sized + use<>> {
                // SAFETY: `measure.c` takes the steps one at a time, in order, and only while they
                // succeed. Its weights are static, and long enough for every layer.
                unsafe {
                    let $kept = (&raw mut KEPT).cast::<Kept>().as_mut()?;
                    $body
                }
            }
            step(layer, buffers).is_some()
        }
    )*};
}

/// The start of the input and of the output, as long as those of `$plan`.
macro_rules! tensors {
    ($plan:expr, $buffers:ident) => {
        ($buffers.input.get(..$plan.input_len())?, $buffers.output.get_mut(..$plan.output_len())?)
    };
}

steps! {
    fn conv_plan(layer, _, kept) {
        let layout = if layer.groups > 1 { Layout::IHWO } else { Layout::OHWI };
        let conv = Conv::new(layer.input_shape, Layout::NHWC, layer.filter_shape, layout);
        let stride = [layer.stride; 2];
        let conv = conv.stride(&stride).padding(Padding::Same).groups(layer.groups);
        let plan = kept.plan.write(conv.try_plan().ok()?);
        let per_channel = |values| slice::from_raw_parts(values, plan.bias_len());
        let filter = slice::from_raw_parts(layer.filter, plan.filter_len());
        let weights = plan.weights(filter, Some(per_channel(layer.bias)));
        Some(kept.weights.write(weights.clamp(OUTPUT_ZERO_POINT, 127).requant(Requant {
            input_zero_point: INPUT_ZERO_POINT.into(),
            multipliers: per_channel(layer.multipliers),
            shifts: per_channel(layer.shifts),
            output_zero_point: OUTPUT_ZERO_POINT.into(),
        })))
    }

    fn conv_forward(_, buffers, kept) {
        let (plan, weights) = (kept.plan.assume_init_ref(), kept.weights.assume_init());
        let (input, output) = tensors!(plan, buffers);
        plan.forward(&mut Cpu::new(&mut buffers.scratch), input, weights, output).ok()
    }

    fn conv_pack(_, buffers, kept) {
        let (plan, weights) = (kept.plan.assume_init_ref(), kept.weights.assume_init());
        let (cpu, packed) = (&mut Cpu::new(&mut buffers.scratch), &mut buffers.packed);
        Some(kept.packed.write(plan.pack(cpu, weights, packed.as_mut_slice()).ok()?))
    }

    fn conv_packed_forward(_, buffers, kept) {
        let packed = kept.packed.assume_init_ref();
        let (input, output) = tensors!(packed.plan(), buffers);
        packed.forward(&mut Cpu::new(&mut buffers.scratch), input, output).ok()
    }

    fn pool_plan(layer, _, kept) {
        Some(kept.pool.write(AvgPool::new(layer.input_shape, layer.filter_shape).try_plan().ok()?))
    }

    fn pool_forward(_, buffers, kept) {
        let pool = kept.pool.assume_init_ref();
        let (input, output) = tensors!(pool, buffers);
        pool.forward(&mut Cpu::new(&mut buffers.scratch), input, output).ok()
    }
}

#[cfg(target_os = "none")]
#[path = "../../src/panic.rs"]
mod panic;
