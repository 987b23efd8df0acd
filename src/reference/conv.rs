//! Convolution and its gradients, one sum at a time.

use core::array::from_fn;

use super::{Reference, coordinates, flat};
use crate::backend::Host;
use crate::conv::{
    ConvElement, ConvGeometry, ConvPlan, Kernels, Operand, Packed, Storage, Weights,
};
use crate::element::{Element, Float};
use crate::error::{Arg, Error};
use crate::window::Axis;

/// One product of a convolution: where its input, its weight and its output lie.
struct Term {
    input: usize,
    filter: usize,
    output: usize,
}

/// The product that `tap` = `[_, taps.., input feature]` adds to the output of `group` at
/// `place` = `[sample, position.., output feature]`, unless it falls on padding or in a gap.
#[inline]
fn term<const R: usize>(
    conv: &ConvGeometry<R>,
    steps: &[Steps<R>; 3],
    group: usize,
    place: [usize; R],
    tap: [usize; R],
) -> Option<Term> {
    let (mut input, mut filter, mut output) = (place, tap, place);
    (input[R - 1], filter[0]) = (tap[R - 1], place[R - 1]);
    const_for!(role in 1..R - 1 => {
        let axis = &conv.axes[role];
        let position = place[role] * axis.stride + tap[role] * axis.dilation;
        let position = position.checked_add_signed(-axis.before)?;
        input[role] = position.checked_div(axis.input_dilation)?;
        if input[role] >= axis.input || input[role] * axis.input_dilation != position {
            return None;
        }
        if conv.reversed[role] {
            filter[role] = axis.window - 1 - tap[role];
        }
        if conv.mirrored[role] {
            output[role] = axis.output - 1 - place[role];
        }
    });
    Some(Term {
        input: steps[0].offset(group, input),
        filter: steps[1].offset(group, filter),
        output: steps[2].offset(group, output),
    })
}

/// How far apart the elements of a tensor lie: by role, and from group to group.
struct Steps<const R: usize> {
    roles: [usize; R],
    group: usize,
}

impl<const R: usize> Steps<R> {
    fn of(conv: &ConvGeometry<R>, tensor: &Operand<R>) -> Self {
        let along = |role: usize, distance: usize| {
            let at = from_fn(|other| if other == role { distance } else { 0 });
            flat(tensor.layout.by_axis(at), tensor.shape)
        };
        let group = along(tensor.grouped, tensor.size(tensor.grouped, conv.groups));
        Self { roles: from_fn(|role| along(role, 1)), group }
    }

    /// Those of the input, the filter and the output.
    fn of_all(conv: &ConvGeometry<R>) -> [Self; 3] {
        [Self::of(conv, &conv.input), Self::of(conv, &conv.filter), Self::of(conv, &conv.output)]
    }

    /// Where the element `at` of `group` lies.
    #[inline]
    fn offset(&self, group: usize, at: [usize; R]) -> usize {
        let mut offset = group * self.group;
        const_for!(role in 0..R => { offset += at[role] * self.roles[role] });
        offset
    }
}

/// The sizes of one group of `tensor`, by role.
fn sizes<const R: usize>(conv: &ConvGeometry<R>, tensor: &Operand<R>) -> [usize; R] {
    from_fn(|role| tensor.size(role, conv.groups))
}

/// Sets each element of `tensor` to `value(group, coordinate)`, with the coordinate by role and
/// counted backwards where `flipped`.
fn fill<T, const R: usize>(
    conv: &ConvGeometry<R>,
    (tensor, flipped): (&Operand<R>, [bool; R]),
    data: &mut [T],
    value: impl Fn(usize, [usize; R]) -> T,
) {
    let (sizes, steps) = (sizes(conv, tensor), Steps::of(conv, tensor));
    for at in coordinates(sizes) {
        let stored = from_fn(|r| if flipped[r] { sizes[r] - 1 - at[r] } else { at[r] });
        for group in 0..conv.groups {
            if let Some(element) = data.get_mut(steps.offset(group, stored)) {
                *element = value(group, at);
            }
        }
    }
}

#[inline]
fn read<T: Element>(data: &[T], offset: usize) -> f64 {
    data.get(offset).map_or(f64::NAN, |element| element.to_f64())
}

/// TensorFlow Lite Micro's rounding of a `sum` of products of `bits`-bit inputs.
fn rescale(sum: i64, bits: u32, (multiplier, shift): (i32, i32)) -> i128 {
    let (sum, multiplier) = (i128::from(sum), i128::from(multiplier));
    if bits == 16 {
        let short = ((multiplier + (1 << 15)) >> 16).min(0x7FFF);
        // Scaled by 2^17 above and below, so that every shift is to the right.
        return (((sum * short) << 17) + (1 << (31 - shift))) >> (32 - shift);
    }
    let shifted = (sum << shift.max(0)).clamp(i32::MIN.into(), i32::MAX.into());
    let high = (shifted * multiplier + (1 << 30)) >> 31;
    let right = (-shift).max(0);
    high.signum() * ((high.abs() + (1 << right >> 1)) >> right)
}

