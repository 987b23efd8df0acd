//! Some rows of a convolution's output, from only the input rows that they read.

use core::ops::Range;

use super::{ConvElement, ConvGeometry, ConvPlan, Operand, Packed, Storage, Weights};
use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Memory};
use crate::error::{Arg, Error, StreamFault};
use crate::stream::{Block, Layer};
use crate::tensor;
use crate::window::Axis;

impl<T: ConvElement, const R: usize> ConvPlan<T, R> {
    /// The input rows that these output `rows` read. A row is an index of the first spatial axis.
    ///
    /// Here and in the shapes of strips, rows that the output does not have are left out.
    pub const fn input_rows(&self, rows: Range<usize>) -> Range<usize> {
        self.geometry.row_axis().reads(self.geometry.windows(rows))
    }

    /// The input's shape, with only the [`input_rows`](Self::input_rows) of `rows`.
    pub const fn input_strip_shape(&self, rows: Range<usize>) -> [usize; R] {
        let Range { start, end } = self.input_rows(rows);
        self.geometry.input.with_rows(end - start)
    }

    /// The output's shape, with only `rows`.
    pub const fn output_strip_shape(&self, rows: Range<usize>) -> [usize; R] {
        let Range { start, end } = self.geometry.row_axis().existing(rows);
        self.geometry.output.with_rows(end - start)
    }

    /// Computes only `rows` of the output, within the scratch of [`forward`](Self::forward) and
    /// with its bits. The sums are always [direct](crate::Algorithm::Direct), so where the whole
    /// call uses Winograd's algorithm, floats round as they would without it.
    ///
    /// Both tensors are *strips*: dense, in the plan's layouts, and with only the rows in use.
    ///
    /// ```
    /// use stridewise::{Conv, ConvPlan, Cpu, Layout, Padding, Pass};
    ///
    /// const PLAN: ConvPlan<f32, 4> =
    ///     Conv::new([1, 100, 2, 1], Layout::NHWC, [1, 3, 1, 1], Layout::OHWI).padding(Padding::Same).plan();
    /// assert_eq!(PLAN.input_rows(50..52), 49..53);
    /// assert_eq!(PLAN.input_rows(0..1), 0..2);
    ///
    /// let (mut scratch, mut output) = ([0; PLAN.scratch_len(Pass::Forward)], [0.0; 2]);
    /// let weights = PLAN.weights(&[100.0, 10.0, 1.0], None);
    /// PLAN.forward_rows(&mut Cpu::new(&mut scratch), 0..1, &[1.0, 2.0, 3.0, 4.0], weights, &mut output)?;
    /// assert_eq!(output, [13.0, 24.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`forward`](Self::forward), a range that runs backwards or past the output, or a
    /// convolution with no spatial axis.
    pub fn forward_rows<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        rows: Range<usize>,
        input: impl Input<T, M> + Rank<R>,
        weights: Weights<'_, T, R, M>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let strip = self.geometry.checked_strip(rows)?;
        let input = input.checked(Arg::Input, &self.geometry.input.with_rows(strip.input))?;
        weights.check(&self.geometry)?;
        let output = output.checked(Arg::Output, &self.geometry.output.with_rows(strip.output))?;
        backend.conv_forward_strip(self, &strip, input, &weights, output)
    }
}

impl<T: ConvElement, const R: usize, B> Packed<T, R, B> {
    /// As [`ConvPlan::forward_rows`], within [`ConvPlan::packed_scratch_len`] bytes of scratch.
    ///
    /// # Errors
    ///
    /// Those of [`forward`](Self::forward), a range that runs backwards or past the output, or a
    /// convolution with no spatial axis.
    pub fn forward_rows<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        rows: Range<usize>,
        input: impl Input<T, M> + Rank<R>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error>
    where
        B: Storage<M>,
    {
        let geometry = &self.plan.geometry;
        let strip = geometry.checked_strip(rows)?;
        let input = input.checked(Arg::Input, &geometry.input.with_rows(strip.input))?;
        let output = output.checked(Arg::Output, &geometry.output.with_rows(strip.output))?;
        backend.conv_packed_strip(self, &strip, input, output)
    }
}

impl<T: ConvElement, const R: usize, B: Storage> Layer for Packed<T, R, B> {
    type Element = T;

    fn block(&self) -> Result<Block<'_>, Error> {
        let geometry @ ConvGeometry { input, output, mirrored, .. } = &self.plan.geometry;
        if geometry.row_axis().input_dilation > 1 || mirrored[1] {
            return Err(Error::Stream { fault: StreamFault::Transposed });
        }
        let rows = [input.row_step(), output.row_step()];
        Block::new(geometry.row_axis(), rows, [input.len(), output.len()])
    }

    fn run(
        &self,
        backend: &mut impl Backend<T>,
        strip: &Axis,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error> {
        backend.conv_packed_strip(self, strip, input, output)
    }
}

impl<const R: usize> ConvGeometry<R> {
    /// The first spatial axis, or an empty one if there is none.
    pub(crate) const fn row_axis(&self) -> &Axis {
        if R > 2 { &self.axes[1] } else { &const { Axis::identity(0) } }
    }

    /// The windows that write `rows`.
    const fn windows(&self, rows: Range<usize>) -> Range<usize> {
        let (count, Range { start, end }) =
            (self.row_axis().output, self.row_axis().existing(rows));
        if self.mirrored[1] { count - end..count - start } else { start..end }
    }

    /// Puts `strip` in place of the first spatial axis.
    pub(crate) fn narrow_to(&mut self, strip: &Axis) {
        self.input.shape = self.input.with_rows(strip.input);
        self.output.shape = self.output.with_rows(strip.output);
        self.axes[1] = *strip;
    }

    fn checked_strip(&self, rows: Range<usize>) -> Result<Axis, Error> {
        if R == 2 {
            return Err(Error::Unsupported { arg: Arg::Rows });
        }
        self.row_axis().check_rows(&rows)?;
        Ok(self.row_axis().strip(self.windows(rows)))
    }
}

impl<const R: usize> Operand<R> {
    /// The shape of a strip of this many rows.
    pub(crate) const fn with_rows(&self, rows: usize) -> [usize; R] {
        let mut shape = self.shape;
        if R > 2 {
            shape[self.layout.axis(1)] = rows;
        }
        shape
    }

    /// How many elements apart rows are.
    pub(crate) const fn row_step(&self) -> usize {
        tensor::steps(&self.shape)[self.layout.axis(1)]
    }
}
