use stridewise::{
    ArgmaxIndex, AvgPool, AvgPoolPlan, Float, MaxPool, MaxPoolPlan, Padding, Pass, PoolElement,
};

use super::description::PoolOptions;
use super::tensor::Value;
use super::{Call, Kernel, Layer, Machine, Result, lift};

/// Max pooling, with an argmax if it is given a second tensor to write.
pub fn max<T: Value + PoolElement, I: Value + ArgmaxIndex, E: Machine, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
    argmax_from_axis: usize,
    engine: E,
) -> Result<Kernel<'static, E::Store>> {
    let plan = plan_max::<T, R>(layer, options, argmax_from_axis)?;
    let scratch_len = plan.scratch_len(Pass::Forward);
    Ok(Kernel::<E::Store>::new(&plan.output_shape(), scratch_len, move |scratch, reads, writes| {
        let (backend, input) = (&mut *engine.lend(scratch), reads[0].view()?);
        Ok(match writes {
            [output, argmax] => {
                plan.forward_argmax::<I, _>(backend, input, output.view_mut()?, argmax.view_mut()?)
            }
            _ => plan.forward(backend, input, writes[0].view_mut()?),
        }?)
    }))
}

pub fn max_gradient<T: Value + Float, I: Value + ArgmaxIndex, E: Machine, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
    argmax_from_axis: usize,
    call: Call,
    engine: E,
) -> Result<Kernel<'static, E::Store>> {
    let plan = plan_max::<T, R>(layer, options, argmax_from_axis)?;
    let second = matches!(call, Call::GradGrad | Call::GradGradWithArgmax);
    let scratch_len = plan.scratch_len(if second { Pass::GradGrad } else { Pass::GradInput });
    Ok(Kernel::<E::Store>::new(&plan.output_shape(), scratch_len, move |scratch, reads, writes| {
        let (backend, out) = (&mut *engine.lend(scratch), writes[0].view_mut()?);
        let (saved, grad) = (&reads[0], reads[reads.len() - 1].view()?);
        Ok(match call {
            Call::GradInput => plan.grad_input(backend, saved.view()?, reads[1].view()?, grad, out),
            Call::GradGrad => plan.grad_grad(backend, saved.view()?, reads[1].view()?, grad, out),
            _ if second => plan.grad_grad_argmax::<I, _>(backend, saved.view()?, grad, out),
            _ => plan.grad_input_argmax::<I, _>(backend, saved.view()?, grad, out),
        }?)
    }))
}

pub fn avg<T: Value + PoolElement, E: Machine, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
    engine: E,
) -> Result<Kernel<'static, E::Store>> {
    let plan = plan_avg::<T, R>(layer, options)?;
    let scratch_len = plan.scratch_len(Pass::Forward);
    Ok(Kernel::<E::Store>::new(&plan.output_shape(), scratch_len, move |scratch, reads, writes| {
        Ok(plan.forward(&mut *engine.lend(scratch), reads[0].view()?, writes[0].view_mut()?)?)
    }))
}

pub fn avg_gradient<T: Value + Float, E: Machine, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
    engine: E,
) -> Result<Kernel<'static, E::Store>> {
    let plan = plan_avg::<T, R>(layer, options)?;
    let scratch_len = plan.scratch_len(Pass::GradInput);
    Ok(Kernel::<E::Store>::new(&plan.output_shape(), scratch_len, move |scratch, reads, writes| {
        Ok(plan.grad_input(&mut *engine.lend(scratch), reads[0].view()?, writes[0].view_mut()?)?)
    }))
}

/// A pool's options in rank `R`.
struct Windows<const R: usize> {
    input: [usize; R],
    window: [usize; R],
    stride: [usize; R],
    dilation: [usize; R],
    pairs: [[isize; 2]; R],
}

impl<const R: usize> Windows<R> {
    #[inline(never)]
    fn new(layer: &Layer, options: &PoolOptions) -> Result<Self> {
        let or_ones = |name, entries: &Option<Vec<usize>>| {
            entries.as_ref().map_or(Ok([1; R]), |entries| layer.per_axis(name, entries, 1))
        };
        Ok(Self {
            input: lift(&layer.input_shape, 1)?,
            window: layer.per_axis("window", &options.window, 1)?,
            stride: or_ones("stride", &options.stride)?,
            dilation: or_ones("dilation", &options.dilation)?,
            pairs: match options.padding.borrow() {
                Padding::Explicit(pairs) => layer.per_axis("padding", pairs, [0, 0])?,
                _ => [[0, 0]; R],
            },
        })
    }

    fn padding<'a>(&'a self, options: &'a PoolOptions) -> Padding<'a> {
        match options.padding.borrow() {
            Padding::Explicit(_) => Padding::Explicit(&self.pairs),
            named => named,
        }
    }
}

#[inline(never)]
fn plan_max<T: PoolElement, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
    argmax_from_axis: usize,
) -> Result<MaxPoolPlan<T, R>> {
    let windows = Windows::new(layer, options)?;
    let added = if argmax_from_axis == 0 { 0 } else { R - layer.input_shape.len() };
    let pool = MaxPool::new(windows.input, windows.window).stride(&windows.stride);
    let pool = pool.dilation(&windows.dilation).padding(windows.padding(options));
    Ok(pool.ceil(options.ceil).argmax_from_axis(added + argmax_from_axis).try_plan()?)
}

#[inline(never)]
fn plan_avg<T: PoolElement, const R: usize>(
    layer: &Layer,
    options: &PoolOptions,
) -> Result<AvgPoolPlan<T, R>> {
    let windows = Windows::new(layer, options)?;
    let pool = AvgPool::new(windows.input, windows.window).stride(&windows.stride);
    let pool = pool.dilation(&windows.dilation).padding(windows.padding(options));
    Ok(pool.ceil(options.ceil).count_padding(options.count_padding).try_plan()?)
}
