//! A layer over a signal that arrives in pieces.
//!
//! The rows that windows still need wait in a linear buffer, and each run of complete windows is
//! one strip for the layer's kernels. Rows move to the front only when the buffer runs out.

use core::cell::Cell;
use core::fmt;
use core::ops::Range;

use heapless::{Vec, VecView};

use crate::arch;
use crate::backend::Backend;
use crate::element::Element;
use crate::error::{Arg, Error, StreamFault};
use crate::window::{Axis, MOST, clip, nonzero};

/// Runs a layer over a signal of any length in constant memory: `N` elements.
///
/// However the signal is cut into [`push`](Self::push)es, the outputs are those of the layer over
/// the whole signal, and each is computed once, as soon as its last row has come. A row is one
/// step of time: a sample of each channel. The plan's padding comes before the signal, so
/// [`Padding::Causal`](crate::Padding::Causal) gives an output for the very first row. No padding
/// comes after it, as a stream does not end. Floats have the bits of the
/// [direct](crate::Algorithm::Direct) algorithm.
///
/// The plan's input is the stream's buffer, so `N` is its `input_len()`. Its number of rows changes
/// no output. It must be at least a window's reach; from twice that on, a row is moved about once.
/// In the input and the output, any axis before the rows has a size of 1, as in NWC with a batch
/// of one.
///
/// ```
/// use stridewise::{Aligned, Conv, ConvPlan, Cpu, Layout, MaxPool, MaxPoolPlan, Packed, Padding};
/// use stridewise::Stream;
///
/// const NWC: Layout<3> = Layout::CHANNELS_LAST;
/// const PLAN: ConvPlan<f32, 3> = Conv::new([1, 32, 1], NWC, [1, 2, 1], NWC).padding(Padding::Causal).plan();
/// static SLOPE: Packed<f32, 3, Aligned<{ PLAN.packed_len() }>> =
///     PLAN.pack_const(PLAN.weights(&[-1.0, 1.0], None));
///
/// let (mut scratch, mut room) = ([0; PLAN.packed_scratch_len()], [0.0; 8]);
/// let cpu = &mut Cpu::new(&mut scratch);
/// let mut slope = Stream::<_, { PLAN.input_len() }>::new(&SLOPE);
/// assert_eq!(slope.push(cpu, &[1.0, 4.0], &mut room)?, [1.0, 3.0]);
/// assert_eq!(slope.push(cpu, &[9.0], &mut room)?, [5.0]);
///
/// // One stream's outputs are the next one's input.
/// const PEAK: MaxPoolPlan<f32, 1> = MaxPool::new([8], [2]).stride(&[2]).plan();
/// let mut peak = Stream::<_, { PEAK.input_len() }>::new(PEAK);
/// let slopes = slope.push(cpu, &[16.0, 10.0, 12.0], &mut room)?;
/// assert_eq!(peak.push(cpu, slopes, &mut [0.0; 4])?, [7.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream<L: Streamable, const N: usize> {
    layer: L,
    buffer: Vec<L::Element, N>,
    /// The row of the buffer at which the next window starts, plus the padding before the signal.
    next: isize,
}

impl<L: Streamable, const N: usize> Stream<L, N> {
    /// A stream at the start of its signal. Making one cannot fail: each push checks the layer.
    pub const fn new(layer: L) -> Self {
        Self { layer, buffer: Vec::new(), next: 0 }
    }

    /// The layer that it runs.
    pub const fn layer(&self) -> &L {
        &self.layer
    }

    /// Forgets the signal, so that the next push starts a new one.
    pub fn reset(&mut self) {
        self.buffer.clear();
        self.next = 0;
    }

    /// How many elements a push of `input_len` elements would write now. That is at most a row for
    /// each `stride` input rows, rounded up, unless the padding holds whole windows.
    ///
    /// # Errors
    ///
    /// What [`push`](Self::push) refuses in the layer, in `N` and in the input's length.
    pub fn output_len(&self, input_len: usize) -> Result<usize, Error> {
        self.layer.block()?.output_len(&self.buffer, self.next, input_len)
    }

