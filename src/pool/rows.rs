//! Some rows of a pool's output, from only the input rows that they read.

use core::ops::Range;

use super::{AvgPoolPlan, MaxPoolPlan, PoolElement};
use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Memory};
use crate::error::{Arg, Error};
use crate::stream::{Block, Layer};
use crate::tensor;
use crate::window::Axis;

macro_rules! rows {
    ($($plan:ident: $builder:ident, $kernel:ident, $example:literal $(, $true_of_a_signal:ident)?;)*) => {$(
        impl<T: PoolElement, const R: usize> $plan<T, R> {
            #[doc = concat!("The axis whose indices are rows: see [`", stringify!($builder), "::row_axis`](crate::", stringify!($builder), "::row_axis).")]
            pub const fn row_axis(&self) -> usize {
                self.row_axis
            }

            /// The input rows that these output `rows` read.
            ///
            /// Here and in the shapes of strips, rows that the output does not have are left out.
            pub const fn input_rows(&self, rows: Range<usize>) -> Range<usize> {
                self.rows().reads(rows)
            }

            /// The input's shape, with only the [`input_rows`](Self::input_rows) of `rows`.
            pub const fn input_strip_shape(&self, rows: Range<usize>) -> [usize; R] {
                self.with_rows(&self.rows().strip(rows)).input_shape()
            }

            /// The output's shape, with only `rows`.
            pub const fn output_strip_shape(&self, rows: Range<usize>) -> [usize; R] {
                self.with_rows(&self.rows().strip(rows)).output_shape()
            }

            /// Computes only `rows` of the output, with the bits that [`forward`](Self::forward)
            /// gives them. Both tensors are *strips*: dense, and with only the rows in use.
            ///
            /// ```
            #[doc = concat!("use stridewise::{", stringify!($builder), ", Cpu};")]
            ///
            #[doc = concat!("let pool = ", stringify!($builder), "::new([100, 2], [2, 2]).stride(&[2, 2]).try_plan::<i8>()?;")]
            /// assert_eq!(pool.input_rows(7..8), 14..16);
            ///
            /// let (input, mut output) = (&[1, 9, 4, 2], [0]);
            /// pool.forward_rows(&mut Cpu::new(&mut []), 7..8, input, &mut output)?;
            #[doc = concat!("assert_eq!(output, [", $example, "]);")]
            /// # Ok::<(), stridewise::Error>(())
            /// ```
            ///
            /// # Errors
            ///
            /// A range that runs backwards or past the output, a tensor whose shape or length is
            /// not the strip's, or a rank of 0.
            pub fn forward_rows<M: Memory>(
                &self,
                backend: &mut impl Backend<T, M>,
                rows: Range<usize>,
                input: impl Input<T, M> + Rank<R>,
                output: impl Output<T, M> + Rank<R>,
            ) -> Result<(), Error> {
                if R == 0 {
                    return Err(Error::Unsupported { arg: Arg::Rows });
                }
                self.rows().check_rows(&rows)?;
                self.with_rows(&self.rows().strip(rows)).forward(backend, input, output)
            }

            /// The row axis, or an empty one if there is none.
            const fn rows(&self) -> &Axis {
                if self.row_axis < R { &self.axes[self.row_axis] } else { &const { Axis::identity(0) } }
            }

            const fn with_rows(&self, strip: &Axis) -> Self {
                let mut plan = *self;
                if self.row_axis < R {
                    plan.axes[self.row_axis] = *strip;
                }
                plan
            }
        }

        impl<T: PoolElement, const R: usize> Layer for $plan<T, R> {
            type Element = T;

            #[inline(never)]
            fn block(&self) -> Result<Block<'_>, Error> {
                let shapes = [self.input_shape(), self.output_shape()];
                let row = |shape: [usize; R]| shape.iter().skip(self.row_axis + 1).product();
                Block::new(self.rows(), shapes.map(row), shapes.map(|shape| tensor::len(&shape)))
            }

            fn run(
                &self,
                backend: &mut impl Backend<T>,
                strip: &Axis,
                input: &[T],
                output: &mut [T],
            ) -> Result<(), Error> {
                let plan = &mut self.with_rows(strip);
                $(plan.$true_of_a_signal = true;)?
                backend.$kernel(plan, input, output)
            }
        }
    )*};
}

rows! {
    MaxPoolPlan: MaxPool, max_pool, "9";
    AvgPoolPlan: AvgPool, avg_pool, "4", has_many_rows;
}
