//! Runs a pad on every rig, and compares it with the reference.

use std::fmt::Debug;

use stridewise::PadMode::{self, Constant, Edge, Reflect, Symmetric, Wrap};
use stridewise::proptest::{Expected, PadCase, Tolerance};
use stridewise::{PadPlan, Reference, Summand, View, ViewMut};

use crate::tools::{Rig, assert_matches};

pub fn modes<T>(value: T) -> [PadMode<T>; 5] {
    [Constant(value), Edge, Reflect, Symmetric, Wrap]
}

/// The output for any element, which every back end must agree on whatever its buffer held.
pub fn forward<T: Copy + PartialEq + Debug, const R: usize>(
    plan: PadPlan<T, R>,
    input: &[T],
    poison: T,
) -> Vec<T> {
    let (from, to, poisoned) =
        (plan.input_shape(), plan.output_shape(), vec![poison; plan.output_len()]);
    let mut expected = poisoned.clone();
    plan.forward(&mut Reference, View::new(input, from), ViewMut::new(&mut expected, to)).unwrap();
    assert!(!expected.contains(&poison), "{plan:?}");
    for rig in Rig::all() {
        let (input, mut output) = (rig.place(input), rig.place(&poisoned));
        rig.call(0, |cpu| {
            plan.forward(cpu, View::new(&input, from), ViewMut::new(&mut output, to))
        });
        assert!(*output == expected, "{plan:?} on {rig:?}");
    }
    expected
}

/// The same for the input gradient.
pub fn grad<T: Summand, const R: usize>(plan: PadPlan<T, R>, grad_output: &[T]) -> Vec<T> {
    let (from, to) = (plan.output_shape(), plan.input_shape());
    let expected = Expected::written_by(to, |dx| {
        plan.grad_input(&mut Reference, View::new(grad_output, from), dx)
    })
    .unwrap();
    for rig in Rig::all() {
        let dy = rig.place(grad_output);
        let got = rig.write(0, to, |cpu, dx| plan.grad_input(cpu, View::new(&dy, from), dx));
        assert_matches(&got, &expected, Tolerance::Equal, &("the gradient", rig, plan));
    }
    expected.values
}

/// Checks both passes of a case whose sums are exact.
pub fn check<T: Summand, const R: usize>(case: &PadCase<T, R>) {
    let (plan, expected) = (case.layer.pad(case.value).plan(), case.output().unwrap());
    for rig in Rig::all() {
        let x = rig.place(&case.input);
        let got = rig.write(0, plan.output_shape(), |cpu, y| {
            plan.forward(cpu, View::new(&x, plan.input_shape()), y)
        });
        assert_matches(&got, &expected, Tolerance::Bits, &(rig, case.layer));
    }
    assert_matches(
        &grad(plan, &case.grad_output),
        &case.grad_input().unwrap(),
        Tolerance::Equal,
        &case.layer,
    );
}
