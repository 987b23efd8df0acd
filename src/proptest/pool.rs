//! Max and average pools.

use core::array::from_fn;
use core::fmt;
use core::ops::RangeInclusive;
use std::vec;
use std::vec::Vec;

use proptest::strategy::Strategy;

use super::choices::{Built, Choices};
use super::literal::{self, Fields, fields, named_padding, plain, tensor};
use super::{Expected, Values};
use crate::{AvgPool, Error, Float, MaxPool, Padding, PoolElement, Reference, View, ViewMut};

/// The pools of rank `R` to draw. Start from [`PLAIN`](Self::PLAIN) and allow what your kernel can do,
/// or from [`ANY`](Self::ANY). Each number shrinks to the start of its range. The [module](super) has
/// an example.
#[derive(Clone, Debug)]
pub struct Pools<const R: usize> {
    /// The input's largest size on each axis.
    pub shape: [usize; R],
    /// The axes that the ranges below are for. The others have a window of 1 and no option.
    pub pooled: [bool; R],
    /// The window's size.
    pub window: RangeInclusive<usize>,
    /// The distance between windows.
    pub stride: RangeInclusive<usize>,
    /// The distance between taps.
    pub dilation: RangeInclusive<usize>,
    /// The padding at each end.
    pub padding: RangeInclusive<usize>,
    /// Whether some layers name their padding.
    pub named_padding: bool,
    /// Whether some layers round their output size up.
    pub ceil: bool,
    /// Whether some averages count their padding.
    pub count_padding: bool,
    /// Whether some argmaxes leave out leading axes.
    pub argmax_from_axis: bool,
}

impl<const R: usize> Pools<R> {
    /// Small pools over all axes but the first and the last, as with channels last, and no option.
    pub const PLAIN: Self = Self {
        shape: [8; R],
        pooled: {
            let mut pooled = [false; R];
            const_for!(axis in 1..R.saturating_sub(1) => { pooled[axis] = true });
            pooled
        },
        window: 1..=4,
        stride: 1..=1,
        dilation: 1..=1,
        padding: 0..=0,
        named_padding: false,
        ceil: false,
        count_padding: false,
        argmax_from_axis: false,
    };

    /// Small pools over any axes, with every option.
    pub const ANY: Self = Self {
        shape: [8; R],
        pooled: [true; R],
        window: 1..=20,
        stride: 1..=6,
        dilation: 1..=4,
        padding: 0..=3,
        named_padding: true,
        ceil: true,
        count_padding: true,
        argmax_from_axis: true,
    };

    /// Valid layers within these limits.
    pub fn layers(&self) -> impl Strategy<Value = PoolLayer<R>> + Clone + use<R> {
        let limits = self.clone();
        Built::by(move |choices| limits.draw(choices))
    }

    /// The same with their tensors.
    pub fn cases<T: PoolElement>(
        &self,
        values: Values,
    ) -> impl Strategy<Value = PoolCase<T, R>> + Clone + use<T, R> {
        let limits = self.clone();
        Built::by(move |choices| {
            let layer = limits.draw(choices)?;
            Some(PoolCase::draw(choices, layer, values))
        })
    }

