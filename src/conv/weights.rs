use super::{ConvElement, ConvGeometry};
use crate::argument::Read;
use crate::backend::{Host, Memory};
use crate::error::{Arg, Error};
use crate::quant::{self, Quant, Requant};
use crate::tensor::In;

/// What a forward convolution takes besides its input: a filter, and perhaps a bias, a clamp and
/// the quantization that integers need. [`ConvPlan::weights`](crate::ConvPlan::weights) starts one.
///
/// ```
/// use stridewise::{Affine, Conv, Layout, Quant};
///
/// let layout = Layout::CHANNELS_LAST;
/// let plan = Conv::new([1, 2], layout, [2, 2], layout).try_plan::<i8>()?;
/// let (input, output) = (Affine::new(0.5, -3), Affine::new(0.25, -128));
/// let relu6 = plan
///     .weights(&[1, 2, 3, 4], Some(&[10, -10]))
///     .quant(Quant { input, filter_scales: &[0.1, 0.2], output })
///     .clamp(output.integer(0.0), output.integer(6.0));
/// # Ok::<(), stridewise::Error>(())
/// ```
#[must_use]
pub struct Weights<'a, T: ConvElement, const R: usize, M: Memory = Host> {
    pub(crate) filter: In<'a, M, T::Filter, R>,
    pub(crate) bias: Option<In<'a, M, T::Bias, 1>>,
    pub(crate) clamp: Option<[T; 2]>,
    pub(crate) scaling: Scaling<'a>,
}

impl<T: ConvElement, const R: usize, M: Memory> Clone for Weights<'_, T, R, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ConvElement, const R: usize, M: Memory> Copy for Weights<'_, T, R, M> {}

impl<'a, T: ConvElement, const R: usize, M: Memory> Weights<'a, T, R, M> {
    /// A filter and a bias for each output channel that have shapes of their own, or lie on a GPU.
    pub const fn new(filter: In<'a, M, T::Filter, R>, bias: Option<In<'a, M, T::Bias, 1>>) -> Self {
        Self { filter, bias, clamp: None, scaling: Scaling::None }
    }

    /// Clamps each output to `low..=high`, after the bias. NaN passes through. For integers the
    /// bounds are quantized outputs.
    ///
    /// The clamp is no part of the plan's gradients: see [`clamp_grad`](crate::clamp_grad).
    pub const fn clamp(self, low: T, high: T) -> Self {
        Self { clamp: Some([low, high]), ..self }
    }

    /// Gives integer weights their scales and zero points.
    pub const fn quant(self, quant: Quant<'a>) -> Self {
        Self { scaling: Scaling::Scales(quant), ..self }
    }

    /// Gives integer weights ready multipliers and shifts, in place of scales.
    pub const fn requant(self, requant: Requant<'a>) -> Self {
        Self { scaling: Scaling::Multipliers(requant), ..self }
    }

    pub(crate) const fn ends(&self) -> Ends<T> {
        let [input_zero_point, output_zero_point] = self.scaling.zero_points();
        Ends { input_zero_point, output_zero_point, clamp: self.clamp }
    }

    #[inline(never)]
    pub(super) fn check(&self, geometry: &ConvGeometry<R>) -> Result<(), Error> {
        Read::<T::Filter, M>::checked(&self.filter, Arg::Filter, &geometry.filter.shape)?;
        if let Some(bias) = &self.bias {
            Read::<T::Bias, M>::checked(bias, Arg::Bias, &geometry.bias_shape())?;
        }
        if !self.clamp.is_none_or(|[low, high]| low <= high) {
            return Err(Error::Clamp);
        }
        self.scaling.check(T::QUANTIZED_BITS, geometry.bias_shape()[0])
    }
}

/// What happens to values on their way into the sums, and out.
#[derive(Clone, Copy, Debug)]
pub struct Ends<T> {
    pub(crate) input_zero_point: i32,
    pub(crate) output_zero_point: i32,
    pub(crate) clamp: Option<[T; 2]>,
}

impl<T> Ends<T> {
    pub(crate) const NONE: Self = Self { input_zero_point: 0, output_zero_point: 0, clamp: None };
}

