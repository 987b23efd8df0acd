//! The forward passes of microcontrollers and tiny tensors, where windows slide over two axes at most.
//!
//! Set-up would outweigh a small pool, so there are no lists of loops here. Each pair of runs, one
//! down and one across, is a sheet for a kernel.

use core::any::TypeId;
use core::ops::Range;

use bytemuck::{try_cast_slice, try_cast_slice_mut};

use super::avg::SHORTEST_SPLIT;
use super::loops::Loop;
use super::track::{Direction, Track};
use crate::arch::HOSTED;
use crate::arch::pool::{Kernel, MOST_TAPS, Pooled, Sheet, kernel};
use crate::element::Element;
use crate::error::Error;
use crate::window::Axis;

/// The most inputs for which a host's vectors do not repay their set-up.
const TINY: usize = 64;

/// The shape of each of the images that a tensor is a batch of.
pub(super) struct Image<'a> {
    rows: &'a Axis,
    columns: &'a Axis,
    channels: usize,
    count_padding: bool,
}

impl<'a> Image<'a> {
    /// Whether to try this way on `len` inputs. A strip may be tiny where the whole is not, so a
    /// host takes only windows that its other kernels also sum in order.
    #[inline(always)]
    pub fn pays(axes: &[Axis], len: usize) -> bool {
        let taps = || axes.iter().map(Axis::window).fold(1, usize::saturating_mul);
        !HOSTED || (len <= TINY && taps() < SHORTEST_SPLIT)
    }

    /// It fails unless there are kernels for these windows and for `T`.
    ///
    /// Up to rank 4 this has no loop, so a `const` plan links only the driver and kernel that it uses.
    #[inline(always)]
    pub fn of<T: Element, const R: usize>(
        axes: &'a [Axis; R],
        count_padding: bool,
    ) -> Option<Self> {
        let (rows, columns, channels) =
            match [from_end(axes, 3), from_end(axes, 2), from_end(axes, 1)] {
                [rows, columns, last] if is_plain(last) => (rows, columns, last.input),
                [outer, rows, columns] if is_plain(outer) => (rows, columns, 1),
                _ => return None,
            };
        let suits = (is::<T, i8>() || is::<T, i16>() || is::<T, f32>())
            && axes.iter().take(R.saturating_sub(3)).all(is_plain)
            && rows.window.max(columns.window) < MOST_TAPS
            && rows.window * columns.window < MOST_TAPS;
        suits.then_some(Self { rows, columns, channels, count_padding })
    }