    fn draw(&self, choices: &mut Choices) -> Option<PoolLayer<R>> {
        let mut layer = PoolLayer::new([1; R], [1; R], [1; R]);
        for (axis, most) in self.shape.into_iter().enumerate() {
            let size = if choices.rng.bool() { most } else { choices.rng.usize(..=most) };
            let size = choices.near(&(most.min(1)..=most), size);
            layer.input_shape[axis] = size;
            if !self.pooled[axis] {
                continue;
            }
            // Some axes are left as plain as the limits allow.
            let (rng, slides) = (&mut choices.rng.fork(), usize::from(choices.rng.u8(..5) < 3));
            let (window, stride) = match rng.u8(..8) {
                0 => (size, rng.usize(1..3)),
                1 => (rng.usize(self.window.clone()), rng.usize(self.stride.clone())),
                2 => (rng.usize(1..5), rng.usize(self.stride.clone())),
                _ => (rng.usize(1..5), rng.usize(1..3)),
            };
            let dilation = if rng.u8(..4) == 0 { rng.usize(self.dilation.clone()) } else { 1 };
            layer.window[axis] = choices.near(&self.window, slides * window);
            layer.stride[axis] = choices.near(&self.stride, slides * stride);
            layer.dilation[axis] = choices.near(&self.dilation, slides * dilation);
            let reach = layer.window[axis].saturating_sub(1).saturating_mul(layer.dilation[axis]);
            layer.padding[axis] = from_fn(|_| {
                choices.near(&self.padding, rng.usize(..=reach.min(*self.padding.end()))) as isize
            });
        }
        layer.named_padding = choices.named_padding(self.named_padding, 2);
        (layer.ceil, layer.count_padding) =
            (choices.flag(self.ceil, 2), choices.flag(self.count_padding, 2));
        let last = if self.argmax_from_axis { R.saturating_sub(1) } else { 0 };
        layer.argmax_from_axis = choices.rarely(&(0..=last), 2);
        layer.max_pool().try_plan::<f32>().is_ok().then_some(layer)
    }
}

/// The options of a [`MaxPool`] and of an [`AvgPool`], to read and to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PoolLayer<const R: usize> {
    /// The input's size on each axis.
    pub input_shape: [usize; R],
    /// The window's size on each axis.
    pub window: [usize; R],
    /// See [`MaxPool::stride`].
    pub stride: [usize; R],
    /// See [`MaxPool::dilation`].
    pub dilation: [usize; R],
    /// The padding before and after.
    pub padding: [[isize; 2]; R],
    /// Takes the place of `padding`.
    pub named_padding: Option<Padding<'static>>,
    /// See [`MaxPool::ceil`].
    pub ceil: bool,
    /// See [`AvgPool::count_padding`].
    pub count_padding: bool,
    /// See [`MaxPool::argmax_from_axis`].
    pub argmax_from_axis: usize,
}

impl<const R: usize> PoolLayer<R> {
    /// A layer with no other option.
    pub fn new(input_shape: [usize; R], window: [usize; R], stride: [usize; R]) -> Self {
        Self {
            input_shape,
            window,
            stride,
            dilation: [1; R],
            padding: [[0, 0]; R],
            named_padding: None,
            ceil: false,
            count_padding: false,
            argmax_from_axis: 0,
        }
    }

    /// The builder of its max pool.
    pub fn max_pool(&self) -> MaxPool<'_, R> {
        MaxPool::new(self.input_shape, self.window)
            .stride(&self.stride)
            .dilation(&self.dilation)
            .padding(self.chosen_padding())
            .ceil(self.ceil)
            .argmax_from_axis(self.argmax_from_axis)
    }

    /// The builder of its average pool.
    pub fn avg_pool(&self) -> AvgPool<'_, R> {
        AvgPool::new(self.input_shape, self.window)
            .stride(&self.stride)
            .dilation(&self.dilation)
            .padding(self.chosen_padding())
            .ceil(self.ceil)
            .count_padding(self.count_padding)
    }

    fn chosen_padding(&self) -> Padding<'_> {
        self.named_padding.unwrap_or(Padding::Explicit(&self.padding))
    }

    fn fields(&self) -> Fields {
        fields!(self => dilation: plain, padding: plain, named_padding: named_padding, ceil: plain,
            count_padding: plain, argmax_from_axis: plain)
    }
}

impl<const R: usize> fmt::Debug for PoolLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input_shape, window, stride, .. } = *self;
        let fields = [self.fields(), Self::new(input_shape, window, stride).fields()];
        let base = format_args!("PoolLayer::new({input_shape:?}, {window:?}, {stride:?})");
        literal::write(f, "PoolLayer", fields, base)
    }
}

/// A pool with its tensors. Its methods give the reference's results, or the error of a case that has
/// been changed into an invalid one.
#[derive(Clone)]
pub struct PoolCase<T, const R: usize> {
    /// The shapes and options.
    pub layer: PoolLayer<R>,
    /// What is pooled.
    pub input: Vec<T>,
    /// For the gradients. It has the output's shape.
    pub grad_output: Vec<T>,
    /// For the second gradient. It has the input's shape.
    pub grad_grad_input: Vec<T>,
}

