//! Pads.

use core::array::from_fn;
use core::fmt;
use std::vec;
use std::vec::Vec;

use fastrand::Rng;
use proptest::strategy::Strategy;

use super::choices::{Built, Choices};
use super::literal::{self, Fields, fields, numbers, tensor};
use super::{Expected, Values};
use crate::PadMode::{Constant, Edge, Reflect, Symmetric, Wrap};
use crate::{Error, Pad, PadMode, Reference, Summand, View};

/// The pads of rank `R` to draw. Now and then an axis is empty.
///
/// ```
/// use proptest::proptest;
/// use stridewise::PadMode;
/// use stridewise::proptest::{Pads, Tolerance, Values};
///
/// let pads = Pads::<1> { modes: &[PadMode::Constant(())], ..Pads::ANY };
/// proptest!(|(case in pads.cases::<f32>(Values::Special))| {
///     let [before, after] = case.layer.padding[0].map(|len| vec![case.value; len as usize]);
///     case.output()?.compare(&[before, case.input.clone(), after].concat(), Tolerance::Bits)?;
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Pads<const R: usize> {
    /// The input's largest size on each axis.
    pub shape: [usize; R],
    /// The most padding at each end of each axis.
    pub padding: [usize; R],
    /// The modes, which shrink to the first.
    pub modes: &'static [PadMode<()>],
    /// The most elements in an output.
    pub outputs: usize,
}

impl<const R: usize> Pads<R> {
    /// Small pads in every mode.
    pub const ANY: Self = Self {
        shape: [80; R],
        padding: [20; R],
        modes: &[Constant(()), Edge, Reflect, Symmetric, Wrap],
        outputs: 2000,
    };

    /// Valid layers within these limits.
    pub fn layers(&self) -> impl Strategy<Value = PadLayer<R>> + Clone + use<R> {
        let limits = self.clone();
        Built::by(move |choices| limits.draw(choices))
    }

    /// The same with their tensors.
    pub fn cases<T: Summand>(
        &self,
        values: Values,
    ) -> impl Strategy<Value = PadCase<T, R>> + Clone + use<T, R> {
        let limits = self.clone();
        Built::by(move |choices| {
            let layer = limits.draw(choices)?;
            Some(PadCase::draw(choices, layer, values))
        })
    }

    fn draw(&self, choices: &mut Choices) -> Option<PadLayer<R>> {
        let mode = self.modes[choices.any(&(0..=self.modes.len().checked_sub(1)?))];
        // The axes take their share of the outputs in any order, so that any may be the long one.
        let (rng, mut order) = (&mut choices.rng.fork(), from_fn::<_, R, _>(|axis| axis));
        rng.shuffle(&mut order);
        let (mut proposals, mut room) = ([(0, [0; 2]); R], self.outputs);
        for axis in order {
            let size = any_magnitude(rng, self.shape[axis].min(room)).max(1);
            let most = match mode {
                _ if rng.u8(..5) < 2 => 0,
                Reflect => size - 1,
                Symmetric => size,
                _ => usize::MAX,
            };
            let most = most.min(self.padding[axis]).min(room.saturating_sub(size) / 2);
            let padding = from_fn(|_| any_magnitude(rng, most));
            proposals[axis] = (size, padding);
            room /= size + padding[0] + padding[1];
        }

        let mut layer = PadLayer { input_shape: [0; R], padding: [[0; 2]; R], mode };
        for (axis, (size, padding)) in proposals.into_iter().enumerate() {
            let most = if choices.flag(true, 100) { 0 } else { self.shape[axis] };
            layer.input_shape[axis] = choices.near(&(most.min(1)..=most), size);
            layer.padding[axis] =
                padding.map(|amount| choices.near(&(0..=self.padding[axis]), amount) as isize);
        }
        (layer.pad(()).try_plan().ok()?.output_len() <= self.outputs).then_some(layer)
    }
}

/// A number up to `most`, as likely to have few digits as many.
fn any_magnitude(rng: &mut Rng, most: usize) -> usize {
    let limit = most >> rng.u32(..=most.max(2).ilog2() - 1);
    rng.usize(..=limit)
}

/// The options of a [`Pad`], to read and to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PadLayer<const R: usize> {
    /// The input's size on each axis.
    pub input_shape: [usize; R],
    /// The padding before and after.
    pub padding: [[isize; 2]; R],
    /// The mode, without a constant's value.
    pub mode: PadMode<()>,
}

impl<const R: usize> PadLayer<R> {
    /// Its builder, which pads with `value` if the mode is constant.
    pub fn pad<T: Copy>(&self, value: T) -> Pad<T, R> {
        let mode = match self.mode {
            Constant(()) => Constant(value),
            Edge => Edge,
            Reflect => Reflect,
            Symmetric => Symmetric,
            Wrap => Wrap,
        };
        Pad::new(self.input_shape, self.padding, mode)
    }
}

impl<const R: usize> fmt::Debug for PadLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input_shape, padding, mode } = self;
        write!(
            f,
            "PadLayer {{ input_shape: {input_shape:?}, padding: {padding:?}, mode: PadMode::{mode:?} }}"
        )
    }
}

/// A pad with its tensors. Its methods give the reference's results, or the error of a case that has
/// been changed into an invalid one.
#[derive(Clone)]
pub struct PadCase<T, const R: usize> {
    /// The shape and options.
    pub layer: PadLayer<R>,
    /// What constant padding fills with.
    pub value: T,
    /// What is padded.
    pub input: Vec<T>,
    /// For the gradient. It has the output's shape.
    pub grad_output: Vec<T>,
}

impl<T: Summand, const R: usize> PadCase<T, R> {
    /// `layer` with a value and tensors of zeros.
    pub fn zeros(layer: PadLayer<R>) -> Self {
        let (plan, value) = (layer.pad(()).try_plan(), T::default());
        let lens = plan.map_or([0; 2], |plan| [plan.input_len(), plan.output_len()]);
        let [input, grad_output] = lens.map(|len| vec![value; len]);
        Self { layer, value, input, grad_output }
    }

    /// `layer` with a value and tensors that follow from `seed`.
    pub fn random(layer: PadLayer<R>, values: Values, seed: u64) -> Self {
        Self::draw(&mut Choices::random(seed), layer, values)
    }

    fn draw(choices: &mut Choices, layer: PadLayer<R>, values: Values) -> Self {
        let Self { input, grad_output, .. } = Self::zeros(layer);
        let [value, input, grad_output] =
            [1, input.len(), grad_output.len()].map(|len| values.draw(choices, len, 99));
        Self { layer, value: value[0], input, grad_output }
    }

    /// The result of [`PadPlan::forward`](crate::PadPlan::forward).
    pub fn output(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.pad(self.value).try_plan()?;
        let x = View::new(&self.input, plan.input_shape());
        Expected::written_by(plan.output_shape(), |y| plan.forward(&mut Reference, x, y))
    }

    /// The result of [`PadPlan::grad_input`](crate::PadPlan::grad_input).
    pub fn grad_input(&self) -> Result<Expected<T>, Error> {
        let plan = self.layer.pad(self.value).try_plan()?;
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.input_shape(), |dx| plan.grad_input(&mut Reference, dy, dx))
    }

    fn fields(&self) -> Fields {
        fields!(self => value: numbers::<T>, input: tensor::<T>, grad_output: tensor::<T>)
    }
}

impl<T: Summand, const R: usize> fmt::Debug for PadCase<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [self.fields(), Self::zeros(self.layer).fields()];
        literal::write(f, "PadCase", fields, format_args!("PadCase::zeros({:?})", self.layer))
    }
}
