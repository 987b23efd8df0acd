use stridewise::Pass::{Forward, GradFilter, GradInput};
use stridewise::{Affine, Conv, ConvElement, ConvPlan, Cpu, Layout, Quant, View, Weights};

use super::keys::Keys;
use super::trial::{Pass, check};
use super::{Failure, Layer, Passes, Result};

/// The plan, the input and the filter.
type Parts<'a, T, const R: usize> =
    (ConvPlan<T, R>, View<'a, T, R>, View<'a, <T as ConvElement>::Filter, R>);

#[inline(never)]
pub fn forward<'a, T: ConvElement, const R: usize>(
    layer: &mut Layer<'a>,
) -> Result<'a, Parts<'a, T, R>> {
    let (keys, plan) = (layer.keys, plan::<T, R>(layer.keys)?);
    let input = layer.tensors.given("input", plan.input_shape())?;
    let filter = layer.tensors.given("filter", plan.filter_shape())?;
    let has_bias = keys.has(keys.either("op", "given.bias"));
    let bias = has_bias.then(|| layer.tensors.given("bias", plan.bias_shape())).transpose()?;

    let mut weights = Weights::new(filter, bias);
    let quant =
        T::QUANTIZED_BITS.map(|bits| quant(layer, bits, plan.filter_len(), plan.bias_len()));
    let quant = quant.transpose()?;
    weights = quant.into_iter().fold(weights, Weights::quant);
    if let Some([low, high]) = bounds(keys, quant)? {
        weights = weights.clamp(T::from_f64(low), T::from_f64(high));
    }

    let buffer = layer.tensors.zeros::<u8>(plan.packed_len())?;
    let packed = plan.pack(&mut Cpu::new(&mut []), weights, buffer)?;
    let pass = Pass::new("forward", "output", plan.output_shape(), plan.packed_scratch_len());
    layer.check(
        Pass { packed_len: plan.packed_len(), ..pass },
        |cpu, output| packed.forward(cpu, input.into_buffer(), output.into_buffer()),
        &mut |reference, output| plan.forward(reference, input, weights, output),
    )?;
    if layer.passes == Passes::All || layer.passes == Passes::Training && quant.is_none() {
        let pass =
            Pass { name: "forward_unpacked", scratch_len: plan.scratch_len(Forward), ..pass };
        check!(layer, pass, |backend, output| plan.forward(backend, input, weights, output));
    }
    Ok((plan, input, filter))
}

#[inline(never)]
pub fn float<'a, const R: usize>(layer: &mut Layer<'a>) -> Result<'a> {
    let (plan, input, filter) = forward::<f32, R>(layer)?;
    if layer.passes == Passes::Forward {
        return Ok(());
    }
    let grad = layer.tensors.given("grad_output", plan.output_shape())?;
    let pass =
        Pass::new("grad_input", "grad_input", plan.input_shape(), plan.scratch_len(GradInput));
    check!(layer, pass, |backend, out| plan.grad_input(backend, filter, grad, out));
    let scratch_len = plan.scratch_len(GradFilter);
    let pass = Pass::new("grad_filter", "grad_filter", plan.filter_shape(), scratch_len);
    check!(layer, pass, |backend, out| plan.grad_filter(backend, input, grad, out));
    if layer.passes == Passes::All {
        let pass = Pass::new("grad_bias", "grad_bias", plan.bias_shape(), scratch_len);
        check!(layer, pass, |backend, out| plan.grad_bias(backend, grad, out));
    }
    Ok(())
}

fn plan<T: ConvElement, const R: usize>(keys: Keys) -> Result<ConvPlan<T, R>> {
    let layout = |key| keys.text(key).map(Layout::parse);
    let per_axis = |key| keys.per_axis::<R>(key, R - 2);
    let (stride, dilation) = (per_axis("stride")?, per_axis("dilation")?);
    let (spread, extra) = (per_axis("input_dilation")?, per_axis("output_padding")?);
    let mut pairs = [[0; 2]; R];

    let new = if keys.text("op")? == "conv" { Conv::new } else { Conv::transposed };
    let (input, filter) = (keys.input_shape(), keys.either("filter", "given.filter.shape"));
    let mut conv = new(
        keys.shape(input)?,
        layout("input_layout")?,
        keys.shape(filter)?,
        layout("filter_layout")?,
    )
    .stride(&stride[..R - 2])
    .dilation(&dilation[..R - 2])
    .input_dilation(&spread[..R - 2])
    .padding(keys.padding(&mut pairs[..R - 2])?)
    .groups(keys.scalar_or("groups", 1)?)
    .batch_groups(keys.scalar_or("batch_groups", 1)?);
    conv = layout("output_layout").into_iter().fold(conv, Conv::output_layout);
    if keys.has("output_padding") {
        conv = conv.output_padding(&extra[..R - 2]);
    }
    if keys.has("output_shape") {
        conv = conv.output_shape(keys.shape("output_shape")?);
    }
    Ok(conv.try_plan()?)
}

/// The line's quantization, or else scales that spread the outputs of random data over their range.
fn quant<'a>(
    layer: &mut Layer<'a>,
    bits: u32,
    filter_len: usize,
    channels: usize,
) -> Result<'a, Quant<'a>> {
    let Some(keys) = layer.keys.0.get("quantization").map(Keys) else {
        let typical = 0.01 / (filter_len / channels.max(1)).isqrt().max(1) as f32;
        let filter_scales = layer.tensors.zeros(channels)?;
        filter_scales.fill_with(|| typical * (1.0 + layer.tensors.random() / 2.0));
        let [input, output] = if bits == 8 { [-11, -20] } else { [0, 0] };
        let [input, output] = [Affine::new(0.05, input), Affine::new(0.05, output)];
        return Ok(Quant { input, filter_scales, output });
    };
    let count = keys.0.get("filter_scales").map_or(0, |scales| scales.scalars().count());
    let filter_scales = layer.tensors.zeros(count)?;
    keys.fill("filter_scales", filter_scales)?;
    let affine = |scale, zero_point| -> Result<_> {
        Ok(Affine::new(keys.scalar_or(scale, 0.0)?, keys.scalar_or(zero_point, 0)?))
    };
    let input = affine("input_scale", "input_zero_point")?;
    Ok(Quant { input, filter_scales, output: affine("output_scale", "output_zero_point")? })
}

/// The clamp of the activation, in the output's units. A cast to a narrower integer saturates.
fn bounds<'a>(keys: Keys<'a>, quant: Option<Quant>) -> Result<'a, Option<[f64; 2]>> {
    let high = match keys.text("activation") {
        Ok("none") | Err(_) => return Ok(None),
        Ok("relu") => f32::INFINITY,
        Ok("relu6") => 6.0,
        Ok(_) => return Err(Failure::Value("activation")),
    };
    Ok(Some([0.0, high].map(|real| match quant {
        Some(quant) => quant.output.integer::<i16>(real).into(),
        None => real.into(),
    })))
}
