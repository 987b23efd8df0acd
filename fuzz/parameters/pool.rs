//! Pools: whole, in strips and streamed, and their gradients.

use stridewise::window::Axis;
use stridewise::{AvgPool, MaxPool, View, ViewMut};

use super::trial::{accepted, affordable, assert_close, len, noise};
use super::{Draw, Source};

/// Plans a pool for `f32` and for `i8`. `$option` is the one that only this kind has.
macro_rules! plans {
    ($draw:ident, $builder:ident.$option:ident($value:expr)) => {{
        let (stride, dilation, pairs) =
            ($draw.steps::<3>(), $draw.steps::<3>(), $draw.pairs::<3>());
        let (input, mut window) = ($draw.sizes::<3>(), $draw.sizes());
        // A microcontroller has kernels for windows that leave the channels alone.
        window[2] = $draw.pick(&[1, window[2]]);
        let (pairs, row_axis) = ($draw.most_of(&pairs), $draw.size().wrapping_sub(1));
        let pool = $builder::new(input, window)
            .stride($draw.most_of(&stride))
            .dilation($draw.most_of(&dilation))
            .padding($draw.padding(pairs))
            .ceil($draw.one_in(3))
            .$option($value);
        let pool = if $draw.one_in(4) { pool.row_axis(row_axis) } else { pool };
        let plan = accepted(pool.try_plan::<f32>())?;
        assert_eq!(plan.input_len(), len(&input));
        assert_eq!(plan.output_len(), len(&plan.output_shape()));
        plan.axes().iter().for_each(|axis| assert_windows_hold_inputs($draw, axis));
        (plan, pool.plan::<i8>())
    }};
}

/// A strip, which may be small where the whole is huge, then the whole, and then a stream.
macro_rules! forward {
    ($draw:ident, $plan:ident) => {{
        let (axis, shape) = ($plan.row_axis(), $plan.input_shape());
        let rows = $draw.rows($plan.output_shape()[axis]);
        let input = $draw.strip((shape, axis), $plan.input_rows(rows.clone()), &noise)?;
        let input = View::new(&input, $plan.input_strip_shape(rows.clone()));
        let strip = agree!($draw, 0, $plan.output_strip_shape(rows.clone()), |backend, output| {
            $plan.forward_rows(backend, rows.clone(), input, output)
        });

        affordable(&$plan.output_shape(), taps($plan.axes()))?;
        let input = $draw.tensor(&shape)?;
        let whole = agree!($draw, 0, $plan.output_shape(), |backend, output| {
            $plan.forward(backend, View::new(&input, shape), output)
        })?;
        if let Some(strip) = strip {
            assert_close(
                &strip,
                &$draw.strip(($plan.output_shape(), axis), rows, &|at| whole[at])?,
            );
        }
        $draw.stream(($plan, 0), (&input, len(&shape[axis + 1..])), &whole);
        (input, whole)
    }};
}

/// The most inputs in a window.
fn taps(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.window().min(axis.input())).product()
}

fn assert_windows_hold_inputs(draw: &mut Draw<impl Source>, axis: &Axis) {
    let [before, input, stride, dilation] =
        [axis.padding()[0] as usize, axis.input(), axis.stride(), axis.dilation()];
    for window in draw.rows(axis.output()).take(4).filter(|&window| window < axis.output()) {
        let tap = before.saturating_sub(window * stride).div_ceil(dilation);
        assert!(tap < axis.window() && window * stride + tap * dilation < before + input);
    }
}

pub fn max(draw: &mut Draw<impl Source>) -> Option<()> {
    let from_axis = if draw.one_in(4) { draw.size() } else { 0 };
    let (plan, bytes) = plans!(draw, MaxPool.argmax_from_axis(from_axis));
    forward!(draw, bytes);
    let (input, mut output) = forward!(draw, plan);

    let (input, shape) = (View::new(&input, plan.input_shape()), plan.output_shape());
    let mut other = draw.tensor(&shape)?;
    let argmax = draw.agree::<i64, 3>(
        0,
        shape,
        &mut |cpu, out| plan.forward_argmax(cpu, input, ViewMut::new(&mut output, shape), out),
        &mut |slow, out| plan.forward_argmax(slow, input, ViewMut::new(&mut other, shape), out),
    )?;
    assert_close(&output, &other);
    let (output, argmax) = (View::new(&output, shape), View::new(&argmax, shape));
    agree!(draw, 0, input.shape(), |backend, out| {
        plan.grad_input_argmax(backend, argmax, output, out)
    })?;
    agree!(draw, 0, shape, |backend, out| plan.grad_grad(backend, input, output, input, out))?;
    agree!(draw, 0, shape, |backend, out| plan.grad_grad_argmax(backend, argmax, input, out))?;
    // The reference searches a window again for each of its inputs.
    affordable(&shape, taps(plan.axes()).saturating_pow(2))?;
    agree!(draw, 0, input.shape(), |backend, out| {
        plan.grad_input(backend, input, output, output, out)
    })
    .map(drop)
}

pub fn avg(draw: &mut Draw<impl Source>) -> Option<()> {
    let count_padding = draw.one_in(2);
    let (plan, bytes) = plans!(draw, AvgPool.count_padding(count_padding));
    forward!(draw, bytes);
    let (_, grad) = forward!(draw, plan);
    let grad = View::new(&grad, plan.output_shape());
    agree!(draw, 0, plan.input_shape(), |backend, out| plan.grad_input(backend, grad, out))
        .map(drop)
}
