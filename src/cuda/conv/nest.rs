//! A convolution as strided loops over groups, rows, columns and taps.
//!
//! The outputs of an axis with a dilated input fall into *phases*, each of which is a plain
//! convolution with some of the taps. So no kernel multiplies by the gaps.

use core::fmt;
use std::vec::Vec;
use std::{format, vec};

use crate::conv::ConvGeometry;
use crate::cuda::program::{Indices, Program};
use crate::cuda::{or_filler, widest};
use crate::window::Axis;

/// The input, the filter and the output, as indices into a list of steps.
pub const X: usize = 0;
pub const W: usize = 1;
pub const Y: usize = 2;

/// A loop, as `base.cu` describes it. Its numbers wrap where they are never multiplied by more than 0.
#[derive(Clone, Copy)]
pub struct Dim {
    pub size: usize,
    pub unit: usize,
    pub steps: [isize; 3],
    pub moves: usize,
    pub axis: Option<usize>,
}

impl Dim {
    pub const ONCE: Self = Self::plain(1, [0; 3]);

    const fn plain(size: usize, [x, w, y]: [usize; 3]) -> Self {
        Self { size, unit: 1, steps: [x as isize, w as isize, y as isize], moves: 0, axis: None }
    }

    /// This loop, `unit` elements at a time.
    pub fn by(self, unit: usize) -> Self {
        Self { size: self.size.div_ceil(unit), unit, ..self }
    }

    /// How far its last element is along its axis.
    fn reach(&self) -> i128 {
        (self.size * self.unit - 1) as i128 * self.moves as i128
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, w, y] = self.steps.map(|step| step as usize);
        let axis = self.axis.map_or(-1, |axis| axis as isize);
        write!(f, "{}, {axis}", Indices([self.size, self.unit, x, w, y, self.moves]))
    }
}

/// The number of turns of nested loops.
pub fn count(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.size).product()
}

/// The loops that turn, with the smallest steps through the input first.
fn ordered(mut dims: Vec<Dim>) -> Vec<Dim> {
    dims.retain(|dim| dim.size > 1);
    dims.sort_by_key(|dim| dim.steps[X].unsigned_abs());
    or_filler(dims, Dim::ONCE)
}

#[derive(Clone, Copy)]
struct Phase {
    offsets: [isize; 3],
    /// The input that the first output reads at the first tap.
    at: isize,
    taps: usize,
    outputs: usize,
}

/// A spatial axis.
#[derive(Clone)]
pub struct Window {
    input: usize,
    pub step: isize,
    phases: Vec<Phase>,
}

impl Window {
    /// Stands in where there is no spatial axis.
    fn point() -> Self {
        Self {
            input: 1,
            step: 0,
            phases: vec![Phase { offsets: [0; 3], at: 0, taps: 1, outputs: 1 }],
        }
    }

    /// The axis with its loops over the outputs and over the taps of one phase. `flips` says which
    /// of the tensors are taken backwards.
    fn new(number: usize, axis: &Axis, steps: [usize; 3], flips: [bool; 3]) -> (Self, Dim, Dim) {
        let &Axis { input, window, stride, dilation, input_dilation: gap, before, output, .. } =
            axis;
        let (period, tap_period) = (gap / gcd(stride, gap), gap / gcd(dilation, gap));
        let signed = |of: usize, count: usize| {
            (steps[of] as isize).wrapping_mul(count as isize).wrapping_mul(if flips[of] {
                -1
            } else {
                1
            })
        };
        let place = |of: usize, index: usize, size: usize| {
            (steps[of] * if flips[of] { size - 1 - index } else { index }) as isize
        };
        let phase = |first: usize| {
            let position = |tap: usize| (first * stride + tap * dilation) as isize - before;
            let outputs = (output - first).div_ceil(period);
            let real = |&tap: &usize| position(tap).unsigned_abs().is_multiple_of(gap);
            let Some(tap) = (0..window.min(tap_period)).find(real) else {
                return Phase { offsets: [0, 0, place(Y, first, output)], at: 0, taps: 0, outputs };
            };
            let at = (position(tap) as i128 / gap as i128) as isize;
            let offsets = [signed(X, at as usize), place(W, tap, window), place(Y, first, output)];
            Phase { offsets, at, taps: (window - tap).div_ceil(tap_period), outputs }
        };
        let phases: Vec<_> = (0..period.min(output)).map(phase).collect();

        let dim = |size, moves, w, y| Dim {
            size,
            unit: 1,
            steps: [signed(X, moves), w, y],
            moves,
            axis: Some(number),
        };
        let taps = phases.iter().map(|phase| phase.taps).max().unwrap_or(0);
        let rows = dim(output.div_ceil(period), stride / gcd(stride, gap), 0, signed(Y, period));
        let taps = dim(taps, dilation / gcd(dilation, gap), signed(W, tap_period), 0);
        (Self { input, step: steps[X] as isize, phases }, rows, taps)
    }

