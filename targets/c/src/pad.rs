//! Padding and its gradient.

use crate::RANK;
use crate::axes::{Axes, MAX_RANK};
use crate::call::{Call, Result, buffer, export};
use crate::plan::{Held, PadPlan, sizes, tag};
use crate::status::Status;

/// What fills the padding: one of `SW_PAD_*`, whose examples pad `a b c` by two on each side.
pub type PadMode = i32;
/// `v v a b c v v`
pub const PAD_CONSTANT: PadMode = 0;
/// `a a a b c c c`
pub const PAD_EDGE: PadMode = 1;
/// `c b a b c b a`
pub const PAD_REFLECT: PadMode = 2;
/// `b a a b c c b`
pub const PAD_SYMMETRIC: PadMode = 3;
/// `b c a b c a b`
pub const PAD_WRAP: PadMode = 4;

/// Describes the padding of a tensor.
#[repr(C)]
pub struct Pad {
    pub rank: isize,
    pub input_shape: [isize; MAX_RANK],
    /// Before and after.
    pub padding: [[isize; 2]; MAX_RANK],
    pub mode: PadMode,
}

type Plan<T> = stridewise::PadPlan<T, RANK>;

impl<T> Held for Plan<T> {
    type Holder = PadPlan;
    const TAG: u32 = tag::<T>(b'p');
}

fn make_plan<T: Copy>(call: &mut Call, pad: *const Pad, value: T, holder: *mut PadPlan) -> Result {
    use stridewise::PadMode::*;
    let (vacancy, pad) = (call.reserve(holder)?, call.get("pad", pad)?);
    let axes = Axes::before(call, pad.rank, 0)?;
    let shape = axes.sizes(call, "input_shape", &pad.input_shape, 1)?;
    let mode = match pad.mode {
        PAD_CONSTANT => Constant(value),
        PAD_EDGE => Edge,
        PAD_REFLECT => Reflect,
        PAD_SYMMETRIC => Symmetric,
        PAD_WRAP => Wrap,
        _ => return Err(call.refuse("mode", Status::UnknownMode)),
    };
    let plan: Plan<T> = stridewise::Pad::new(shape, axes.lift(&pad.padding, [0; 2]), mode)
        .try_plan()
        .map_err(|error| call.fail(&error, axes))?;
    vacancy.fill(&sizes!(plan, axes), &plan);
    Ok(())
}

macro_rules! forward {
    ($($type:ty: $plan:ident $forward:ident;)*) => {
        export! {$(
            /// Checks `pad` and works out the output's shape. `value` is for `SW_PAD_CONSTANT`.
            fn $plan[call](pad: *const Pad, value: $type, plan: *mut PadPlan) {
                make_plan(call, pad, value, plan)
            }

            /// Copies `input` into the middle of `output`, and fills the rest.
            fn $forward[call](
                plan: *const PadPlan,
                input: *const $type, input_len: usize,
                output: *mut $type, output_len: usize,
            ) {
                let (plan, cpu) = (&call.load::<Plan<$type>>(plan)?.value, &mut call.cpu()?);
                let output = call.write(buffer!(output, output_len), &plan.output_shape())?;
                let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
                call.finish(plan.forward(cpu, input, output))
            }
        )*}
    };
}

forward! {
    f32: sw_pad_plan_f32 sw_pad_forward_f32;
    i8: sw_pad_plan_i8 sw_pad_forward_i8;
    i16: sw_pad_plan_i16 sw_pad_forward_i16;
}

export! {
    /// The gradient of the input: each of `grad_output` is added to the element that it copied.
    fn sw_pad_grad_input_f32[call](
        plan: *const PadPlan,
        grad_output: *const f32, grad_output_len: usize,
        grad_input: *mut f32, grad_input_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Plan<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_input = call.write(buffer!(grad_input, grad_input_len), &plan.input_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_input(cpu, grad_output, grad_input))
    }
}
