//! Runs every pass of a pool on every rig, and compares it with the reference.

use fastrand::Rng;
use stridewise::proptest::{Expected, PoolCase, PoolLayer, Tolerance, Values};
use stridewise::{ArgmaxIndex, Float, Padding, Pass, PoolElement, Reference, View, ViewMut};

use crate::tools::{Rig, assert_matches};

pub fn same<const R: usize>(layer: PoolLayer<R>) -> PoolLayer<R> {
    PoolLayer { named_padding: Some(Padding::Same), ..layer }
}

/// Whole numbers, so that there are ties and sums are exact, and often special values.
pub fn filled<T: PoolElement, const R: usize>(
    rng: &mut Rng,
    layer: PoolLayer<R>,
) -> PoolCase<T, R> {
    PoolCase::random(layer, Values::Special, rng.u64(..))
}

/// Compares what `$call` writes on `$rig` with `$expected`.
macro_rules! compare {
    ($rig:ident, $case:ident, $plan:ident, $expected:expr, $tolerance:expr, |$cpu:ident, $out:ident| $call:expr) => {{
        let shape = $expected.shape[..].try_into().unwrap();
        let got = $rig.write($plan.scratch_len(Pass::All), shape, |$cpu, $out| $call);
        assert_matches(&got, &$expected, $tolerance, &(stringify!($call), $rig, $case.layer));
    }};
}

/// Checks the passes that every element type has, and gives the argmax.
pub fn check_forward<T: PoolElement, I: ArgmaxIndex, const R: usize>(
    case: &PoolCase<T, R>,
) -> Vec<I> {
    let (max, avg) = (case.layer.max_pool().plan(), case.layer.avg_pool().plan());
    let (maxima, argmax, means) =
        (case.max().unwrap(), case.argmax::<I>().unwrap(), case.avg().unwrap());
    for rig in Rig::all() {
        let (input, mut indices) = (rig.place(&case.input), rig.dirty::<I>(max.output_len()));
        let x = View::new(&input[..], max.input_shape());
        compare!(rig, case, max, maxima, Tolerance::Bits, |cpu, y| max.forward(cpu, x, y));
        compare!(rig, case, max, maxima, Tolerance::Bits, |cpu, y| {
            max.forward_argmax(cpu, x, y, ViewMut::new(&mut indices[..], max.output_shape()))
        });
        assert_matches(&indices, &argmax, Tolerance::Bits, &("argmax", rig, case.layer));
        compare!(rig, case, avg, means, Tolerance::Equal, |cpu, y| avg.forward(cpu, x, y));
    }
    argmax.values
}

/// Checks every pass. `share` is the relative error that the average's gradient may have.
pub fn check_all<T: Float, I: ArgmaxIndex, const R: usize>(
    rng: &mut Rng,
    case: &PoolCase<T, R>,
    share: f64,
) {
    let (layer, mut argmax) = (case.layer, check_forward::<T, I, R>(case));
    let (max, avg) = (layer.max_pool().plan::<T>(), layer.avg_pool().plan::<T>());
    let (i, o) = (layer.input_shape, max.output_shape());
    let [first, second, shares] =
        [case.max_grad_input(), case.max_grad_grad(), case.avg_grad_input()].map(Result::unwrap);

    // A saved index may name any element of its sample.
    let sample: usize = i[layer.argmax_from_axis..].iter().product();
    if rng.bool() {
        argmax.fill_with(|| I::from_f64(rng.usize(..sample) as f64));
    }
    let (saved, slow) = (View::new(&argmax[..], o), &mut Reference);
    let (dy, ddx) = (View::new(&case.grad_output[..], o), View::new(&case.grad_grad_input[..], i));
    let saved_first =
        Expected::written_by(i, |dx| max.grad_input_argmax(slow, saved, dy, dx)).unwrap();
    let saved_second =
        Expected::written_by(o, |ddy| max.grad_grad_argmax(slow, saved, ddx, ddy)).unwrap();

    // Shares are not whole numbers. They round by an amount that follows their magnitudes.
    let size = |g: &T| if g.to_f64().is_finite() { g.to_f64().abs() } else { 0.0 };
    let sizes = PoolCase {
        grad_output: case.grad_output.iter().map(size).collect(),
        ..PoolCase::zeros(layer)
    };
    let near = Tolerance::Absolute(
        share * sizes.avg_grad_input().unwrap().values.into_iter().fold(0.0, f64::max),
    );

    for rig in Rig::all() {
        let [x, dy, ddx] =
            [&case.input, &case.grad_output, &case.grad_grad_input].map(|values| rig.place(values));
        let (x, dy, ddx) = (View::new(&x[..], i), View::new(&dy[..], o), View::new(&ddx[..], i));
        let saved = rig.place(&argmax);
        let (saved, bits, equal) = (View::new(&saved[..], o), Tolerance::Bits, Tolerance::Equal);
        compare!(rig, case, max, first, equal, |cpu, dx| max.grad_input(cpu, x, dy, dy, dx));
        compare!(rig, case, max, second, bits, |cpu, ddy| max.grad_grad(cpu, x, dy, ddx, ddy));
        compare!(rig, case, max, saved_first, equal, |cpu, dx| max
            .grad_input_argmax(cpu, saved, dy, dx));
        compare!(rig, case, max, saved_second, bits, |cpu, ddy| max
            .grad_grad_argmax(cpu, saved, ddx, ddy));
        compare!(rig, case, avg, shares, near, |cpu, dx| avg.grad_input(cpu, dy, dx));
    }
}

/// Checks every pass of `f32`.
pub fn check_f32<const R: usize>(rng: &mut Rng, layer: PoolLayer<R>) {
    let case = filled(rng, layer);
    check_all::<f32, u32, R>(rng, &case, 1e-6);
}
