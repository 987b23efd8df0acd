//! Padding and its gradient: the builder, the plan and the checks.

mod summand;

pub use summand::Summand;

use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Memory, Pass};
use crate::error::{Arg, Error, PadKind};
use crate::tensor;
use crate::window::max;

/// What fills the padding. The examples pad `a b c` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum PadMode<T> {
    /// One value: `v v | a b c | v v`.
    Constant(T),
    /// The nearest element: `a a | a b c | c c`.
    Edge,
    /// A mirror image without the edge element: `c b | a b c | b a`. The padding must be less than
    /// the size of the axis.
    Reflect,
    /// A mirror image with the edge element: `b a | a b c | c b`. The padding must be at most the
    /// size of the axis.
    Symmetric,
    /// The axis repeated, as many times as it takes: `b c | a b c | a b`.
    Wrap,
}

impl<T> PadMode<T> {
    /// How the padding copies from the input, if it does.
    pub(crate) const fn kind(&self) -> Option<PadKind> {
        match self {
            Self::Constant(_) => None,
            Self::Edge => Some(PadKind::Edge),
            Self::Reflect => Some(PadKind::Reflect),
            Self::Symmetric => Some(PadKind::Symmetric),
            Self::Wrap => Some(PadKind::Wrap),
        }
    }

    /// Refuses `padding` that an axis of `size` has too few elements to fill.
    const fn check(&self, axis: u32, size: usize, padding: usize) -> Result<(), Error> {
        let Some(mode) = self.kind() else { return Ok(()) };
        let enough = match mode {
            PadKind::Reflect => size > padding,
            PadKind::Symmetric => size >= padding,
            PadKind::Edge | PadKind::Wrap => size > 0,
        };
        if enough || padding == 0 {
            Ok(())
        } else {
            Err(Error::PadTooWide { mode, axis, padding, size })
        }
    }
}

/// Describes the padding of a tensor of rank `R`, which may be 0.
///
/// Each axis grows by its `[before, after]`. An axis with `[0, 0]` is never refused, even if it is
/// empty.
///
/// ```
/// use stridewise::{Cpu, Pad, PadMode, PadPlan};
///
/// const PAD: PadPlan<char, 2> = Pad::new([1, 3], [[0, 0], [2, 1]], PadMode::Reflect).plan();
/// let mut output = [' '; PAD.output_len()];
/// PAD.forward(&mut Cpu::new(&mut []), &['a', 'b', 'c'], &mut output)?;
/// assert_eq!(output, ['c', 'b', 'a', 'b', 'c', 'b']);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pad<T, const R: usize> {
    shape: [usize; R],
    /// Whether `shape` is the output's.
    padded: bool,
    padding: [[isize; 2]; R],
    mode: PadMode<T>,
}

impl<T: Copy, const R: usize> Pad<T, R> {
    /// Pads an input of this shape by `[before, after]` on each axis.
    pub const fn new(input_shape: [usize; R], padding: [[isize; 2]; R], mode: PadMode<T>) -> Self {
        Self { shape: input_shape, padded: false, padding, mode }
    }

    /// The padding that gives an output of this shape: for a gradient, whose input is not at hand.
    pub const fn from_output(
        output_shape: [usize; R],
        padding: [[isize; 2]; R],
        mode: PadMode<T>,
    ) -> Self {
        Self { shape: output_shape, padded: true, padding, mode }
    }

    /// Checks the description and works out the other shape.
    ///
    /// # Errors
    ///
    /// Padding that is negative, too wide for the [mode](PadMode) or wider than a given output, or
    /// a shape too large for the target.
    pub const fn try_plan(self) -> Result<PadPlan<T, R>, Error> {
        let Self { shape, mode, .. } = self;
        let mut plan = PadPlan { input: shape, output: shape, before: [0; R], mode };
        const_for!(index in 0..R => {
            let (axis, size, [before, after]) = (index as u32, shape[index], self.padding[index]);
            if before < 0 || after < 0 {
                return Err(Error::NegativePadding { axis });
            }
            let (before, after) = (before as usize, after as usize);
            let padding = before + after;
            if !self.padded {
                plan.output[index] = size.saturating_add(padding);
            } else if padding <= size {
                plan.input[index] = size - padding;
            } else {
                return Err(Error::Cropped { axis, size, padding });
            }
            plan.before[index] = before;
            attempt!(mode.check(axis, plan.input[index], max(before, after)));
        });
        attempt!(tensor::checked_len(if self.padded { Arg::Output } else { Arg::Input }, &shape));
        attempt!(tensor::checked_len(Arg::Output, &plan.output));
        Ok(plan)
    }