impl<T: PoolElement, const R: usize> PoolCase<T, R> {
    /// `layer` with tensors of zeros.
    pub fn zeros(layer: PoolLayer<R>) -> Self {
        let plan = layer.avg_pool().try_plan::<f32>();
        let [input, output] = plan.map_or([0; 2], |plan| [plan.input_len(), plan.output_len()]);
        let [input, grad_output, grad_grad_input] =
            [input, output, input].map(|len| vec![T::default(); len]);
        Self { layer, input, grad_output, grad_grad_input }
    }

    /// `layer` with tensors that follow from `seed`.
    pub fn random(layer: PoolLayer<R>, values: Values, seed: u64) -> Self {
        Self::draw(&mut Choices::random(seed), layer, values)
    }

    fn draw(choices: &mut Choices, layer: PoolLayer<R>, values: Values) -> Self {
        // Few values make ties, and many make every tap of a large window count.
        let (mut case, most) = (Self::zeros(layer), if choices.flag(true, 2) { 99 } else { 4 });
        for tensor in [&mut case.input, &mut case.grad_output, &mut case.grad_grad_input] {
            *tensor = values.draw(choices, tensor.len(), most);
        }
        case
    }

    /// The result of [`MaxPoolPlan::forward`](crate::MaxPoolPlan::forward).
    pub fn max(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.max_pool().try_plan()?;
        Expected::written_by(plan.output_shape(), |y| plan.forward(&mut Reference, self.view(), y))
    }

    /// The indices of [`MaxPoolPlan::forward_argmax`](crate::MaxPoolPlan::forward_argmax).
    pub fn argmax<I: crate::ArgmaxIndex>(&self) -> Result<Expected<I>, Error> {
        let plan = self.layer.max_pool().try_plan()?;
        let (shape, mut output) = (plan.output_shape(), vec![T::default(); plan.output_len()]);
        let y = ViewMut::new(&mut output, shape);
        Expected::written_by(shape, |argmax| {
            plan.forward_argmax(&mut Reference, self.view(), y, argmax)
        })
    }

    /// The result of [`AvgPoolPlan::forward`](crate::AvgPoolPlan::forward).
    pub fn avg(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.avg_pool().try_plan()?;
        Expected::written_by(plan.output_shape(), |y| plan.forward(&mut Reference, self.view(), y))
    }

    fn view(&self) -> View<'_, T, R> {
        View::new(&self.input, self.layer.input_shape)
    }

    fn fields(&self) -> Fields {
        fields!(self => input: tensor::<T>, grad_output: tensor::<T>, grad_grad_input: tensor::<T>)
    }
}

impl<T: Float, const R: usize> PoolCase<T, R> {
    /// The result of [`MaxPoolPlan::grad_input`](crate::MaxPoolPlan::grad_input).
    pub fn max_grad_input(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.max_pool().try_plan()?;
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.input_shape(), |dx| {
            plan.grad_input(&mut Reference, self.view(), dy, dy, dx)
        })
    }

    /// The result of [`MaxPoolPlan::grad_grad`](crate::MaxPoolPlan::grad_grad).
    pub fn max_grad_grad(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.max_pool().try_plan()?;
        let y = View::new(&self.grad_output, plan.output_shape());
        let ddx = View::new(&self.grad_grad_input, plan.input_shape());
        Expected::written_by(y.shape, |ddy| {
            plan.grad_grad(&mut Reference, self.view(), y, ddx, ddy)
        })
    }

    /// The result of [`AvgPoolPlan::grad_input`](crate::AvgPoolPlan::grad_input). Its shares are not
    /// whole numbers, so compare it with a tolerance.
    pub fn avg_grad_input(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.avg_pool().try_plan()?;
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.input_shape(), |dx| plan.grad_input(&mut Reference, dy, dx))
    }
}

impl<T: PoolElement, const R: usize> fmt::Debug for PoolCase<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [self.fields(), Self::zeros(self.layer).fields()];
        literal::write(f, "PoolCase", fields, format_args!("PoolCase::zeros({:?})", self.layer))
    }
}