impl<T> Kernels<T, Host> for Reference {
    fn conv_forward<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: &[T],
        weights: &Weights<'_, T, R>,
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        let (conv, ends, filter) = (plan.geometry(), weights.ends(), weights.filter.data);
        T::check_sums(weights, conv)?;
        let mut window = sizes(conv, &conv.filter);
        let features = window[R - 1];
        (window[0], window[R - 1]) = (1, features.min(1));
        let steps = Steps::of_all(conv);
        fill(conv, (&conv.output, conv.mirrored), output, |group, place| {
            let channel = group * conv.channels_per_group() + place[R - 1];
            let bias = weights.bias.and_then(|bias| bias.data.get(channel).copied());
            let taps = coordinates(window).filter_map(|tap| term(conv, &steps, group, place, tap));
            let [input_step, filter_step] = [steps[0].roles[R - 1], steps[1].roles[R - 1]];
            let factors = taps.flat_map(|first| {
                (0..features).filter_map(move |feature| {
                    let weight = filter.get(first.filter + feature * filter_step)?;
                    Some((*input.get(first.input + feature * input_step)?, *weight))
                })
            });
            let value = match T::QUANTIZED_BITS {
                None => {
                    let products = factors.map(|(input, weight)| input.to_f64() * weight.to_f64());
                    products.fold(bias.map_or(0.0, Element::to_f64), |sum, product| sum + product)
                }
                Some(bits) => {
                    let products = factors.map(|(input, weight)| {
                        let [input, weight] = T::exact_factors(input, weight);
                        (input - i64::from(ends.input_zero_point)) * weight
                    });
                    let sum = products.sum::<i64>();
                    let sum = sum + bias.map_or(0, T::exact_bias);
                    let scaled = rescale(sum, bits, weights.scaling.fixed_point(channel));
                    (scaled + i128::from(ends.output_zero_point)) as f64
                }
            };
            match (T::from_f64(value), ends.clamp) {
                (value, Some([low, _])) if value < low => low,
                (value, Some([_, high])) if value > high => high,
                (value, _) => value,
            }
        });
        Ok(())
    }

    fn conv_pack<const R: usize>(
        &mut self,
        _: &ConvPlan<T, R>,
        _: &Weights<'_, T, R>,
        _: &mut [u8],
    ) -> Result<usize, Error>
    where
        T: ConvElement,
    {
        Err(Error::Unsupported { arg: Arg::Packed })
    }

    fn conv_packed<const R: usize>(
        &mut self,
        _: &Packed<T, R, impl Storage>,
        _: &[T],
        _: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        Err(Error::Unsupported { arg: Arg::Packed })
    }

    fn conv_forward_strip<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        strip: &Axis,
        input: &[T],
        weights: &Weights<'_, T, R>,
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        let mut plan = *plan;
        plan.geometry.narrow_to(strip);
        self.conv_forward(&plan, input, weights, output)
    }

    fn conv_packed_strip<const R: usize>(
        &mut self,
        _: &Packed<T, R, impl Storage>,
        _: &Axis,
        _: &[T],
        _: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        Err(Error::Unsupported { arg: Arg::Packed })
    }

    fn conv_grad_input<const R: usize>(
        &mut self,
        ConvPlan { geometry: conv, .. }: &ConvPlan<T, R>,
        filter: &[T],
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let steps = Steps::of_all(conv);
        fill(conv, (&conv.input, [false; R]), grad_input, |group, at| {
            let mut readers = sizes(conv, &conv.filter);
            readers[R - 1] = 1;
            let terms = coordinates(readers).filter_map(|mut tap| {
                // The one output, if any, that reads this input through this tap.
                let mut place = at;
                (place[R - 1], tap[R - 1]) = (tap[0], at[R - 1]);
                for role in 1..R - 1 {
                    let axis = conv.axes[role];
                    let start = (at[role] * axis.input_dilation).checked_add_signed(axis.before)?;
                    let start = start.checked_sub(tap[role] * axis.dilation)?;
                    place[role] = start.checked_div(axis.stride)?;
                    if place[role] * axis.stride != start || place[role] >= axis.output {
                        return None;
                    }
                }
                term(conv, &steps, group, place, tap)
            });
            let products =
                terms.map(|term| read(grad_output, term.output) * read(filter, term.filter));
            T::from_f64(products.fold(0.0, |sum, product| sum + product))
        });
        Ok(())
    }

    fn conv_grad_filter<const R: usize>(
        &mut self,
        ConvPlan { geometry: conv, .. }: &ConvPlan<T, R>,
        input: &[T],
        grad_output: &[T],
        grad_filter: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let steps = Steps::of_all(conv);
        fill(conv, (&conv.filter, conv.reversed), grad_filter, |group, tap| {
            let mut places = sizes(conv, &conv.output);
            places[R - 1] = 1;
            let terms = coordinates(places).filter_map(|mut place| {
                place[R - 1] = tap[0];
                term(conv, &steps, group, place, tap)
            });
            let products =
                terms.map(|term| read(grad_output, term.output) * read(input, term.input));
            T::from_f64(products.fold(0.0, |sum, product| sum + product))
        });
        Ok(())
    }

    fn conv_grad_bias<const R: usize>(
        &mut self,
        ConvPlan { geometry: conv, .. }: &ConvPlan<T, R>,
        grad_output: &[T],
        grad_bias: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let (shape, feature) = (conv.output.shape, conv.output.layout.feature());
        let mut others = shape;
        others[feature] = 1;
        for (channel, grad) in grad_bias.iter_mut().enumerate() {
            *grad = T::from_f64(coordinates(others).fold(0.0, |sum, mut at| {
                at[feature] = channel;
                sum + read(grad_output, flat(at, shape))
            }));
        }
        Ok(())
    }
}