/// How integer sums become outputs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scaling<'a> {
    None,
    Scales(Quant<'a>),
    Multipliers(Requant<'a>),
}

impl Scaling<'_> {
    /// The input's and the output's.
    pub const fn zero_points(&self) -> [i32; 2] {
        match self {
            Self::None => [0, 0],
            Self::Scales(quant) => [quant.input.zero_point, quant.output.zero_point],
            Self::Multipliers(ready) => [ready.input_zero_point, ready.output_zero_point],
        }
    }

    /// The multiplier and shift of an output channel.
    pub const fn fixed_point(&self, channel: usize) -> (i32, i32) {
        match self {
            Self::None => (0, 0),
            Self::Scales(Quant { input, filter_scales, output }) => {
                let filter = per_channel(filter_scales, channel, 1.0);
                quant::fixed_point(input.scale, filter, output.scale)
            }
            Self::Multipliers(Requant { multipliers, shifts, .. }) => {
                (per_channel(multipliers, channel, 0), per_channel(shifts, channel, 0))
            }
        }
    }

    /// Refuses what does not suit `channels` outputs of an element with these quantized `bits`.
    pub const fn check(&self, bits: Option<u32>, channels: usize) -> Result<(), Error> {
        let Some(bits) = bits else {
            let none = matches!(self, Self::None);
            return if none { Ok(()) } else { Err(Error::Unsupported { arg: Arg::Quant }) };
        };
        match *self {
            Self::None => return Err(Error::MissingQuant),
            Self::Scales(Quant { input, filter_scales, output }) => {
                attempt!(check_per_channel(Arg::FilterScales, channels, filter_scales.len()));
                attempt!(quant::check_scale(Arg::Input, input.scale));
                attempt!(quant::check_scale(Arg::Output, output.scale));
                const_for!(channel in 0..filter_scales.len() => {
                    attempt!(quant::check_scale(Arg::Filter, filter_scales[channel]));
                });
            }
            Self::Multipliers(Requant { multipliers, shifts, .. }) => {
                attempt!(check_per_channel(Arg::Multipliers, channels, multipliers.len()));
                attempt!(Error::check_count(Arg::Shifts, multipliers.len(), shifts.len()));
                const_for!(channel in 0..multipliers.len() => {
                    let (multiplier, shift) = self.fixed_point(channel);
                    if multiplier < 0 || shift.unsigned_abs() > 31 {
                        return Err(Error::Multiplier { channel, multiplier, shift });
                    }
                });
            }
        }
        let ([input, output], high) = (self.zero_points(), (1 << (bits - 1)) - 1);
        attempt!(quant::check_zero_point(Arg::Input, input, !high, high));
        quant::check_zero_point(Arg::Output, output, !high, high)
    }
}

/// The entry for `channel`, where a single entry serves every channel.
const fn per_channel<T: Copy>(values: &[T], channel: usize, otherwise: T) -> T {
    match values {
        _ if channel < values.len() => values[channel],
        [only] => *only,
        _ => otherwise,
    }
}

const fn check_per_channel(arg: Arg, channels: usize, got: usize) -> Result<(), Error> {
    if got == 1 { Ok(()) } else { Error::check_count(arg, channels, got) }
}

/// Stamps the check of integer sums for each type, as a `const fn` cannot call a trait.
macro_rules! check_sums {
    ($($type:ident: $sum:ident),*) => {$(
        impl<const R: usize> Weights<'_, $type, R> {
            /// Refuses a channel whose sum some input would overflow.
            #[inline(never)]
            pub(crate) const fn check_sums(&self, geometry: &ConvGeometry<R>) -> Result<(), Error> {
                let zero_point = self.scaling.zero_points()[0];
                let (below, above) = (zero_point - $type::MIN as i32, $type::MAX as i32 - zero_point);
                let farthest = (if below > above { below } else { above }) as u64;
                let (filter, channels) = (self.filter.data, geometry.bias_shape()[0]);
                let heaviest = (filter.len() / crate::window::nonzero(channels)) as u64 * 128;
                // Without either there may be any number of channels, and no sum to overflow.
                if filter.is_empty() && self.bias.is_none() {
                    return Ok(());
                }
                const_for!(channel in 0..channels => {
                    let bias = match self.bias {
                        Some(bias) if channel < bias.data.len() => bias.data[channel].unsigned_abs(),
                        _ => 0,
                    };
                    let Some(room) = ($sum::MAX as u64).checked_sub(bias as u64) else {
                        return Err(Error::SumOverflow { channel });
                    };
                    if heaviest.saturating_mul(farthest) <= room {
                        continue;
                    }
                    let (mut offsets, mut weight) = (geometry.channel_weights(channel), 0_u64);
                    while let Some(offset) = offsets.advance() && offset < filter.len() {
                        weight += filter[offset].unsigned_abs() as u64;
                    }
                    if weight.saturating_mul(farthest) > room {
                        return Err(Error::SumOverflow { channel });
                    }
                });
                Ok(())
            }
        }
    )*};
}

check_sums!(i8: i32, i16: i64);