    /// Writes the `MEAN` of each window, or else its maximum.
    #[inline(always)]
    pub fn pool<T: Element, const MEAN: bool>(
        &self,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error> {
        let done = if is::<T, i8>() {
            self.pool_as::<T, i8, MEAN>(input, output)
        } else if is::<T, i16>() {
            self.pool_as::<T, i16, MEAN>(input, output)
        } else {
            self.pool_as::<T, f32, MEAN>(input, output)
        };
        done.ok_or(Error::Internal)
    }

    #[inline(always)]
    fn pool_as<T: Element, U: Pooled, const MEAN: bool>(
        &self,
        input: &[T],
        output: &mut [T],
    ) -> Option<()> {
        let kernel = kernel::<U, MEAN>([self.rows.window, self.columns.window]);
        self.run(kernel, try_cast_slice(input).ok()?, try_cast_slice_mut(output).ok()?)
    }

    #[inline(never)]
    fn run<T>(&self, kernel: Kernel<T>, input: &[T], output: &mut [T]) -> Option<()> {
        if output.is_empty() {
            return Some(());
        }
        let &Self { rows, columns, channels, .. } = self;
        let row = [columns.input * channels, columns.output * channels];
        let [read, write] = [rows.input * row[0], rows.output * row[1]];
        let count = if write == output.len() { 1 } else { output.len().checked_div(write)? };
        let images = Loop { count, read, write };

        let (down, across) = (&mut Span::new(rows, row), &mut Span::new(columns, [channels; 2]));
        let sheet =
            &mut Sheet { outputs: [Loop::ONCE; 2], lanes: 0, taps: [Loop::ONCE; 2], count: 0 };
        while down.advance(self.count_padding) {
            // The kernel gets the longer loop.
            let [outer, inner] = if count > down.outputs.count {
                [&down.outputs, &images]
            } else {
                [&images, &down.outputs]
            };
            while across.advance(self.count_padding) {
                (sheet.outputs[0], sheet.outputs[1]) = (*inner, across.outputs);
                (sheet.taps[0], sheet.taps[1]) = (down.taps, across.taps);
                (sheet.lanes, sheet.count) = (channels, down.size * across.size);
                // With a stride of 1, the lanes run on from pixel to pixel.
                if across.outputs.read == channels && across.outputs.write == channels {
                    (sheet.outputs[1].count, sheet.lanes) = (1, across.outputs.count * channels);
                }
                let (mut read, mut write) = (down.read + across.read, down.write + across.write);
                for _ in 0..outer.count {
                    kernel(sheet, input.get(read..)?, output.get_mut(write..)?)?;
                    (read, write) = (read.wrapping_add(outer.read), write + outer.write);
                }
            }
        }
        Some(())
    }
}

/// One run of an axis after another, as offsets and loops.
struct Span<'a> {
    axis: &'a Axis,
    /// From one index to the next, in the input and in the output.
    steps: [usize; 2],
    /// The windows of the runs to come.
    left: Range<usize>,
    read: usize,
    write: usize,
    outputs: Loop,
    taps: Loop,
    /// What it adds to the divisor of a mean.
    size: usize,
}

impl<'a> Span<'a> {
    /// It stands before the first run.
    #[inline(always)]
    fn new(axis: &'a Axis, steps: [usize; 2]) -> Self {
        // A step may wrap only where its loop runs once.
        let taps = Loop::taps(0, axis.dilation.wrapping_mul(steps[0]));
        Self {
            axis,
            steps,
            left: 0..axis.output,
            read: 0,
            write: 0,
            outputs: Loop::ONCE,
            taps,
            size: 0,
        }
    }

    /// Moves to the next run. After the last, it goes back to the start and returns `false`.
    #[inline(always)]
    fn advance(&mut self, count_padding: bool) -> bool {
        let more = !self.left.is_empty();
        if more {
            self.take_run(count_padding);
        } else {
            self.left = 0..self.axis.output;
        }
        more
    }

    /// A run of one window takes the last one along if it has as many taps, as with even padding.
    /// That says nothing of a divisor that counts padding.
    #[inline(never)]
    fn take_run(&mut self, count_padding: bool) {
        let (track, left) =
            (Track { axis: self.axis, direction: Direction::Forward }, &mut self.left);
        let start = left.start;
        let (alike, (first_tap, taps)) = track.windows_from(start);
        let size = if count_padding { track.padded_size(start) } else { taps };
        let (mut count, mut apart) = (alike.min(left.end - start), [self.axis.stride, 1]);
        left.start += count;
        if count == 1 && left.start < left.end && !count_padding {
            let last = track.inputs_of(left.end - 1);
            if last.1 == taps && last.0 >= first_tap {
                left.end -= 1;
                (count, apart) = (2, [last.0 - first_tap, left.end - start]);
            }
        }
        let [read, write] = self.steps;
        self.outputs = Loop { count, read: apart[0].wrapping_mul(read), write: apart[1] * write };
        (self.read, self.write) = (first_tap * read, start * write);
        (self.taps.count, self.size) = (taps, size);
    }
}

/// The axis that is this many from the end. Missing axes have one element.
#[inline(always)]
fn from_end(axes: &[Axis], place: usize) -> &Axis {
    axes.get(axes.len().wrapping_sub(place)).unwrap_or(&const { Axis::identity(1) })
}

/// Whether each element is its own window.
#[inline(always)]
fn is_plain(axis: &Axis) -> bool {
    axis.window == 1 && axis.output == axis.input
}

#[inline(always)]
fn is<T: 'static, U: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<U>()
}
