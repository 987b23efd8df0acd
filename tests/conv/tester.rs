//! Runs each pass of a convolution on a rig, and compares it with the reference.

use fastrand::Rng;
use stridewise::proptest::{ConvCase, ConvLayer, Convs, Expected, Tolerance, Values};
use stridewise::{
    Algorithm, ConvElement, ConvPlan, Float, Layout, Packed, Pass, Reference, Requant, View,
    Weights,
};

use crate::tools::{Guarded, Rig, assert_matches};

/// A layer with channels last, the groups that its shapes imply, and one stride and padding.
pub fn plain<const R: usize>(
    input: [usize; R],
    filter: [usize; R],
    stride: usize,
    padding: isize,
) -> ConvLayer<R> {
    ConvLayer {
        stride: vec![stride; R - 2],
        padding: vec![[padding; 2]; R - 2],
        groups: input[R - 1].checked_div(filter[R - 1]).unwrap_or(1),
        ..ConvLayer::new(input, filter)
    }
}

pub fn in_both_orders<const R: usize>(layer: ConvLayer<R>) -> [ConvLayer<R>; 2] {
    [layer.clone(), layer.with_layouts([Layout::CHANNELS_FIRST; 3])]
}

/// Layers with every option and at most these sizes, which the reference can afford.
pub fn convs<const R: usize>(size: usize, window: usize, channels: usize) -> Convs<R> {
    Convs {
        size: 1..=size,
        window: 1..=window,
        groups: 1..=channels,
        input_features: 1..=channels,
        output_features: 1..=channels,
        products: 400_000,
        ..Convs::ANY
    }
}

pub fn forward<T: ConvElement, const R: usize>(
    rig: Rig,
    plan: &ConvPlan<T, R>,
    input: &[T],
    weights: Weights<T, R>,
) -> Vec<T> {
    let (input, scratch) = (rig.place(input), plan.scratch_len(Pass::Forward));
    let x = View::new(&input[..], plan.input_shape());
    rig.write(scratch, plan.output_shape(), |cpu, y| plan.forward(cpu, x, weights, y)).to_vec()
}

pub fn pack<T: ConvElement, const R: usize>(
    rig: Rig,
    plan: &ConvPlan<T, R>,
    weights: Weights<T, R>,
) -> Packed<T, R, Guarded<u8>> {
    let buffer = rig.dirty(plan.packed_len());
    rig.call(0, |cpu| plan.pack(cpu, weights, buffer))
}

pub fn forward_packed<T: ConvElement, const R: usize>(
    rig: Rig,
    layer: &Packed<T, R, impl stridewise::Storage>,
    input: &[T],
) -> Vec<T> {
    let (plan, input) = (layer.plan(), rig.place(input));
    let x = View::new(&input[..], plan.input_shape());
    rig.write(plan.packed_scratch_len(), plan.output_shape(), |cpu, y| layer.forward(cpu, x, y))
        .to_vec()
}

/// Gives `run` the weights of `case`, each part against a page.
pub fn with_weights<T: ConvElement, U, const R: usize>(
    rig: Rig,
    case: &ConvCase<T, R>,
    run: impl FnOnce(Weights<T, R>) -> U,
) -> U {
    let (filter, bias) = (rig.place(&case.filter), rig.place(&case.bias));
    let (multipliers, shifts) = (&*rig.place(&case.multipliers), &*rig.place(&case.shifts));
    let bias = (!bias.is_empty()).then_some(View::new(&bias[..], [bias.len()]));
    let weights = Weights::new(View::new(&filter[..], case.layer.filter_shape), bias);
    let weights = case.clamp.map_or(weights, |[low, high]| weights.clamp(low, high));
    let [input_zero_point, output_zero_point] = case.zero_points;
    let requant = Requant { input_zero_point, multipliers, shifts, output_zero_point };
    run(if T::QUANTIZED_BITS.is_some() { weights.requant(requant) } else { weights })
}

#[derive(Clone, Copy, Debug)]
pub enum Of {
    Input,
    Filter,
    Bias,
}

/// A gradient, from the tensors of `case`.
pub fn gradient<T: Float, const R: usize>(
    rig: Rig,
    plan: &ConvPlan<T, R>,
    of: Of,
    case: &ConvCase<T, R>,
) -> Vec<T> {
    let [x, w, dy] = [&case.input, &case.filter, &case.grad_output].map(|values| rig.place(values));
    let (x, w) = (View::new(&x[..], plan.input_shape()), View::new(&w[..], plan.filter_shape()));
    let dy = View::new(&dy[..], plan.output_shape());
    let [for_input, for_filter] =
        [Pass::GradInput, Pass::GradFilter].map(|pass| plan.scratch_len(pass));
    match of {
        Of::Input => rig.write(for_input, x.shape(), |cpu, dx| plan.grad_input(cpu, w, dy, dx)),
        Of::Filter => rig.write(for_filter, w.shape(), |cpu, dw| plan.grad_filter(cpu, x, dy, dw)),
        Of::Bias => rig.write(for_filter, plan.bias_shape(), |cpu, db| plan.grad_bias(cpu, dy, db)),
    }
    .to_vec()
}