    fn is_even(&self) -> bool {
        self.phases.windows(2).all(|pair| pair[0].taps == pair[1].taps)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The loops of a convolution that has an output. Each list has its innermost first.
#[derive(Clone)]
pub struct Nest {
    pub groups: Dim,
    /// The batch and the outputs of a phase.
    pub rows: Vec<Dim>,
    /// The output features of a group.
    pub columns: Dim,
    pub taps: Vec<Dim>,
    pub windows: Vec<Window>,
    /// The turns of the taps that are not spatial, or 0 where every sum is empty.
    pub features: usize,
    /// How many channels the output has, and how far apart they are.
    pub channels: [usize; 2],
    pub lens: [usize; 3],
}

impl Nest {
    pub fn new<const R: usize>(conv: &ConvGeometry<R>) -> Self {
        let tensors = [&conv.input, &conv.filter, &conv.output];
        let [x, w, y] = tensors.map(|tensor| tensor.steps());
        let (features, lens) = (conv.axes[R - 1].window, tensors.map(|tensor| tensor.len()));
        let mut rows = vec![Dim::plain(conv.axes[0].output, [x[0], 0, y[0]])];
        let mut taps = vec![Dim::plain(features, [x[R - 1], w[R - 1], 0])];
        let mut windows = vec![];
        for role in 1..R - 1 {
            let flips = [false, conv.reversed[role], conv.mirrored[role]];
            // With nothing to read, any window will do.
            let axis = if lens.contains(&0) {
                Axis::identity(conv.axes[role].output)
            } else {
                conv.axes[role]
            };
            let (window, row, tap) =
                Window::new(role - 1, &axis, [x[role], w[role], y[role]], flips);
            windows.push(window);
            rows.push(row);
            taps.push(tap);
        }
        let is_empty = lens.contains(&0) || count(&taps) == 0;
        Self {
            groups: Dim::plain(conv.groups, tensors.map(|tensor| tensor.group_step(conv.groups))),
            rows: ordered(rows),
            columns: Dim::plain(conv.features(), [0, w[0], y[R - 1]]),
            taps: ordered(if is_empty { vec![] } else { taps }),
            windows: or_filler(windows, Window::point()),
            features: if is_empty { 0 } else { features },
            channels: [conv.bias_shape()[0], y[R - 1]],
            lens,
        }
    }

    /// The sum of each of the `channels` of a tensor with `len` elements, which lie `step` apart.
    pub fn channel_sums(len: usize, channels: usize, step: usize) -> Self {
        let outer = len.checked_div(channels * step).unwrap_or(0);
        let taps = vec![Dim::plain(step, [1, 0, 0]), Dim::plain(outer, [channels * step, 0, 0])];
        Self {
            groups: Dim::plain(channels, [step, 0, 1]),
            rows: vec![Dim::ONCE],
            columns: Dim::ONCE,
            taps: ordered(if len == 0 { vec![] } else { taps }),
            windows: vec![Window::point()],
            features: outer * step,
            channels: [channels, 1],
            lens: [len, 0, channels],
        }
    }

    /// The loops over each output channel's weights, with one output a channel.
    pub fn of_weights<const R: usize>(conv: &ConvGeometry<R>) -> Self {
        let (steps, [channels]) = (conv.filter.steps(), conv.bias_shape());
        let taps = (1..R).map(|role| Dim::plain(conv.axes[role].window, [0, steps[role], 0]));
        let len = conv.filter.len();
        Self {
            groups: Dim::plain(conv.groups, [0, conv.filter.group_step(conv.groups), 0]),
            columns: Dim::plain(conv.features(), [0, steps[0], 0]),
            taps: ordered(taps.collect()),
            features: len / channels,
            lens: [0, len, channels],
            ..Self::channel_sums(0, channels, 1)
        }
    }

    pub fn phases(&self) -> usize {
        self.windows.iter().map(|window| window.phases.len()).product()
    }

    /// The taps of an average phase.
    pub fn mean_depth(&self) -> f64 {
        let mean = |Window { phases, .. }: &Window| {
            phases.iter().map(|phase| phase.taps).sum::<usize>() as f64 / phases.len() as f64
        };
        self.windows.iter().map(mean).product::<f64>() * self.features as f64
    }

    /// The least and the greatest position that the loops reach on an axis.
    fn extremes(&self, axis: usize) -> [i128; 2] {
        let dims = self.rows.iter().chain(&self.taps).filter(|dim| dim.axis == Some(axis));
        let starts = || self.windows[axis].phases.iter().map(|phase| phase.at as i128);
        [
            starts().min().unwrap_or(0),
            starts().max().unwrap_or(0) + dims.map(Dim::reach).sum::<i128>(),
        ]
    }

    /// Whether the loops leave the input on an axis.
    fn is_checked(&self, axis: usize) -> bool {
        let [first, last] = self.extremes(axis);
        first < 0 || last >= self.windows[axis].input as i128
    }

    pub fn checked_axes(&self) -> usize {
        (0..self.windows.len()).filter(|&axis| self.is_checked(axis)).count()
    }

    /// The magnitude of the largest offset or position, in the padding too.
    pub fn largest(&self) -> u128 {
        let farthest = |(axis, window): (usize, &Window)| {
            let [first, last] = self.extremes(axis);
            (first.unsigned_abs() + last.unsigned_abs()).saturating_mul(window.step.max(1) as u128)
        };
        let padded = self.windows.iter().enumerate().map(farthest).fold(0, u128::saturating_add);
        self.lens.into_iter().map(|len| len as u128).fold(padded, u128::max)
    }

    /// Whether the tensor `of` can take no notice of an axis but for its steps.
    fn is_plain(&self, axis: usize, of: usize) -> bool {
        let window = &self.windows[axis];
        if of == X { !self.is_checked(axis) && window.is_even() } else { window.phases.len() == 1 }
    }

    /// `dims` as the tensor `of` sees them, with each loop that carries on from the last joined to it.
    pub fn joined(&self, dims: &[Dim], of: usize) -> Vec<Dim> {
        let mut joined = Vec::<Dim>::new();
        for &dim in dims {
            let dim = Dim { axis: dim.axis.filter(|&axis| !self.is_plain(axis, of)), ..dim };
            match joined.last_mut() {
                Some(last)
                    if last.axis.or(dim.axis).is_none()
                        && last.steps[of].checked_mul(last.size as isize)
                            == Some(dim.steps[of]) =>
                {
                    last.size *= dim.size;
                }
                _ => joined.push(dim),
            }
        }
        joined
    }

    /// How many turns of `dims`, up to `most`, always make one aligned access to the tensor `of`.
    pub fn width(&self, dims: &[Dim], of: usize, most: usize) -> usize {
        let inner = self.joined(dims, of)[0];
        if inner.steps[of] != 1 || inner.axis.is_some() {
            return 1;
        }
        // Every other loop, and every phase, must keep the alignment.
        let lists = [&self.rows[..], &self.taps, &[self.groups], &[self.columns]];
        let all = lists.into_iter().flat_map(|dims| self.joined(dims, of));
        let mut steps: Vec<_> = all.filter(|dim| dim.size > 1).map(|dim| dim.steps[of]).collect();
        if let Some(own) = steps.iter().position(|&step| step == 1) {
            steps.swap_remove(own);
        }
        let phases = self.windows.iter().flat_map(|window| &window.phases);
        let offsets = steps.into_iter().chain(phases.map(|phase| phase.offsets[of]));
        offsets.fold(widest(inner.size, most), |width, offset| widest(offset as usize, width))
    }

    /// Writes the constants that `nest.cu` walks.
    pub fn declare(&self, program: &mut Program) {
        program.table("Dim", "GROUPS", [self.groups]);
        program.table("Dim", "COLUMNS", [self.columns]);
        let mut first = 0;
        let windows = self.windows.iter().enumerate().map(|(axis, window)| {
            let numbers = Indices([window.input, window.step as usize, first, window.phases.len()]);
            first += window.phases.len();
            format!("{numbers}, {}, {}", self.is_checked(axis), window.is_even())
        });
        program.table("Window", "WINDOWS", windows);
        let phases = self.windows.iter().flat_map(|window| &window.phases).map(|phase| {
            let [x, w, y] = phase.offsets.map(|offset| offset as usize);
            Indices([x, w, y, phase.at as usize, phase.taps, phase.outputs])
        });
        program.table("Phase", "PHASES", phases);
        program.indices(&[
            ("ROW_COUNT", count(&self.rows)),
            ("COLUMN_COUNT", self.columns.size),
            ("TAP_COUNT", if self.features == 0 { 0 } else { count(&self.taps) }),
            ("FEATURES", self.features),
            ("CHANNELS", self.channels[0]),
            ("CHANNEL_STEP", self.channels[1]),
            ("OUTPUT_LEN", self.lens[Y]),
        ]);
    }
}