    /// Takes the next rows of the signal, any number of them. It writes every output that they
    /// complete to the start of `output`, and returns that part.
    ///
    /// # Errors
    ///
    /// A layer that cannot be streamed ([`StreamFault`]), an `N` below the plan's `input_len()`, an
    /// input that ends within a row, an output shorter than [`output_len`](Self::output_len), or
    /// what the layer's `forward` refuses in the back end. A refused push changes nothing.
    pub fn push<'a>(
        &mut self,
        backend: &mut impl Backend<L::Element>,
        input: &[L::Element],
        output: &'a mut [L::Element],
    ) -> Result<&'a mut [L::Element], Error> {
        let (block, layer) = (self.layer.block()?, &self.layer);
        let (needed, got) = (block.output_len(&self.buffer, self.next, input.len())?, output.len());
        let output =
            output.get_mut(..needed).ok_or(Error::NoRoom { arg: Arg::Output, needed, got })?;
        block.feed(&mut self.buffer, &mut self.next, input, output, |strip, input, output| {
            layer.run(backend, strip, input, output)
        })?;
        Ok(output)
    }
}

impl<L: Streamable + fmt::Debug, const N: usize> fmt::Debug for Stream<L, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("layer", &self.layer).finish_non_exhaustive()
    }
}

/// A layer that a [`Stream`] can run: a [`Packed`](crate::Packed) convolution, a
/// [`MaxPoolPlan`](crate::MaxPoolPlan), an [`AvgPoolPlan`](crate::AvgPoolPlan), or a reference to
/// one. The trait is sealed.
pub trait Streamable: Layer {}

impl<L: Layer> Streamable for L {}

/// What a stream needs of a layer.
pub trait Layer {
    type Element: Element;

    fn block(&self) -> Result<Block<'_>, Error>;

    /// Runs with `strip` in place of the row axis. The slices have the strip's lengths.
    fn run(
        &self,
        backend: &mut impl Backend<Self::Element>,
        strip: &Axis,
        input: &[Self::Element],
        output: &mut [Self::Element],
    ) -> Result<(), Error>;
}

impl<L: Layer> Layer for &L {
    type Element = L::Element;

    fn block(&self) -> Result<Block<'_>, Error> {
        L::block(self)
    }

    fn run(
        &self,
        backend: &mut impl Backend<L::Element>,
        strip: &Axis,
        input: &[L::Element],
        output: &mut [L::Element],
    ) -> Result<(), Error> {
        L::run(self, backend, strip, input, output)
    }
}

/// The rows of a layer that can be streamed: the most that its kernels take in one call.
pub struct Block<'a> {
    axis: &'a Axis,
    /// The elements in a row of the input, and in one of the output.
    input_row: usize,
    output_row: usize,
}

impl<'a> Block<'a> {
    /// Takes the lengths of a row and of the whole tensor, each for the input and the output.
    pub(crate) fn new(axis: &'a Axis, rows: [usize; 2], lens: [usize; 2]) -> Result<Self, Error> {
        let [input_row, output_row] = rows;
        let fault = if axis.output == 0 || lens[0] == 0 || lens[1] == 0 {
            StreamFault::Empty
        } else if lens[0] != input_row * axis.input || lens[1] != output_row * axis.output {
            StreamFault::Scattered
        } else if axis.input < axis.reach() {
            StreamFault::Short
        } else if axis.stride > MOST {
            return Err(Error::Overflow { arg: Arg::Stride });
        } else {
            return Ok(Self { axis, input_row, output_row });
        };
        Err(Error::Stream { fault })
    }

    /// The elements that `input_len` more complete, if they and `buffer` suit this block.
    fn output_len<T>(
        &self,
        buffer: &VecView<T>,
        next: isize,
        input_len: usize,
    ) -> Result<usize, Error> {
        let (needed, got) = (self.axis.input * self.input_row, buffer.capacity());
        if got < needed {
            return Err(Error::NoRoom { arg: Arg::StreamBuffer, needed, got });
        }
        if self.rows_in(input_len) * self.input_row != input_len {
            return Err(Error::PartialRow { row: self.input_row, got: input_len });
        }
        let rows = self.rows_in(input_len).checked_add(self.rows_in(buffer.len()));
        rows.and_then(|rows| self.complete(rows, next)?.checked_mul(self.output_row))
            .ok_or(Error::Overflow { arg: Arg::Output })
    }

