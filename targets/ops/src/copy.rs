//! Operators that only move elements.

use crate::{Error, check_lengths, product};

/// Which element of an input goes with each element of a dense output.
///
/// `output[i, j, ..]` goes with `input[start + i·step₀ + j·step₁ + ..]`. A step of 0 repeats, so this
/// describes slices, transposes, tiles and broadcasts.
///
/// ```
/// use stridewise_ops::Strided;
///
/// // Every element twice, backwards.
/// const WALK: Strided = Strided::new(2, &[(3, -1), (2, 0)]);
/// let mut output = [0; 6];
/// WALK.copy(&[1, 2, 3], &mut output)?;
/// assert_eq!(output, [3, 3, 2, 2, 1, 1]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    start: usize,
    axes: &'a [(usize, isize)],
}

impl<'a> Strided<'a> {
    /// `axes` has the size of each axis of the output, and its step in the input.
    pub const fn new(start: usize, axes: &'a [(usize, isize)]) -> Self {
        Self { start, axes }
    }

    /// Sets each output to its input.
    ///
    /// # Errors
    ///
    /// The output is not as long as the axes say, or they lead out of the input.
    pub fn copy<T: Copy>(&self, input: &[T], output: &mut [T]) -> Result<(), Error> {
        self.update(input, output, |_, value| value)
    }

    /// Sets each output to `combine(output, input)`.
    ///
    /// # Errors
    ///
    /// Those of [`copy`](Self::copy).
    #[inline]
    pub fn update<T: Copy>(
        &self,
        input: &[T],
        output: &mut [T],
        combine: impl Fn(T, T) -> T + Copy,
    ) -> Result<(), Error> {
        check_lengths(product(self.axes.iter().map(|axis| axis.0)) == Some(output.len()))?;
        if output.is_empty() {
            return Ok(());
        }
        check_lengths(self.farthest().is_some_and(|last| last < input.len()))?;
        walk(self.axes, self.start, input, output, combine).ok_or(Error::Length)
    }

    /// The highest index that is read, unless one is negative.
    fn farthest(&self) -> Option<usize> {
        let (mut lowest, mut highest) = (self.start, self.start);
        for &(size, step) in self.axes {
            let reach = size.saturating_sub(1).checked_mul(step.unsigned_abs())?;
            match step {
                ..0 => lowest = lowest.checked_sub(reach)?,
                0.. => highest = highest.checked_add(reach)?,
            }
        }
        Some(highest)
    }
}

fn walk<T: Copy>(
    axes: &[(usize, isize)],
    mut at: usize,
    input: &[T],
    output: &mut [T],
    combine: impl Fn(T, T) -> T + Copy,
) -> Option<()> {
    match *axes {
        [] | [(_, 1)] => {
            let input = input.get(at..)?.get(..output.len())?;
            output.iter_mut().zip(input).for_each(|(to, &from)| *to = combine(*to, from));
        }
        [(_, step)] => {
            for to in output {
                *to = combine(*to, *input.get(at)?);
                at = at.wrapping_add_signed(step);
            }
        }
        [(size, step), ref inner @ ..] => {
            for part in output.chunks_mut(output.len().checked_div(size)?.max(1)) {
                walk(inner, at, input, part, combine)?;
                at = at.wrapping_add_signed(step);
            }
        }
    }
    Some(())
}

/// Joins `inputs` along an axis. `rows` is the product of the sizes of the axes before that one.
///
/// ```
/// let mut output = [0; 6];
/// stridewise_ops::concatenate(2, &[&[1, 2, 4, 5], &[3, 6]], &mut output)?;
/// assert_eq!(output, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
///
/// # Errors
///
/// An input is no whole number of rows, or the output is not as long as all of them.
pub fn concatenate<T: Copy>(rows: usize, inputs: &[&[T]], output: &mut [T]) -> Result<(), Error> {
    let total = inputs.iter().try_fold(0_usize, |total, input| {
        total.checked_add(input.len()).filter(|_| input.len().is_multiple_of(rows))
    });
    check_lengths(total == Some(output.len()))?;
    let (rows, mut column) = (rows.max(1), 0);
    let output_width = (output.len() / rows).max(1);
    for input in inputs.iter().filter(|input| !input.is_empty()) {
        let width = (input.len() / rows).max(1);
        for (to, from) in output.chunks_mut(output_width).zip(input.chunks(width)) {
            assign(to.get_mut(column..).ok_or(Error::Length)?, from);
        }
        column += width;
    }
    Ok(())
}

/// Nearest-neighbour resizing: `output[b, y, x, c] = input[b, rows[y], columns[x], c]`.
///
/// ```
/// use stridewise_ops::Resize;
///
/// const RESIZE: Resize = Resize { input_shape: [1, 1, 2, 1], rows: &[0, 0], columns: &[0, 0, 1] };
/// let mut output = [0; 6];
/// RESIZE.forward(&[1, 2], &mut output)?;
/// assert_eq!(output, [1, 1, 2, 1, 1, 2]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Resize<'a> {
    /// The batch, the height, the width and the channels.
    pub input_shape: [usize; 4],
    /// The input row of each output row.
    pub rows: &'a [u32],
    /// The input column of each output column.
    pub columns: &'a [u32],
}

impl Resize<'_> {
    /// Writes the resized images.
    ///
    /// # Errors
    ///
    /// A tensor has the wrong length, or a row or column is outside the input.
    pub fn forward<T: Copy>(&self, input: &[T], output: &mut [T]) -> Result<(), Error> {
        let Self { input_shape: [batch, height, width, channels], rows, columns } = *self;
        let within = |indices: &[u32], size| indices.iter().all(|&index| (index as usize) < size);
        check_lengths(
            product(self.input_shape) == Some(input.len())
                && product([batch, rows.len(), columns.len(), channels]) == Some(output.len())
                && within(rows, height)
                && within(columns, width),
        )?;
        if output.is_empty() {
            return Ok(());
        }
        let mut pixels = output.chunks_mut(channels.max(1));
        for image in 0..batch {
            for &row in rows {
                let first = (image * height + row as usize) * width;
                for (&column, pixel) in columns.iter().zip(&mut pixels) {
                    let from = input.get((first + column as usize) * channels..);
                    assign(pixel, from.ok_or(Error::Length)?);
                }
            }
        }
        Ok(())
    }
}

/// Copies as many elements as the shorter slice has.
#[inline]
fn assign<T: Copy>(to: &mut [T], from: &[T]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}
