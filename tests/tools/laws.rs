//! What the laws that need no reference are stated with.

use fastrand::Rng;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The tensor whose axis `a` is the axis `order[a]` of `values`.
pub fn permuted<T: Copy>(values: &[T], shape: &[usize], order: &[usize]) -> Vec<T> {
    let mut offsets = vec![0];
    for &axis in order {
        let step: usize = shape[axis + 1..].iter().product();
        offsets =
            offsets.iter().flat_map(|at| (0..shape[axis]).map(move |i| at + i * step)).collect();
    }
    offsets.into_iter().map(|at| values[at]).collect()
}

/// Holds `grad(x, dy)` to central differences of the loss `½ Σ forward(x)²`, at a few elements of `x`.
/// `forward` must be linear within a step of ¼.
#[track_caller]
pub fn assert_derivative(
    rng: &mut Rng,
    x: &[f64],
    forward: &dyn Fn(&[f64]) -> Vec<f64>,
    grad: &dyn Fn(&[f64]) -> Vec<f64>,
) {
    let y = forward(x);
    let (grad, bound) = (grad(&y), 1e-11 * (1.0 + dot(&y, &y)));
    for at in rng.choose_multiple(0..x.len(), 4) {
        let [below, above] = [-0.25, 0.25].map(|step| {
            let mut x = x.to_vec();
            x[at] += step;
            let y = forward(&x);
            dot(&y, &y) / 2.0
        });
        let slope = (above - below) / 0.5;
        assert!((slope - grad[at]).abs() <= bound, "element {at} is {}, not {slope}", grad[at]);
    }
}