    /// As [`try_plan`](Self::try_plan), for a `const`.
    ///
    /// # Panics
    ///
    /// With the message of the error. In a `const`, that fails the build:
    ///
    /// ```compile_fail,E0080
    /// use stridewise::{Pad, PadMode, PadPlan};
    ///
    /// // reflect padding of 3 on axis 0 needs a size above that, but got 3
    /// const PAD: PadPlan<f32, 1> = Pad::new([3], [[3, 0]], PadMode::Reflect).plan();
    /// ```
    #[track_caller]
    pub const fn plan(self) -> PadPlan<T, R> {
        match self.try_plan() {
            Ok(plan) => plan,
            Err(error) => error.raise(),
        }
    }
}

/// A [`Pad`] that has been checked and is ready to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct PadPlan<T, const R: usize> {
    pub(crate) input: [usize; R],
    pub(crate) output: [usize; R],
    pub(crate) before: [usize; R],
    pub(crate) mode: PadMode<T>,
}

impl<T: Copy, const R: usize> PadPlan<T, R> {
    /// The shape of the input and of its gradient.
    pub const fn input_shape(&self) -> [usize; R] {
        self.input
    }

    /// The shape of the output and of its gradient.
    pub const fn output_shape(&self) -> [usize; R] {
        self.output
    }

    /// The number of elements in the input.
    pub const fn input_len(&self) -> usize {
        tensor::len(&self.input)
    }

    /// The number of elements in the output.
    pub const fn output_len(&self) -> usize {
        tensor::len(&self.output)
    }

    /// The bytes of scratch that a pass needs: padding needs none.
    pub const fn scratch_len(&self, _pass: Pass) -> usize {
        0
    }

    /// Copies `input` into the middle of `output`, and fills the rest as the [mode](PadMode) says.
    /// [`Pad`] has an example.
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn forward<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = input.checked(Arg::Input, &self.input)?;
        let output = output.checked(Arg::Output, &self.output)?;
        if size_of::<T>() == 0 || self.output_len() == 0 {
            return Ok(());
        }
        backend.pad(self, input, output)
    }

    /// Sets each element of `grad_input` to the sum of `grad_output` over the outputs that
    /// [`forward`](Self::forward) copies it to.
    ///
    /// Integers wrap. The 16-bit floats are summed in `f32` and rounded once.
    ///
    /// ```
    /// use stridewise::{Cpu, Pad, PadMode};
    ///
    /// let plan = Pad::from_output([6], [[2, 1]], PadMode::Edge).try_plan()?;
    /// let mut grad_input = [0; 3];
    /// plan.grad_input(&mut Cpu::new(&mut []), &[1, 2, 3, 4, 5, 6], &mut grad_input)?;
    /// assert_eq!(grad_input, [1 + 2 + 3, 4, 5 + 6]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn grad_input<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_input: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error>
    where
        T: Summand,
    {
        let grad_output = grad_output.checked(Arg::GradOutput, &self.output)?;
        let grad_input = grad_input.checked(Arg::GradInput, &self.input)?;
        if self.input_len() == 0 {
            return Ok(());
        }
        backend.pad_grad_input(self, grad_output, grad_input)
    }
}

/// What a back end implements. The buffers fit the plan, and the one to write has at least a byte.
pub trait Kernels<T, M: Memory> {
    fn pad<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        input: M::Ref<'_, T>,
        output: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Copy;

    fn pad_grad_input<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        grad_output: M::Ref<'_, T>,
        grad_input: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Summand;
}
