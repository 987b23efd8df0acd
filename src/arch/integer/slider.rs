//! A depthwise window over a padded copy of a few channels.

use core::marker::PhantomData;

use super::sums::{Output, Rescale, Scale};
use super::{Grid, Integer, Line, convert, fill, native, subtracts};
use crate::arch::Stretch;

/// The inputs or the weights of [`Slider::LANES`] lanes at one place.
type Cell = [native::Staged; native::WIDTH];

/// The arguments of a kernel. Its pointers are to cells, and its steps count them.
pub(super) struct Slide<'a> {
    pub input: *const Cell,
    pub weights: *const Cell,
    /// As `[line][row][lane]`.
    pub sums: *mut i32,
    pub rows: Line,
    pub lines: Line,
    /// How many bytes each tap is past the first.
    pub taps: &'a [usize],
    /// If the taps are three runs of three cells, how many bytes each run is past the last.
    #[cfg_attr(not(any(dsp, helium)), expect(dead_code))]
    pub square: Option<usize>,
}

/// Staged inputs and weights, and the sums that they go into.
pub struct Slider<'a, T> {
    staged: &'a mut [Cell],
    weights: &'a mut [Cell],
    sums: &'a mut [i32],
    taps: &'a [usize],
    /// How many cells the farthest tap is past the first.
    reach: usize,
    square: Option<usize>,
    element: PhantomData<T>,
}

impl<'a, T: Integer> Slider<'a, T> {
    pub const LANES: usize = native::WIDTH;
    /// The words of the inputs or weights at one place.
    pub const CELL_WORDS: usize = size_of::<Cell>() / 4;

    /// A slider whose `taps` are at these places in `staged`.
    #[inline(always)]
    pub fn new(
        staged: &'a mut [i32],
        weights: &'a mut [i32],
        sums: &'a mut [i32],
        taps: &'a mut [usize],
    ) -> Option<Self> {
        let cells = |words: &'a mut [i32]| bytemuck::try_cast_slice_mut::<_, Cell>(words).ok();
        let (staged, weights) = (cells(staged)?, cells(weights)?.get_mut(..taps.len())?);
        let reach = *taps.iter().max().filter(|&&reach| reach < staged.len())?;
        let square = match *taps {
            [0, 1, 2, step, a, b, c, d, e] => {
                let runs =
                    a == step + 1 && b == step + 2 && c == 2 * step && d == c + 1 && e == c + 2;
                runs.then_some(step * size_of::<Cell>())
            }
            _ => None,
        };
        taps.iter_mut().for_each(|tap| *tap *= size_of::<Cell>());
        Some(Self { staged, weights, sums, taps, reach, square, element: PhantomData })
    }

    /// Stages the zero point everywhere.
    pub fn pad(&mut self, zero_point: i32) -> Option<()> {
        let value = if subtracts(size_of::<T>()) { 0 } else { zero_point };
        fill::<native::Staged>(bytemuck::try_cast_slice_mut(self.staged).ok()?, value);
        Some(())
    }

    /// Whether `frame` is within the buffers, and within an input and an output of these lengths.
    #[inline(never)]
    fn holds(&self, frame: &Frame, input: usize, output: usize) -> Option<bool> {
        let Frame { from, inputs, outputs: outputs @ [lines, rows], lanes } = frame;
        let last = |at: usize, stretches: &[Stretch], side| {
            stretches.iter().try_fold(at, |at, each| at.checked_add(each.length(side)?))
        };
        let reads = !frame.reads()
            || last(from[0].checked_add(lanes.length(0)?)?, inputs, 0)? < input
                && last(from[1], inputs, 1)? < self.staged.len()
                && (inputs[2].count == 1 || inputs[2].steps[1] > 0);
        let slides = last(self.reach, outputs, 0)? < self.staged.len()
            && lines.count.checked_mul(rows.count)? <= self.sums.len() / Self::LANES;
        Some(reads && slides && last(lanes.length(1)?, outputs, 1)? < output)
    }

