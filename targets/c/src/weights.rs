//! The weights of a convolution.

use stridewise::{Affine, ConvElement, ConvPlan, Weights};

use crate::RANK;
use crate::call::{Buffer, Call, Result};
use crate::status::Status;

/// Quantization as a model file holds it: `real = scale * (integer - zero_point)`.
#[repr(C)]
pub struct Quant {
    pub input_scale: f32,
    pub input_zero_point: i32,
    /// One for each output channel, or one for them all. The filter's zero point is 0.
    pub filter_scales: *const f32,
    pub filter_scales_len: usize,
    pub output_scale: f32,
    pub output_zero_point: i32,
}

/// Quantization as CMSIS-NN takes it: a sum is scaled by `multiplier * 2^(shift - 31)`.
#[repr(C)]
pub struct Requant {
    /// The negative of CMSIS-NN's `input_offset`.
    pub input_zero_point: i32,
    /// One for each output channel, or one for them all.
    pub multipliers: *const i32,
    /// One for each multiplier, from -31 to 31.
    pub shifts: *const i32,
    pub multipliers_len: usize,
    pub output_zero_point: i32,
}

/// Adds whichever of `quant` and `requant` is not null.
fn quantized<'a, T: ConvElement>(
    call: &'a Call,
    weights: Weights<'a, T, RANK>,
    quant: *const Quant,
    requant: *const Requant,
) -> Result<Weights<'a, T, RANK>> {
    let all = |name, pointer, len| call.read(Buffer(name, pointer, len), &[len]);
    match (quant.is_null(), requant.is_null()) {
        (true, true) => Ok(weights),
        (false, false) => Err(call.refuse("requant beside quant", Status::Unsupported)),
        (false, true) => {
            let quant = call.get("quant", quant)?;
            let scales = Buffer("filter_scales", quant.filter_scales, quant.filter_scales_len);
            Ok(weights.quant(stridewise::Quant {
                input: Affine::new(quant.input_scale, quant.input_zero_point),
                filter_scales: call.read(scales, &[quant.filter_scales_len])?,
                output: Affine::new(quant.output_scale, quant.output_zero_point),
            }))
        }
        (true, false) => {
            let requant = call.get("requant", requant)?;
            Ok(weights.requant(stridewise::Requant {
                input_zero_point: requant.input_zero_point,
                multipliers: all("multipliers", requant.multipliers, requant.multipliers_len)?,
                shifts: all("shifts", requant.shifts, requant.multipliers_len)?,
                output_zero_point: requant.output_zero_point,
            }))
        }
    }
}

macro_rules! weights {
    ($name:ident: $type:ty, $filter:ty, $bias:ty $(, $quant:ident, $requant:ident)?) => {
        /// What a forward convolution takes besides its input.
        #[repr(C)]
        pub struct $name {
            pub filter: *const $filter,
            pub filter_len: usize,
            /// One for each output channel. For none, leave both this and its length 0.
            pub bias: *const $bias,
            pub bias_len: usize,
            /// Whether to clamp each output from `low` to `high`, after the bias.
            pub clamp: bool,
            pub low: $type,
            pub high: $type,
            $(
                /// Set either this or `requant`.
                pub $quant: *const Quant,
                pub $requant: *const Requant,
            )?
        }

        impl $name {
            #[inline(never)]
            pub(crate) fn checked<'a>(
                call: &'a Call,
                weights: *const Self,
                plan: &ConvPlan<$type, RANK>,
            ) -> Result<Weights<'a, $type, RANK>> {
                let given = call.get("weights", weights)?;
                let filter = Buffer("filter", given.filter, given.filter_len);
                let filter = call.read(filter, &plan.filter_shape())?;
                let bias = Buffer("bias", given.bias, given.bias_len);
                let has_bias = !given.bias.is_null() || given.bias_len != 0;
                let bias = has_bias.then(|| call.read(bias, &plan.bias_shape()));
                let weights = plan.weights(filter, bias.transpose()?);
                $(let weights = quantized(call, weights, given.$quant, given.$requant)?;)?
                Ok(if given.clamp { weights.clamp(given.low, given.high) } else { weights })
            }
        }
    };
}

weights!(WeightsF32: f32, f32, f32);
weights!(WeightsI8: i8, i8, i32, quant, requant);
weights!(WeightsI16: i16, i8, i64, quant, requant);
