//! Must link: it calls every run-time entry point of the crate, on arguments that are unknown.
//!
//! Only `plan` and `pack_const` are left out. They are for constants, and panic to fail the build.
#![no_std]
#![no_main]

use core::fmt::{self, Display};

use half::{bf16, f16};
use proof::{any, keep};
use stridewise::error::Sizes;
use stridewise::window::{Axis, Window};
use stridewise::*;

/// Keeps what a plan can tell of a range of rows.
macro_rules! strips {
    ($plan:ident) => {
        keep!($plan.input_rows(any()));
        keep!($plan.input_strip_shape(any()), $plan.output_strip_shape(any()));
    };
}

/// Keeps `function::<T, ..>` for each `T`. Taken as a pointer, each is compiled on its own.
macro_rules! link {
    ($function:ident::<[$($type:ty),*]>) => {
        keep!($($function::<$type> as fn()),*)
    };
    ($function:ident::<[$($type:ty),*], $rank:literal>) => {
        keep!($($function::<$type, $rank> as fn()),*)
    };
    ($function:ident::<$type:ty, [$($rank:literal),*]>) => {
        keep!($($function::<$type, $rank> as fn()),*)
    };
}

/// Keeps the value of `$call` with each back end.
macro_rules! on_each {
    ($backend:ident => $($call:expr),* $(,)?) => {{
        let $backend = any::<&mut Cpu>();
        keep!($($call),*);
        let $backend = &mut Reference;
        keep!($($call),*);
    }};
}

/// Keeps what every plan can tell.
macro_rules! shapes {
    ($plan:ident) => {
        keep!($plan.input_shape(), $plan.output_shape(), $plan.input_len(), $plan.output_len());
        keep!($plan.scratch_len(any()));
    };
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    keep!(back_ends as fn(), windows as fn(), errors as fn());

    // Every element in the rank of an image.
    link!(conv::<[f32, f64, f16, bf16, i8, i16], 4>);
    link!(conv_gradients::<[f32, f64, f16, bf16], 4>);
    link!(quantize_weights::<[i8, i16], 4>);
    link!(pools::<[f32, f64, f16, bf16, i8, u8, i16, i32], 4>);
    link!(pool_gradients::<[f32, f64, f16, bf16], 4>);
    link!(pad::<[f32, f64, f16, bf16, i8, u8, i16, u16, i32, u32, i64, u64, (), [u8; 3]], 4>);
    link!(pad_gradient::<[f32, f64, f16, bf16, i8, u8, i16, u16, i32, u32, i64, u64], 4>);
    link!(elementwise::<[f32, f64, f16, bf16]>);
    link!(quantize::<[i8, u8, i16]>);

    // The lowest ranks, in which arrays are empty, and the ranks of a signal and of a volume.
    link!(conv::<f32, [2, 3, 5]>);
    link!(conv_gradients::<f32, [2, 3, 5]>);
    link!(pools::<f32, [0, 1, 5]>);
    link!(pool_gradients::<f32, [0, 1, 5]>);
    link!(pad::<f32, [0, 1, 5]>);
    link!(pad_gradient::<f32, [0, 1, 5]>);
}

/// Makers of an input and an output. The checks of a plain buffer are some of those of a view.
fn tensors<'a, T: 'a, const R: usize>()
-> (impl Fn() -> View<'a, T, R>, impl Fn() -> ViewMut<'a, T, R>) {
    (any, any)
}

fn back_ends() {
    keep!(Cpu::new(any()), any::<Cpu>().limit_isa(any()).isa(), Isa::available().last());
    keep!(any::<Isa>().fmt(any()));
}

fn windows() {
    let window = Window::new(any(), any()).stride(any()).dilation(any()).input_dilation(any());
    keep!(window.ceil(any()).place(any()));
    let axis: Axis = any();
    keep!(axis.reach(), axis.span(), axis.covers(any()), axis.check_grad_output(any()));
    keep!(axis.reads(any()), axis.grad_input(), axis.grad_filter());
}

fn errors() {
    keep!(any::<Error>().fmt(any::<&mut fmt::Formatter>()));
    keep!(Sizes::<14>::new(any()), any::<Sizes<14>>().count(), any::<Sizes<14>>().get(any()));
}

fn conv<T: ConvElement, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    keep!(Layout::<R>::parse(any()), Layout::<R>::from_axes(any(), any(), any()));
    let layout: Layout<R> = any();
    keep!(layout.batch(), layout.feature(), layout.spatial(any()));

    let new = if any() { Conv::<R>::new } else { Conv::transposed };
    let conv = new(any(), any(), any(), any()).stride(any()).dilation(any()).padding(any());
    let conv = conv.input_dilation(any()).reverse(any()).groups(any()).batch_groups(any());
    keep!(conv.output_layout(any()).output_padding(any()).output_shape(any()));
    keep!(any::<Conv<R>>().geometry(), any::<Conv<R>>().try_plan::<T>());

    let plan: &ConvPlan<T, R> = any();
    shapes!(plan);
    strips!(plan);
    keep!(plan.filter_len(), plan.bias_len(), plan.packed_len(), plan.packed_scratch_len());
    keep!(Weights::<T, R>::new(any(), any()).clamp(any(), any()).quant(any()).requant(any()));
    keep!(plan.weights(any(), any()), x().shape(), x().into_buffer());
    let layer: &Packed<T, R, &mut [u8]> = any();
    on_each! { backend =>
        plan.forward(backend, x(), any(), y()),
        plan.pack::<Host, &mut [u8]>(backend, any(), any()),
        layer.forward(backend, x(), y()),
        plan.forward_rows(backend, any(), x(), any(), y()),
        layer.forward_rows(backend, any(), x(), y()),
    }
    keep!(layer.with_plan(any()));
    stream(layer);
}

