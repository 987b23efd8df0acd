use stridewise::Pass::{Forward, GradGrad, GradInput};
use stridewise::{
    AvgPool, AvgPoolPlan, MaxPool, MaxPoolPlan, PoolElement, Reference, View, ViewMut,
};

use super::trial::{Pass, check};
use super::{Layer, Passes, Result};

/// Evaluates to the plan of a `$builder` with the line's options, and `$more`.
macro_rules! plan {
    ($keys:expr, $builder:ident $($more:tt)*) => {
        $builder::new($keys.shape($keys.input_shape())?, $keys.shape("window")?)
            .stride(&$keys.per_axis::<R>("stride", R)?)
            .dilation(&$keys.per_axis::<R>("dilation", R)?)
            .padding($keys.padding(&mut [[0; 2]; R])?)
            .ceil($keys.scalar_or("ceil", false)?)
            $($more)*
            .try_plan()?
    };
}

#[inline(never)]
pub fn max<'a, T: PoolElement, const R: usize>(
    layer: &mut Layer<'a>,
) -> Result<'a, (MaxPoolPlan<T, R>, View<'a, T, R>)> {
    let plan = plan!(layer.keys, MaxPool);
    let (input, shape) = (layer.tensors.given("input", plan.input_shape())?, plan.output_shape());
    let pass = Pass::new("forward", "output", shape, plan.scratch_len(Forward));
    check!(layer, pass, |backend, output| plan.forward(backend, input, output));
    if layer.passes == Passes::All {
        let len = plan.output_len();
        let (ours, theirs) = (layer.tensors.zeros(len)?, layer.tensors.zeros(len)?);
        layer.check::<u32, R>(
            Pass { name: "forward_argmax", role: "argmax", ..pass },
            |cpu, argmax| {
                plan.forward_argmax::<u32, _>(cpu, input, ViewMut::new(ours, shape), argmax)
            },
            &mut |reference, argmax| {
                plan.forward_argmax::<u32, _>(reference, input, ViewMut::new(theirs, shape), argmax)
            },
        )?;
    }
    Ok((plan, input))
}

#[inline(never)]
pub fn max_float<'a, const R: usize>(layer: &mut Layer<'a>) -> Result<'a> {
    let (plan, input) = max::<f32, R>(layer)?;
    if layer.passes != Passes::All {
        return Ok(());
    }
    let (shape, len) = (plan.output_shape(), plan.output_len());
    let (output, argmax) = (layer.tensors.zeros(len)?, layer.tensors.zeros::<u32>(len)?);
    let (values, indices) = (ViewMut::new(&mut *output, shape), ViewMut::new(&mut *argmax, shape));
    plan.forward_argmax(&mut Reference, input, values, indices)?;
    let (output, argmax) = (View::new(output, shape), View::new(argmax, shape));

    let grad = layer.tensors.given("grad_output", shape)?;
    let pass =
        Pass::new("grad_input", "grad_input", plan.input_shape(), plan.scratch_len(GradInput));
    check!(layer, pass, |backend, out| plan.grad_input(backend, input, output, grad, out));
    let pass = Pass { name: "grad_input_argmax", ..pass };
    check!(layer, pass, |backend, out| plan.grad_input_argmax(backend, argmax, grad, out));

    let grad = layer.tensors.given("grad_grad_input", plan.input_shape())?;
    let pass = Pass::new("grad_grad", "grad_grad_output", shape, plan.scratch_len(GradGrad));
    check!(layer, pass, |backend, out| plan.grad_grad(backend, input, output, grad, out));
    let pass = Pass { name: "grad_grad_argmax", ..pass };
    check!(layer, pass, |backend, out| plan.grad_grad_argmax(backend, argmax, grad, out));
    Ok(())
}

#[inline(never)]
pub fn avg<'a, T: PoolElement, const R: usize>(
    layer: &mut Layer<'a>,
) -> Result<'a, AvgPoolPlan<T, R>> {
    let count_padding = layer.keys.scalar_or("count_padding", false)?;
    let plan = plan!(layer.keys, AvgPool.count_padding(count_padding));
    let input = layer.tensors.given("input", plan.input_shape())?;
    let pass = Pass::new("forward", "output", plan.output_shape(), plan.scratch_len(Forward));
    check!(layer, pass, |backend, output| plan.forward(backend, input, output));
    Ok(plan)
}

#[inline(never)]
pub fn avg_float<'a, const R: usize>(layer: &mut Layer<'a>) -> Result<'a> {
    let plan = avg::<f32, R>(layer)?;
    if layer.passes == Passes::All {
        let grad = layer.tensors.given("grad_output", plan.output_shape())?;
        let scratch_len = plan.scratch_len(GradInput);
        let pass = Pass::new("grad_input", "grad_input", plan.input_shape(), scratch_len);
        check!(layer, pass, |backend, out| plan.grad_input(backend, grad, out));
    }
    Ok(())
}