    /// Writes the outputs of one box, for every lane. The weights have a row for each tap and a
    /// column for each lane.
    #[inline(never)]
    pub fn convolve(
        &mut self,
        frame: &Frame,
        (input, zero_point): (&[T], i32),
        (weights, scales): (&Grid<'_, i8>, &[i32]),
        (to, output): (&mut [T], Output),
    ) -> Option<()> {
        let (Frame { inputs, lanes, .. }, [mut lines, mut rows]) = (frame, frame.outputs);
        let words = Scale::words(size_of::<T>());
        let weighed = weights.rows.count == self.taps.len() && weights.columns.count == lanes.count;
        (weighed
            && lanes.count <= scales.len() / words
            && self.holds(frame, input.len(), to.len())?)
        .then_some(())?;

        let (staged, cells) = (self.staged.as_mut_ptr(), self.weights.as_mut_ptr());
        let slide = Slide {
            input: staged,
            weights: cells,
            sums: self.sums.as_mut_ptr(),
            rows: Line::new(rows.count, rows.steps[0]),
            lines: Line::new(lines.count, lines.steps[0]),
            taps: self.taps,
            square: self.square,
        };
        if lines.steps[1] == rows.count * rows.steps[1] {
            (lines.count, rows.count) = (1, lines.count * rows.count);
        }
        let width = lanes.count.min(Self::LANES);
        let mut rescale = Rescale {
            sums: slide.sums,
            panel_step: native::PANEL,
            scales: scales.as_ptr(),
            to: to.as_mut_ptr(),
            rows: Line::new(rows.count, rows.steps[1]),
            lanes: Line::new(width, lanes.steps[1]),
            output,
        };
        let offset = if subtracts(size_of::<T>()) { zero_point } else { 0 };
        let taps = [
            Stretch::ONCE,
            Stretch::ONCE,
            Stretch { count: weights.rows.count, steps: [weights.rows.step, 1] },
        ];
        let (input, first) =
            (input.as_ptr().wrapping_add(frame.from[0]), staged.wrapping_add(frame.from[1]));
        let (input_lanes, weight_lanes) =
            (Line::new(width, lanes.steps[0]), Line { count: width, ..weights.columns });

        for panel in 0..lanes.count.div_ceil(Self::LANES) {
            // The last lanes take some earlier ones along, as whole cells are quicker to copy.
            let lane = (panel * Self::LANES).min(lanes.count - width);
            // SAFETY: all the lanes have been checked, and these are some of them.
            unsafe {
                if frame.reads() {
                    widen(input.add(lane * lanes.steps[0]), input_lanes, offset, first, inputs);
                }
                widen(
                    weights.start.add(lane * weights.columns.step),
                    weight_lanes,
                    0,
                    cells,
                    &taps,
                );
                native::slide(&slide);
                (rescale.sums, rescale.scales) = (slide.sums, scales.as_ptr().add(lane * words));
                rescale.to = to.as_mut_ptr().add(lane * lanes.steps[1]);
                for _ in 0..lines.count {
                    rescale.run::<{ native::WIDTH }>(&[]);
                    rescale.sums = rescale.sums.add(rows.count * Self::LANES);
                    rescale.to = rescale.to.wrapping_add(lines.steps[1]);
                }
            }
        }
        Some(())
    }
}

/// A box of outputs, and the inputs that it reads. Its loops have the outermost first.
#[derive(bytemuck::Zeroable)]
pub struct Frame {
    /// In the input and among the cells, as is the next.
    pub from: [usize; 2],
    pub inputs: [Stretch; 3],
    /// Among the cells and in the output.
    pub outputs: [Stretch; 2],
    /// In the input and in the output.
    pub lanes: Stretch,
}

impl Frame {
    /// Whether it reads anything but padding. If not, its outermost loop is empty.
    #[inline(always)]
    fn reads(&self) -> bool {
        self.inputs[0].count > 0
    }
}

/// Copies the `lanes` of some places, less `offset`, to cells.
///
/// # Safety
///
/// There is a place, every one has the lanes and a cell, and a cell has room for the lanes.
#[inline(always)]
unsafe fn widen<U: Integer>(
    from: *const U,
    lanes: Line,
    offset: i32,
    to: *mut Cell,
    places: &[Stretch; 3],
) {
    let [planes, lines, rows] = places;
    // SAFETY: the promise is the same.
    unsafe {
        if lanes.count == native::WIDTH
            && lanes.step == 1
            && planes.count == 1
            && rows.steps[1] <= 1
        {
            native::widen(from, Line::new(rows.count, rows.steps[0]), lines, offset, to.cast());
        } else {
            widen_any(from, lanes, offset, to, places);
        }
    }
}

#[inline(never)]
unsafe fn widen_any<U: Integer>(
    from: *const U,
    lanes: Line,
    offset: i32,
    to: *mut Cell,
    places: &[Stretch; 3],
) {
    let [planes, lines, rows] = places;
    let (columns, step) = (Line::new(rows.count, rows.steps[0]), rows.steps[1].max(1));
    for plane in 0..planes.count {
        // SAFETY: the promise is that of `widen`.
        unsafe {
            let (from, to) =
                (from.add(plane * planes.steps[0]), to.add(plane * planes.steps[1]).cast());
            if lanes.count == native::WIDTH && lanes.step == 1 && step == 1 {
                native::widen(from, columns, lines, offset, to);
                continue;
            }
            for lane in 0..lanes.count {
                let (start, rows) =
                    (from.add(lane * lanes.step), Line::new(lines.count, lines.steps[0]));
                let steps = [lines.steps[1] * native::WIDTH, step * native::WIDTH];
                let grid = Grid { start, rows, columns, slice: PhantomData };
                convert(grid, offset, to.add(native::lane_place(lane)), steps);
            }
        }
    }
}
