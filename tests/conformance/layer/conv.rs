use stridewise::{Affine, Conv, ConvElement, ConvPlan, Float, Layout, Pass, Quant, Weights};

use super::description::{Activation, ConvOptions, Quantization};
use super::tensor::{Bytes, Store, Tensor, Value};
use super::{Call, Kernel, Layer, Machine, Result, lift};

pub fn forward<'a, T, E: Machine, const R: usize>(
    layer: &'a Layer,
    options: &'a ConvOptions,
    call: Call,
    engine: E,
) -> Result<Kernel<'a, E::Store>>
where
    T: Value + ConvElement<Filter: Value, Bias: Value>,
{
    let plan: ConvPlan<T, R> = describe(layer, options)?.try_plan()?;
    let filter = engine.place(layer.filter()?)?;
    let bias = layer.bias.as_ref().map(|bias| engine.place(bias)).transpose()?;
    let (packed, scratch_len) = if call == Call::Forward {
        let buffer = engine.upload(&Bytes::filled(0xFF, engine.packed_len(&plan))?)?;
        let weights = weights(&filter, &bias, options)?;
        (Some(plan.pack(&mut *engine.lend(&mut []), weights, buffer)?), plan.packed_scratch_len())
    } else {
        (None, plan.scratch_len(Pass::Forward))
    };
    Ok(Kernel::<E::Store>::new(&plan.output_shape(), scratch_len, move |scratch, reads, writes| {
        let backend = &mut *engine.lend(scratch);
        let (input, output) = (reads[0].view()?, writes[0].view_mut()?);
        Ok(match &packed {
            Some(packed) => packed.forward(backend, input, output),
            None => plan.forward(backend, input, weights(&filter, &bias, options)?, output),
        }?)
    }))
}

fn weights<'a, T: ConvElement<Filter: Value, Bias: Value>, S: Store, const R: usize>(
    filter: &'a Tensor<S>,
    bias: &'a Option<Tensor<S>>,
    options: &'a ConvOptions,
) -> Result<Weights<'a, T, R, S::Memory>> {
    let mut weights = Weights::new(filter.view()?, bias.as_ref().map(Tensor::view).transpose()?);
    let quant = options.quantization.as_ref().map(quant);
    if let Some(quant) = quant {
        weights = weights.quant(quant);
    }
    if let Some([low, high]) = bounds(options.activation, quant) {
        weights = weights.clamp(T::from_f64(low), T::from_f64(high));
    }
    Ok(weights)
}

pub fn gradient<'a, T: Value + Float, E: Machine, const R: usize>(
    layer: &'a Layer,
    options: &ConvOptions,
    call: Call,
    engine: E,
) -> Result<Kernel<'a, E::Store>> {
    let plan: ConvPlan<T, R> = describe(layer, options)?.try_plan()?;
    let filter = engine.place(layer.filter()?)?;
    let pass = if call == Call::GradInput { Pass::GradInput } else { Pass::GradFilter };
    Ok(Kernel::<E::Store>::new(
        &plan.output_shape(),
        plan.scratch_len(pass),
        move |scratch, reads, writes| {
            let (backend, out) = (&mut *engine.lend(scratch), &mut writes[0]);
            let first = reads[0].view()?;
            Ok(match call {
                Call::GradInput => plan.grad_input(backend, filter.view()?, first, out.view_mut()?),
                Call::GradFilter => {
                    plan.grad_filter(backend, first, reads[1].view()?, out.view_mut()?)
                }
                _ => plan.grad_bias(backend, first, out.view_mut()?),
            }?)
        },
    ))
}

#[inline(never)]
fn describe<'a, const R: usize>(layer: &Layer, options: &'a ConvOptions) -> Result<Conv<'a, R>> {
    let new = if options.transposed { Conv::transposed } else { Conv::new };
    let mut conv = new(
        lift(&layer.input_shape, 1)?,
        Layout::parse(&options.input_layout),
        layer.per_axis("the filter's shape", layer.filter()?.shape(), 1)?,
        Layout::parse(&options.filter_layout),
    );
    conv = conv.padding(options.padding.borrow());
    conv = conv.groups(options.groups).batch_groups(options.batch_groups);
    conv = options.stride.as_deref().into_iter().fold(conv, Conv::stride);
    conv = options.dilation.as_deref().into_iter().fold(conv, Conv::dilation);
    conv = options.input_dilation.as_deref().into_iter().fold(conv, Conv::input_dilation);
    conv = options.output_padding.as_deref().into_iter().fold(conv, Conv::output_padding);
    if let Some(layout) = &options.output_layout {
        conv = conv.output_layout(Layout::parse(layout));
    }
    if let Some(shape) = &options.output_shape {
        conv = conv.output_shape(layer.per_axis("output_shape", shape, 1)?);
    }
    Ok(conv)
}

fn quant(keys: &Quantization) -> Quant<'_> {
    Quant {
        input: Affine::new(keys.input_scale, keys.input_zero_point),
        filter_scales: &keys.filter_scales,
        output: Affine::new(keys.output_scale, keys.output_zero_point),
    }
}

/// The clamp of an activation, in the output's units. A cast to a narrower integer saturates.
fn bounds(activation: Activation, quant: Option<Quant>) -> Option<[f64; 2]> {
    let high = match activation {
        Activation::None => return None,
        Activation::Relu => f32::INFINITY,
        Activation::Relu6 => 6.0,
    };
    Some([0.0, high].map(|real| match quant {
        Some(quant) => quant.output.integer::<i16>(real).into(),
        None => real.into(),
    }))
}
