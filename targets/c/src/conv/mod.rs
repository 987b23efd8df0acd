//! Convolution and its gradients.

mod description;

use core::ffi::c_void;

use stridewise::{ConvElement, Packed, Pass};

pub use description::*;

use crate::RANK;
use crate::axes::Axes;
use crate::call::{buffer, export};
use crate::plan::{ConvLayer, ConvPlan, Held, tag};
use crate::weights::{WeightsF32, WeightsI8, WeightsI16};

type Plan<T> = stridewise::ConvPlan<T, RANK>;

impl<T: ConvElement> Held for Plan<T> {
    type Holder = ConvPlan;
    const TAG: u32 = tag::<T>(b'c');
}

struct Layer<T: ConvElement> {
    /// C keeps the buffer for as long as it uses the layer.
    packed: Packed<T, RANK, &'static mut [u8]>,
    /// Where the buffer is, so that calls can be kept from writing over it.
    address: usize,
}

impl<T: ConvElement> Held for Layer<T> {
    type Holder = ConvLayer;
    const NAME: &'static str = "layer";
    const TAG: u32 = tag::<T>(b'l');
}

macro_rules! forward {
    ($type:ty, $weights:ty: $plan:ident $forward:ident $pack:ident $packed_forward:ident) => {
        export! {
            /// Checks `conv` and chooses the kernels.
            fn $plan[call](conv: *const Conv, plan: *mut ConvPlan) {
                description::plan::<$type>(call, conv, plan)
            }

            /// Convolves with plain weights, which it packs into scratch a block at a time.
            fn $forward[call](
                plan: *const ConvPlan,
                input: *const $type, input_len: usize,
                weights: *const $weights,
                output: *mut $type, output_len: usize,
            ) {
                let (plan, cpu) = (&call.load::<Plan<$type>>(plan)?.value, &mut call.cpu()?);
                let output = call.write(buffer!(output, output_len), &plan.output_shape())?;
                let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
                let weights = <$weights>::checked(call, weights, plan)?;
                call.finish(plan.forward(cpu, input, weights, output))
            }

            /// Packs `weights` into the `packed_len` bytes at `packed`, which may have any
            /// alignment and must stay as they are while `layer` is used. The plain weights may
            /// then go.
            fn $pack[call](
                plan: *const ConvPlan,
                weights: *const $weights,
                packed: *mut c_void, packed_len: usize,
                layer: *mut ConvLayer,
            ) {
                let (slot, vacancy) = (call.load::<Plan<$type>>(plan)?, call.reserve(layer)?);
                let (plan, packed, cpu) = (&slot.value, packed.cast::<u8>(), &mut call.cpu()?);
                let buffer = call.write(buffer!(packed, packed_len), &[plan.packed_len()])?;
                let address = packed.addr();
                match plan.pack(cpu, <$weights>::checked(call, weights, plan)?, buffer) {
                    Ok(packed) => vacancy.fill(&slot.sizes, &Layer { packed, address }),
                    Err(error) => return Err(call.fail(&error, Axes::NONE)),
                }
                Ok(())
            }

            /// Convolves with packed weights, which is faster and gives the same result.
            fn $packed_forward[call](
                layer: *const ConvLayer,
                input: *const $type, input_len: usize,
                output: *mut $type, output_len: usize,
            ) {
                let Layer { packed, address } = &call.load::<Layer<$type>>(layer)?.value;
                let plan = packed.plan();
                call.protect(*address, plan.packed_len())?;
                let cpu = &mut call.cpu()?;
                let output = call.write(buffer!(output, output_len), &plan.output_shape())?;
                let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
                call.finish(packed.forward(cpu, input, output))
            }
        }
    };
}

forward! {
    f32, WeightsF32:
    sw_conv_plan_f32 sw_conv_forward_f32 sw_conv_pack_f32 sw_conv_packed_forward_f32
}
forward! {
    i8, WeightsI8:
    sw_conv_plan_i8 sw_conv_forward_i8 sw_conv_pack_i8 sw_conv_packed_forward_i8
}
forward! {
    i16, WeightsI16:
    sw_conv_plan_i16 sw_conv_forward_i16 sw_conv_pack_i16 sw_conv_packed_forward_i16
}

export! {
    /// Writes how many bytes of scratch serve all three gradients.
    fn sw_conv_grad_scratch_len_f32[call](plan: *const ConvPlan, scratch_len: *mut usize) {
        let plan = &call.load::<Plan<f32>>(plan)?.value;
        let needed = plan.scratch_len(Pass::GradInput).max(plan.scratch_len(Pass::GradFilter));
        call.write(buffer!(scratch_len, 1), &[])?.fill(needed);
        Ok(())
    }

    /// The gradient of the input: the adjoint of the convolution with `filter`.
    fn sw_conv_grad_input_f32[call](
        plan: *const ConvPlan,
        filter: *const f32, filter_len: usize,
        grad_output: *const f32, grad_output_len: usize,
        grad_input: *mut f32, grad_input_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Plan<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_input = call.write(buffer!(grad_input, grad_input_len), &plan.input_shape())?;
        let filter = call.read(buffer!(filter, filter_len), &plan.filter_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_input(cpu, filter, grad_output, grad_input))
    }

    /// The gradient of the filter, summed over the batch.
    fn sw_conv_grad_filter_f32[call](
        plan: *const ConvPlan,
        input: *const f32, input_len: usize,
        grad_output: *const f32, grad_output_len: usize,
        grad_filter: *mut f32, grad_filter_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Plan<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_filter = buffer!(grad_filter, grad_filter_len);
        let grad_filter = call.write(grad_filter, &plan.filter_shape())?;
        let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_filter(cpu, input, grad_output, grad_filter))
    }

    /// The gradient of the bias: the sum of each channel of `grad_output`.
    fn sw_conv_grad_bias_f32[call](
        plan: *const ConvPlan,
        grad_output: *const f32, grad_output_len: usize,
        grad_bias: *mut f32, grad_bias_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Plan<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_bias = call.write(buffer!(grad_bias, grad_bias_len), &plan.bias_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_bias(cpu, grad_output, grad_bias))
    }
}
