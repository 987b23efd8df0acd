//! The mean along one axis.

use stridewise::{Affine, Quantized};

use crate::{Error, Multiplier, check_lengths, product};

/// The sums that are kept in registers at once.
const LANES: usize = 8;

/// `output[i, k] = Σⱼ input[i, j, k] / count`, for an input of shape `[rows, count, columns]`.
///
/// ```
/// use stridewise::Affine;
/// use stridewise_ops::Mean;
///
/// const MEAN: Mean = Mean::new([1, 2, 2]).quant(Affine::new(1.0, 0), Affine::new(0.5, -100));
/// let mut output = [0_i8; 2];
/// MEAN.forward_quantized(&[1, 10, 2, 20], &mut output)?;
/// assert_eq!(output, [-97, -70]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Mean {
    shape: [usize; 3],
    /// The sum of inputs that all stand for 0.
    zero_sum: i32,
    multiplier: Multiplier,
    zero_point: i32,
}

impl Mean {
    /// The mean over the middle axis of an input of this shape.
    pub const fn new(shape: [usize; 3]) -> Self {
        Self { shape, zero_sum: 0, multiplier: Multiplier::new(1.0).over(shape[1]), zero_point: 0 }
    }

    /// Gives integer tensors their scales and zero points.
    pub const fn quant(self, input: Affine, output: Affine) -> Self {
        let count = self.shape[1];
        Self {
            shape: self.shape,
            zero_sum: input.zero_point.wrapping_mul(count as i32),
            multiplier: Multiplier::new(input.scale as f64 / output.scale as f64).over(count),
            zero_point: output.zero_point,
        }
    }

    /// Writes the means of floats, which are added in order.
    ///
    /// # Errors
    ///
    /// A tensor has the wrong length, or the middle axis is empty.
    pub fn forward(&self, input: &[f32], output: &mut [f32]) -> Result<(), Error> {
        self.reduce(input, output, |sum, value| sum + value, |sum: f32| sum / self.shape[1] as f32)
    }

    /// Writes the means of integers, which are added in 32 bits.
    ///
    /// # Errors
    ///
    /// Those of [`forward`](Self::forward).
    pub fn forward_quantized<T: Quantized>(
        &self,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error> {
        let add = |sum: i32, value: T| sum.wrapping_add(value.into());
        self.reduce(input, output, add, |sum| {
            let mean = self.multiplier.apply(sum.wrapping_sub(self.zero_sum));
            T::saturate(mean.saturating_add(self.zero_point))
        })
    }

    #[inline]
    fn reduce<T: Copy, S: Copy + Default>(
        &self,
        input: &[T],
        output: &mut [T],
        add: impl Fn(S, T) -> S + Copy,
        finish: impl Fn(S) -> T + Copy,
    ) -> Result<(), Error> {
        let [rows, count, columns] = self.shape;
        check_lengths(
            count > 0
                && product(self.shape) == Some(input.len())
                && product([rows, columns]) == Some(output.len()),
        )?;
        let blocks = input.chunks(count.wrapping_mul(columns).max(1));
        for (mut block, means) in blocks.zip(output.chunks_mut(columns.max(1))) {
            let (wide, narrow) = means.as_chunks_mut::<LANES>();
            for means in wide {
                *means = sum_columns(&mut block, columns, add).map(finish);
            }
            for mean in narrow {
                [*mean] = sum_columns(&mut block, columns, add).map(finish);
            }
        }
        Ok(())
    }
}

/// The sums of the first `N` columns of `block`, which then starts at the next column.
#[inline(always)]
fn sum_columns<T: Copy, S: Copy + Default, const N: usize>(
    block: &mut &[T],
    columns: usize,
    add: impl Fn(S, T) -> S,
) -> [S; N] {
    let (mut sums, mut rest) = ([S::default(); N], *block);
    while let Some(row) = rest.first_chunk::<N>() {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum = add(*sum, value));
        let Some(next) = rest.get(columns..) else { break };
        rest = next;
    }
    *block = block.get(N..).unwrap_or_default();
    sums
}