fn conv_gradients<T: Float, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    let geometry: &ConvGeometry<R> = any();
    keep!(geometry.group_axes(), geometry.axes(), geometry.reversed(), geometry.output_reversed());
    keep!(geometry.grad_input(), geometry.grad_filter(), geometry.plan::<T>(any()));
    let plan: &ConvPlan<T, R> = any();
    on_each! { backend =>
        plan.grad_input(backend, x(), x(), y()),
        plan.grad_filter(backend, x(), x(), y()),
        plan.grad_bias(backend, x(), any::<ViewMut<T, 1>>()),
    }
}

fn quantize_weights<T: ConvElement<Filter = i8> + Quantized, const R: usize>() {
    keep!(any::<&ConvPlan<T, R>>().quantize(any(), any(), any(), any()));
}

fn pools<T: PoolElement, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    let max = MaxPool::<R>::new(any(), any()).stride(any()).dilation(any()).padding(any());
    keep!(max.ceil(any()).row_axis(any()).argmax_from_axis(any()).try_plan::<T>());
    let avg = AvgPool::<R>::new(any(), any()).stride(any()).dilation(any()).padding(any());
    keep!(avg.ceil(any()).row_axis(any()).count_padding(any()).try_plan::<T>());

    let (max, avg): (&MaxPoolPlan<T, R>, &AvgPoolPlan<T, R>) = any();
    shapes!(max);
    shapes!(avg);
    strips!(max);
    strips!(avg);
    on_each! { backend =>
        max.forward(backend, x(), y()),
        max.forward_argmax(backend, x(), y(), any::<ViewMut<u32, R>>()),
        max.forward_argmax(backend, x(), y(), any::<ViewMut<i64, R>>()),
        avg.forward(backend, x(), y()),
        max.forward_rows(backend, any(), x(), y()),
        avg.forward_rows(backend, any(), x(), y()),
    }
    stream(max);
    stream(avg);
}

fn stream<L: Streamable>(layer: L) {
    keep!(Stream::<L, 64>::new(layer), any::<&mut Stream<L, 64>>().reset());
    let stream: &mut Stream<L, 64> = any();
    keep!(stream.output_len(any()));
    on_each!(backend => stream.push(backend, any(), any()).is_ok());
}

fn pool_gradients<T: Float, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    let (max, avg): (&MaxPoolPlan<T, R>, &AvgPoolPlan<T, R>) = any();
    on_each! { backend =>
        max.grad_input(backend, x(), x(), x(), y()),
        max.grad_input_argmax(backend, any::<View<u32, R>>(), x(), y()),
        max.grad_input_argmax(backend, any::<View<i64, R>>(), x(), y()),
        max.grad_grad(backend, x(), x(), x(), y()),
        max.grad_grad_argmax(backend, any::<View<u32, R>>(), x(), y()),
        max.grad_grad_argmax(backend, any::<View<i64, R>>(), x(), y()),
        avg.grad_input(backend, x(), y()),
    }
}

fn pad<T: Copy, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    keep!(Pad::<T, R>::new(any(), any(), any()).try_plan());
    keep!(Pad::<T, R>::from_output(any(), any(), any()).try_plan());
    let plan: &PadPlan<T, R> = any();
    shapes!(plan);
    on_each!(backend => plan.forward(backend, x(), y()));
}

fn pad_gradient<T: Summand, const R: usize>() {
    let (x, y) = tensors::<T, R>();
    on_each!(backend => any::<&PadPlan<T, R>>().grad_input(backend, x(), y()));
}

fn elementwise<T: Float>() {
    let (x, y) = tensors::<T, 4>();
    on_each! { backend =>
        clamp_grad::<T, Host>(backend, x(), any(), any(), y()),
        axpby::<T, Host>(backend, any(), x(), any(), y()),
        axpby::<T, Host>(backend, any(), any::<&[T]>(), any(), any::<&mut [T]>()),
    }
}

fn quantize<T: Quantized>() {
    let affine: Affine = any();
    keep!(Affine::from_range::<T>(any(), any()), affine.integer::<T>(any()));
    let ((reals, reals_mut), (integers, integers_mut)) = (tensors::<f32, 4>(), tensors::<T, 4>());
    keep!(affine.quantize(reals(), integers_mut()), affine.dequantize(integers(), reals_mut()));
}