    /// Passes `input` through `buffer`, and has `run` fill `output`, which has just the right length.
    ///
    /// Only the first call of `run` can be refused, and up to there no needed row has changed.
    fn feed<T: Copy>(
        &self,
        buffer: &mut VecView<T>,
        next: &mut isize,
        mut input: &[T],
        mut output: &mut [T],
        mut run: impl FnMut(&Axis, &[T], &mut [T]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (axis, row) = (self.axis, self.input_row);
        while !(input.is_empty() && output.is_empty()) {
            self.make_room(buffer, next, input.len());
            let kept = buffer.len();
            // Rows that a stride steps over never enter the buffer.
            let skipped =
                if kept == 0 { clip(*next - axis.before, self.rows_in(input.len())) } else { 0 };
            input = input.get(skipped * row..).unwrap_or_default();
            let taken = input.split_off(..input.len().min(axis.input * row - kept));
            arch::append(buffer, taken.unwrap_or_default()).ok_or(Error::Internal)?;

            let first = *next - skipped as isize;
            let (strip, reads) = self.strip(buffer.len(), first).ok_or(Error::Internal)?;
            if strip.output > 0 {
                let to = output.split_off_mut(..strip.output * self.output_row);
                let (from, to) = buffer.get(reads).zip(to).ok_or(Error::Internal)?;
                run(&strip, from, to).inspect_err(|_| buffer.truncate(kept))?;
            }
            *next = first + (strip.output * axis.stride) as isize;
        }
        Ok(())
    }

    /// The windows from `next` on that a buffer of `len` elements completes, up to a block of them,
    /// and the elements that they read.
    // Out of line, so that its variables have left the stack when the layer runs.
    #[inline(never)]
    fn strip(&self, len: usize, next: isize) -> Option<(Axis, Range<usize>)> {
        let (axis, input) = (self.axis, self.rows_in(len));
        let output = self.complete(input, next)?.min(axis.output);
        let held = Axis { input, before: axis.before - next, output, ..*axis };
        let rows = held.reads(0..output);
        Some((held.strip(0..output), rows.start * self.input_row..rows.end * self.input_row))
    }

    /// Drops the rows before the next window, if that moves none or `incoming` elements need it.
    fn make_room<T: Copy>(&self, buffer: &mut VecView<T>, next: &mut isize, incoming: usize) {
        let spent = clip(*next - self.axis.before, self.rows_in(buffer.len()));
        let kept = buffer.len() - spent * self.input_row;
        let free = self.axis.input * self.input_row - buffer.len();
        if spent > 0 && (kept == 0 || incoming > free) {
            move_to_front(buffer, spent * self.input_row);
            buffer.truncate(kept);
            *next -= spent as isize;
        }
    }

    /// How many windows from `next` on end within `rows` rows, unless that overflows.
    fn complete(&self, rows: usize, next: isize) -> Option<usize> {
        let end = next - self.axis.before + self.axis.reach() as isize;
        if end > 0 && rows < end as usize {
            return Some(0);
        }
        (rows.checked_add_signed(-end)? / nonzero(self.axis.stride)).checked_add(1)
    }

    fn rows_in(&self, len: usize) -> usize {
        len / nonzero(self.input_row)
    }
}

/// Moves all that follows the first `spent` elements to the front. Unlike `copy_within`, it cannot panic.
fn move_to_front<T: Copy>(values: &mut [T], spent: usize) {
    match values.split_at_mut_checked(spent) {
        Some((front, rest)) if rest.len() <= spent => arch::pool::copy(front, rest),
        _ => {
            let cells = Cell::from_mut(values).as_slice_of_cells();
            let rest = cells.get(spent..).unwrap_or_default();
            cells.iter().zip(rest).for_each(|(to, from)| to.set(from.get()));
        }
    }
}
