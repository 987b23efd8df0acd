//! From trained `f32` weights to integer ones.

use super::{ConvElement, ConvPlan, Weights};
use crate::element::Element;
use crate::error::{Arg, Error};
use crate::quant::{Affine, Quant, Quantized};
use crate::tensor;

/// Where [`ConvPlan::quantize`] writes.
#[derive(Debug)]
pub struct QuantBuffers<'a, T: ConvElement> {
    /// As long as the filter.
    pub filter: &'a mut [i8],
    /// One for each output channel.
    pub bias: &'a mut [T::Bias],
    /// One for each output channel.
    pub filter_scales: &'a mut [f32],
}

impl<T: ConvElement<Filter = i8> + Quantized, const R: usize> ConvPlan<T, R> {
    /// Turns `f32` weights into this plan's, for an input and an output with the given meanings.
    ///
    /// Each output channel gets the scale that takes its largest weight to ±127, or a coarser one
    /// where its bias would be lost otherwise. A clamp is converted too.
    ///
    /// ```
    /// use stridewise::{Affine, Conv, Layout, QuantBuffers, Reference};
    ///
    /// let layout = Layout::CHANNELS_LAST;
    /// let conv = Conv::new([1, 2], layout, [1, 2], layout);
    /// let plan = conv.try_plan::<i8>()?;
    /// let trained = conv.try_plan::<f32>()?.weights(&[1.27, -0.5], Some(&[2.0]));
    ///
    /// let (mut filter, mut bias, mut scales) = ([0; 2], [0; 1], [0.0; 1]);
    /// let into = QuantBuffers { filter: &mut filter, bias: &mut bias, filter_scales: &mut scales };
    /// let tenths = Affine::new(0.1, 0);
    /// let weights = plan.quantize(trained, tenths, tenths, into)?;
    ///
    /// let mut output = [0];
    /// plan.forward(&mut Reference, &[10, 20], weights, &mut output)?;
    /// assert_eq!((filter, bias, output), ([127, -50], [2000], [23]));
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A wrong shape or length, a bad scale or zero point, or a weight or bias that is not finite.
    pub fn quantize<'a>(
        &self,
        trained: Weights<'_, f32, R>,
        input: Affine,
        output: Affine,
        into: QuantBuffers<'a, T>,
    ) -> Result<Weights<'a, T, R>, Error> {
        let (geometry, QuantBuffers { filter, bias, filter_scales }) = (self.geometry(), into);
        let (filter_shape, bias_shape) = (geometry.filter_shape(), geometry.bias_shape());
        trained.check(geometry)?;
        input.check_for::<T>(Arg::Input)?;
        output.check_for::<T>(Arg::Output)?;
        tensor::check(Arg::Filter, &filter_shape, &filter_shape, filter.len())?;
        tensor::check(Arg::Bias, &bias_shape, &bias_shape, bias.len())?;
        tensor::check(Arg::FilterScales, &bias_shape, &bias_shape, filter_scales.len())?;
        let (real_filter, real_bias) =
            (trained.filter.data, trained.bias.map_or(&[][..], |bias| bias.data));
        for (arg, values) in [(Arg::Filter, real_filter), (Arg::Bias, real_bias)] {
            if !values.iter().all(|value| value.is_finite()) {
                return Err(Error::NotFinite { arg });
            }
        }

        // Half the sum's range is left for the products.
        let most_bias = T::Bias::HIGHEST.to_f64() / 2.0 * f64::from(input.scale);
        // A finer scale would give a multiplier of 0, and so lose the bias.
        let finest = (output.scale / input.scale / (1 << 30) as f32).max(f32::MIN_POSITIVE);
        for (channel, (bias, scale)) in bias.iter_mut().zip(&mut *filter_scales).enumerate() {
            let real_bias = real_bias.get(channel).map_or(0.0, |&bias| f64::from(bias));
            let largest = (geometry.channel_weights(channel).filter_map(|at| real_filter.get(at)))
                .fold(0.0, |largest, weight| weight.abs().max(largest));
            let for_bias = (real_bias.abs() / most_bias) as f32;
            *scale = (largest / 127.0).max(for_bias).max(finest).min(f32::MAX);

            let steps = real_bias / (f64::from(input.scale) * f64::from(*scale));
            *bias = T::Bias::from_f64(steps + 0.5_f64.copysign(steps));
            for at in geometry.channel_weights(channel) {
                if let (Some(weight), Some(&real)) = (filter.get_mut(at), real_filter.get(at)) {
                    *weight = Affine::new(*scale, 0).integer(real);
                }
            }
        }

        let weights = self.weights(filter, Some(bias));
        let clamp = trained.clamp.map(|bounds| bounds.map(|bound| output.integer(bound)));
        Ok(Weights { clamp, ..weights.quant(Quant { input, filter_scales, output }) })
    }
}
