//! `clamp_grad` and `axpby`: values, refusals, and the tuned back end against the reference.

use Step::{Axpby, ClampGrad};
use stridewise::{Backend, Cpu, Error, Float, Reference, View, ViewMut, axpby, clamp_grad};

use crate::tools::{Rig, noise, rng};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

#[derive(Clone, Copy, Debug)]
enum Step<T> {
    ClampGrad { low: T, high: T },
    Axpby { a: T, b: T },
}

impl<T: Float> Step<T> {
    fn call<const R: usize>(
        self,
        backend: &mut impl Backend<T>,
        x: View<T, R>,
        y: ViewMut<T, R>,
    ) -> Result<(), Error> {
        match self {
            ClampGrad { low, high } => clamp_grad(backend, x, low, high, y),
            Axpby { a, b } => axpby(backend, a, x, b, y),
        }
    }

    fn on(self, rig: Rig, x: &[T], y: &[T]) -> Vec<T> {
        let (shape, x, mut y) = ([1, x.len()], rig.place(x), rig.place(y));
        rig.call(0, |cpu| self.call(cpu, View::new(&x, shape), ViewMut::new(&mut y, shape)));
        y.to_vec()
    }

    /// The result that every back end agrees on, as text so that NaN compares.
    fn agreed(self, x: &[T], y: &[T]) -> String {
        let (shape, mut result) = ([1, x.len()], y.to_vec());
        self.call(&mut Reference, View::new(x, shape), ViewMut::new(&mut result, shape)).unwrap();
        let expected = format!("{result:?}");
        for rig in Rig::all() {
            assert_eq!(format!("{:?}", self.on(rig, x, y)), expected, "{self:?} on {rig:?}");
        }
        expected
    }
}

#[test]
fn clamp_grad_zeroes_on_and_beyond_either_bound() {
    let step = ClampGrad { low: 0.0, high: 6.0 };
    let output = [-1.0, -0.0, 0.0, 1e-40, 5.9, 6.0, INF];
    assert_eq!(step.agreed(&output, &[2.0; 7]), "[0.0, 0.0, 0.0, 2.0, 2.0, 0.0, 0.0]");
}

#[test]
fn clamp_grad_passes_a_nan_output_and_stops_a_nan_gradient() {
    let relu = ClampGrad { low: 0.0, high: INF };
    assert_eq!(relu.agreed(&[NAN, 0.0, 0.0, 1.0], &[2.0, NAN, INF, NAN]), "[2.0, 0.0, 0.0, NaN]");
}

#[test]
fn axpby_scales_and_adds() {
    assert_eq!(Axpby { a: 2.0, b: -0.5 }.agreed(&[1.0, 3.0], &[8.0, 2.0]), "[-2.0, 5.0]");
}

#[test]
fn a_factor_of_0_hides_y_but_not_x() {
    for b in [0.0, -0.0] {
        assert_eq!(Axpby { a: 2.0, b }.agreed(&[1.0, 3.0], &[NAN, INF]), "[2.0, 6.0]");
    }
    assert_eq!(Axpby { a: 0.0, b: 1.0 }.agreed(&[NAN, 3.0], &[1.0, 1.0]), "[NaN, 1.0]");
}

#[test]
fn axpby_rounds_each_product_on_every_instruction_set() {
    let rng = &mut rng(1);
    let [x, y] = [(); 2].map(|()| noise::<f32>(rng, 100));
    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| 0.3 * x + 0.7 * y).collect();
    for rig in Rig::all() {
        assert_eq!(Axpby { a: 0.3, b: 0.7 }.on(rig, &x, &y), expected, "{rig:?}");
    }
}

fn check_every_length<T: Float>() {
    let (rng, of) = (&mut rng(2), T::from_f64);
    for len in 0..140 {
        let [x, y] = [(); 2].map(|()| (0..len).map(|_| of(rng.i8(..).into())).collect::<Vec<_>>());
        ClampGrad { low: of(-20.0), high: of(50.0) }.agreed(&x, &y);
        Axpby { a: of(1.25), b: of(-3.0) }.agreed(&x, &y);
        Axpby { a: of(1.25), b: of(0.0) }.agreed(&x, &vec![T::HIGHEST; len]);
    }
}

#[test]
fn every_length_matches_the_reference() {
    check_every_length::<f32>();
    check_every_length::<f64>();
}

#[cfg(feature = "half")]
#[test]
fn the_16_bit_floats_round_once() {
    check_every_length::<half::f16>();
    check_every_length::<half::bf16>();
}

#[test]
fn rank_0_is_one_element() {
    let (cpu, mut y) = (&mut Cpu::new(&mut []), [3.0]);
    axpby(cpu, 2.0, View::new(&[1.0], []), 1.0, ViewMut::new(&mut y, [])).unwrap();
    assert_eq!(y, [5.0]);
    clamp_grad(cpu, View::new(&[1.0], []), 1.0, 1.0, ViewMut::new(&mut y, [])).unwrap();
    assert_eq!(y, [0.0]);
}

/// The message that `step` is refused with, for tensors of these shapes and lengths.
fn refusal(step: Step<f32>, x: ([usize; 2], usize), y: ([usize; 2], usize)) -> String {
    let (cpu, read, mut written) = (&mut Cpu::new(&mut []), vec![9.0; x.1], vec![1.0; y.1]);
    let result = step.call(cpu, View::new(&read, x.0), ViewMut::new(&mut written, y.0));
    assert!(written.iter().all(|&value| value == 1.0));
    result.unwrap_err().to_string()
}

#[test]
fn a_wrong_tensor_is_refused_and_nothing_is_written() {
    let (good, huge) = (([2, 3], 6), ([usize::MAX, 2], 6));
    for (step, x, y) in [
        (ClampGrad { low: 0.0, high: 6.0 }, "output", "grad_output"),
        (Axpby { a: 1.0, b: 1.0 }, "x", "y"),
    ] {
        assert_eq!(
            refusal(step, good, ([3, 2], 6)),
            format!("expected {y} shape to be [2,3], but got [3,2]")
        );
        assert_eq!(
            refusal(step, good, ([2, 3], 7)),
            format!("expected {y} length to be 6, but got 7")
        );
        assert_eq!(
            refusal(step, ([2, 3], 5), good),
            format!("expected {x} length to be 6, but got 5")
        );
        assert_eq!(
            refusal(step, huge, huge),
            format!("the size of the {x} is too large for this target")
        );
    }
}

#[test]
fn bounds_that_are_nan_or_out_of_order_are_refused() {
    for (low, high) in [(1.0, 0.0), (NAN, 1.0), (0.0, NAN)] {
        assert_eq!(
            refusal(ClampGrad { low, high }, ([2, 3], 6), ([2, 3], 6)),
            "the clamp's lower bound must be at most its upper bound"
        );
    }
}

#[cfg(feature = "std")]
#[test]
fn threads_give_the_same_bits() {
    use crate::tools::threads::{Tally, compare};

    let (mut tally, shape) = (Tally::default(), [1, 1_000_003]);
    let values = noise::<f32>(&mut rng(3), shape[1]);
    let x = View::new(&values, shape);
    compare!(tally, "sum", shape, |backend, y| axpby(backend, 0.3, x, 0.7, y));
    compare!(tally, "copy", shape, |backend, y| axpby(backend, 0.3, x, 0.0, y));
    compare!(tally, "clamp", shape, |backend, grad| clamp_grad(backend, x, 0.0, 0.6, grad));
    tally.assert_all_split();
}