/// Compares the one-call and the packed forward pass with `expected`.
pub fn assert_forward<T: ConvElement, const R: usize>(
    rig: Rig,
    plan: &ConvPlan<T, R>,
    (input, weights): (&[T], Weights<T, R>),
    (expected, tolerance): (&Expected<T>, Tolerance),
    what: &dyn std::fmt::Debug,
) {
    assert_matches(
        &forward(rig, plan, input, weights),
        expected,
        tolerance,
        &("forward", rig, what),
    );
    let packed = forward_packed(rig, &pack(rig, plan, weights), input);
    assert_matches(&packed, expected, tolerance, &("packed", rig, what));
}

/// Checks a plan or weights that no case describes, and returns the output.
pub fn check_weights<T: ConvElement, const R: usize>(
    plan: &ConvPlan<T, R>,
    input: &[T],
    weights: Weights<T, R>,
) -> Vec<T> {
    let x = View::new(input, plan.input_shape());
    let expected =
        Expected::written_by(plan.output_shape(), |y| plan.forward(&mut Reference, x, weights, y))
            .unwrap();
    for rig in Rig::all() {
        assert_forward(rig, plan, (input, weights), (&expected, Tolerance::Bits), plan);
    }
    expected.values
}

/// Checks the forward pass of a case whose sums are exact, and returns the output. No algorithm may
/// change an integer.
pub fn check_forward<T: ConvElement, const R: usize>(case: &ConvCase<T, R>) -> Vec<T> {
    let expected = case.output().unwrap();
    let has_nan = expected.values.iter().any(|value| value.to_f64().is_nan());
    let tolerance = if has_nan { Tolerance::Equal } else { Tolerance::Bits };
    let algorithms = [Algorithm::Direct, Algorithm::Auto, Algorithm::Winograd];
    for &algorithm in &algorithms[..if T::QUANTIZED_BITS.is_some() { 3 } else { 1 }] {
        let (plan, what) =
            (case.layer.conv().algorithm(algorithm).plan(), (algorithm, &case.layer));
        for rig in Rig::all() {
            with_weights(rig, case, |weights| {
                assert_forward(rig, &plan, (&case.input, weights), (&expected, tolerance), &what);
            });
        }
    }
    expected.values
}

/// The same for every pass.
pub fn check_all<T: Float, const R: usize>(case: &ConvCase<T, R>) {
    check_forward(case);
    let plan = case.layer.conv().plan();
    for (of, expected) in [
        (Of::Input, case.grad_input()),
        (Of::Filter, case.grad_filter()),
        (Of::Bias, case.grad_bias()),
    ] {
        let expected = expected.unwrap();
        for rig in Rig::all() {
            assert_matches(
                &gradient(rig, &plan, of, case),
                &expected,
                Tolerance::Bits,
                &(of, rig, &case.layer),
            );
        }
    }
}

pub fn whole<T: ConvElement, const R: usize>(
    rng: &mut Rng,
    layer: &ConvLayer<R>,
) -> ConvCase<T, R> {
    ConvCase::random(layer.clone(), Values::Whole, rng.u64(..))
}

pub fn fractions<T: ConvElement, const R: usize>(
    rng: &mut Rng,
    layer: &ConvLayer<R>,
) -> ConvCase<T, R> {
    ConvCase::random(layer.clone(), Values::Fractions, rng.u64(..))
}

/// Checks `f32` and `i8`, and one of the other types.
pub fn check_layer(rng: &mut Rng, layer: &ConvLayer<4>) {
    check_all::<f32, 4>(&whole(rng, layer));
    check_forward::<i8, 4>(&whole(rng, layer));
    match rng.u8(..4) {
        #[cfg(feature = "half")]
        0 => check_all::<half::f16, 4>(&whole(rng, layer)),
        #[cfg(feature = "half")]
        1 => check_all::<half::bf16, 4>(&whole(rng, layer)),
        2 => check_all::<f64, 4>(&whole(rng, layer)),
        _ => drop(check_forward::<i16, 4>(&whole(rng, layer))),
    }
}
