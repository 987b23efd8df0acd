//! The two element-wise steps that training needs between layers.

use crate::argument::{Input, Output, matching};
use crate::backend::{Backend, Memory};
use crate::element::Float;
use crate::error::{Arg, Error};

/// Takes a gradient back through a clamp, in place.
///
/// `grad[i]` becomes 0 where `output[i] <= low` or `output[i] >= high`, even if it was not finite.
/// Elsewhere it is kept, also where `output[i]` is NaN. `output` is what the clamp produced; the
/// bounds of a ReLU are 0 and infinity.
///
/// ```
/// use stridewise::{Cpu, clamp_grad};
///
/// let (output, mut grad) = ([0.0, 2.5, 6.0], [1.0, 2.0, 3.0]);
/// let cpu = &mut Cpu::new(&mut []);
/// clamp_grad(cpu, &output, 0.0, 6.0, &mut grad)?;
/// assert_eq!(grad, [0.0, 2.0, 0.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// # Errors
///
/// `grad` (named `grad_output` in the message) has another length or shape than `output`, a
/// bound is NaN, or `low` is above `high`.
pub fn clamp_grad<T: Float, M: Memory>(
    backend: &mut impl Backend<T, M>,
    output: impl Input<T, M>,
    low: T,
    high: T,
    mut grad: impl Output<T, M>,
) -> Result<(), Error> {
    let (output, grad) = matching((&output, Arg::Output), (&mut grad, Arg::GradOutput))?;
    if low <= high { backend.clamp_grad(output, low, high, grad) } else { Err(Error::Clamp) }
}

/// `y = a·x + b·y`: a residual connection, a sum over a minibatch, or an update of weights.
///
/// Where `b` is 0, `y` is not read, as in BLAS: it becomes `a·x` even if it held NaN. `x` is always
/// read. [`Cpu`](crate::Cpu) rounds each product and then their sum, so every instruction set gives
/// the same bits. The 16-bit floats compute in `f32`.
///
/// ```
/// use stridewise::{Cpu, axpby};
///
/// let (grad, mut weights) = ([4.0, -8.0], [1.0, 1.0]);
/// let cpu = &mut Cpu::new(&mut []);
/// axpby(cpu, -0.25, &grad, 1.0, &mut weights)?;
/// assert_eq!(weights, [0.0, 3.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// # Errors
///
/// `y` has another length or shape than `x`.
pub fn axpby<T: Float, M: Memory>(
    backend: &mut impl Backend<T, M>,
    a: T,
    x: impl Input<T, M>,
    b: T,
    mut y: impl Output<T, M>,
) -> Result<(), Error> {
    let (x, y) = matching((&x, Arg::X), (&mut y, Arg::Y))?;
    backend.axpby(a, x, b, y)
}

/// What a back end implements. Both buffers of a call have the same length.
pub trait Kernels<T, M: Memory> {
    fn clamp_grad(
        &mut self,
        output: M::Ref<'_, T>,
        low: T,
        high: T,
        grad: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float;

    fn axpby(&mut self, a: T, x: M::Ref<'_, T>, b: T, y: M::Mut<'_, T>) -> Result<(), Error>
    where
        T: Float;
}
