//! The arithmetic of a window that slides along one axis. All of it is `const`.
//!
//! Describe the axis with a [`Window`], then [`place`](Window::place) it to get its padding and
//! output size as an [`Axis`]:
//!
//! ```
//! use stridewise::window::{Padding, Window};
//!
//! let axis = Window::new(224, 7).stride(2).place(Padding::Same)?;
//! assert_eq!((axis.output(), axis.padding()), (112, [2, 3]));
//! assert_eq!(axis.covers(0)?, 0..5);
//!
//! // The input gradient, as a convolution of the output gradient with the reversed filter.
//! let back = axis.grad_input();
//! assert_eq!((back.span(), back.padding(), back.output()), (223, [4, 3], 224));
//! # Ok::<(), stridewise::Error>(())
//! ```

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::error::{Arg, Error, Sizes};

/// How far windows may stick out of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Padding<'a> {
    /// Not at all.
    Valid,
    /// Far enough for `ceil(span / stride)` outputs. An odd element of padding goes after.
    Same,
    /// As [`Same`](Self::Same), but an odd element goes before.
    SameLower,
    /// By `reach − 1` before the input, so that window `i` ends on input `i·stride`.
    Causal,
    /// By `[before, after]` on each axis. In a convolution, a negative amount crops the input.
    Explicit(&'a [[isize; 2]]),
}

impl Padding<'_> {
    /// Refuses explicit padding that does not have an entry for each of `axes` axes.
    pub(crate) const fn check_count(self, axes: usize) -> Result<(), Error> {
        match self {
            Self::Explicit(pairs) => Error::check_count(Arg::Padding, axes, pairs.len()),
            _ => Ok(()),
        }
    }

    /// The fixed amounts on `axis`, or `None` where they follow from the sizes.
    const fn fixed(self, axis: usize, reach: usize) -> Option<[isize; 2]> {
        match self {
            Self::Same | Self::SameLower => None,
            Self::Causal => Some([reach as isize - 1, 0]),
            Self::Explicit(pairs) if axis < pairs.len() => Some(pairs[axis]),
            _ => Some([0, 0]),
        }
    }
}

/// A per-axis option of a builder. Left unset, it is 1 on every axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PerAxis<'a>(pub Option<&'a [usize]>);

impl PerAxis<'_> {
    pub(crate) const fn check_count(self, arg: Arg, axes: usize) -> Result<(), Error> {
        match self.0 {
            Some(values) => Error::check_count(arg, axes, values.len()),
            None => Ok(()),
        }
    }

    pub(crate) const fn on(self, axis: usize) -> usize {
        match self.0 {
            Some(values) if axis < values.len() => values[axis],
            _ => 1,
        }
    }
}

/// The limit on a span, a reach, an amount of padding and the padded size.
///
/// It leaves room in an `isize` for the sums that gradients and drivers make of them.
pub(crate) const MOST: usize = isize::MAX as usize / 4;

/// A window over one axis, before its padding is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Window {
    axis: Axis,
    ceil: bool,
}

impl Window {
    /// A window of `size` taps over `input` elements, with a stride and dilations of 1.
    pub const fn new(input: usize, size: usize) -> Self {
        Self { axis: Axis { input, window: size, ..Axis::identity(0) }, ceil: false }
    }

    /// Sets the distance between the starts of neighbouring windows.
    pub const fn stride(mut self, stride: usize) -> Self {
        self.axis.stride = stride;
        self
    }

    /// Sets the distance between neighbouring taps.
    pub const fn dilation(mut self, dilation: usize) -> Self {
        self.axis.dilation = dilation;
        self
    }

    /// Sets the distance between neighbouring inputs; zeros fill the gaps.
    pub const fn input_dilation(mut self, input_dilation: usize) -> Self {
        self.axis.input_dilation = input_dilation;
        self
    }

    /// Keeps a last window that overhangs the padding, provided that it starts before the input
    /// ends. `Same` padding leaves no such window.
    pub const fn ceil(mut self, ceil: bool) -> Self {
        self.ceil = ceil;
        self
    }

    /// Works out the padding and the output size. Explicit padding has one entry.
    ///
    /// # Errors
    ///
    /// A size, stride or dilation of 0, a negative output size, or a span, reach, padding or padded
    /// size above a quarter of `isize::MAX`.
    pub const fn place(self, padding: Padding<'_>) -> Result<Axis, Error> {
        attempt!(padding.check_count(1));
        self.place_on(0, padding)
    }

    /// As [`place`](Self::place), for the axis numbered `index` of an operation.
    pub(crate) const fn place_on(self, index: usize, padding: Padding<'_>) -> Result<Axis, Error> {
        let mut axis = attempt!(self.checked(index));
        let (span, reach, stride) = (axis.span(), axis.reach(), nonzero(axis.stride));
        let Some([before, after]) = padding.fixed(index, reach) else {
            axis.output = span.div_ceil(stride);
            // Beyond the limit, a stride leaves one window or none: the total is the same.
            let last = (axis.output as isize - 1) * min(stride, MOST) as isize;
            let total = last + reach as isize - span as isize;
            let total = if total > 0 { total } else { 0 };
            axis.before = (total + matches!(padding, Padding::SameLower) as isize) / 2;
            axis.after = total - axis.before;
            return Ok(axis);
        };
        attempt!(check_padding(before, after));
        let padded = span as isize + before + after;
        if padded > MOST as isize {
            return Err(Error::Overflow { arg: Arg::Padding });
        }
        (axis.before, axis.after) = (before, after);

        let slack = padded - reach as isize;
        let distance = slack.unsigned_abs();
        if slack < 0 && distance / 2 >= stride {
            return Err(Error::NegativeOutput {
                axis: index as u32,
                input: axis.input,
                reach,
                stride,
            });
        }
        axis.output = if slack < 0 { 0 } else { distance / stride + 1 };
        if self.ceil {
            let overhangs =
                if slack < 0 { distance < stride } else { !distance.is_multiple_of(stride) };
            axis.output += overhangs as usize;
            let end = span as isize + before;
            let last = axis.output.saturating_sub(1).saturating_mul(stride);
            if axis.output > 0 && (end <= 0 || last >= end as usize) {
                axis.output -= 1;
            }
        }
        Ok(axis)
    }

    /// The axis that this window's input gradient undoes: the one with this window's `input` as its
    /// output size. Its own input size is `size` if given, and else the least that the padding
    /// suggests, plus `extra`.
    pub(crate) const fn place_backward(
        self,
        index: usize,
        padding: Padding<'_>,
        size: Option<usize>,
        extra: usize,
    ) -> Result<Axis, Error> {
        let Axis { input: outputs, stride, .. } = self.axis;
        let mut forward = self;
        forward.axis.input = 0;
        let reach = attempt!(forward.checked(index)).reach();
        let overflow = Error::Overflow { arg: Arg::Output };
        let Some(expanded) = spread(outputs, stride) else { return Err(overflow) };

        let mut axis = match (size, padding.fixed(index, reach)) {
            (None, Some([before, after])) => {
                attempt!(check_padding(before, after));
                let full = if outputs == 0 { reach - 1 } else { expanded + reach - 1 };
                if extra > MOST {
                    return Err(overflow);
                }
                let least = full as isize - before - after;
                if least.saturating_add(extra as isize) < 0 {
                    let (size, padding) = (full + extra, (before + after) as usize);
                    return Err(Error::Cropped { axis: index as u32, size, padding });
                }
                let input = least.saturating_add(extra as isize) as usize;
                Axis { input, before, after, output: outputs, ..forward.axis }
            }
            _ => {
                forward.axis.input = match size {
                    Some(size) => size,
                    None => outputs.saturating_mul(stride),
                };
                let mut axis = attempt!(forward.place_on(index, padding));
                if axis.output != outputs {
                    let output = axis.input;
                    return Err(Error::TransposedSize {
                        axis: index as u32,
                        input: outputs,
                        output,
                    });
                }
                axis.input = axis.input.saturating_add(extra);
                axis
            }
        };
        if axis.input > MOST {
            return Err(overflow);
        }
        axis.after = axis.needed_after();
        Ok(axis)
    }

    const fn checked(self, index: usize) -> Result<Axis, Error> {
        let (axis, index) = (self.axis, index as u32);
        attempt!(Error::check_nonzero(Arg::Window, index, axis.window));
        attempt!(Error::check_nonzero(Arg::Stride, index, axis.stride));
        attempt!(Error::check_nonzero(Arg::Dilation, index, axis.dilation));
        attempt!(Error::check_nonzero(Arg::InputDilation, index, axis.input_dilation));
        if spread(axis.input, axis.input_dilation).is_none() {
            return Err(Error::Overflow { arg: Arg::Input });
        }
        if spread(axis.window, axis.dilation).is_none() {
            return Err(Error::Overflow { arg: Arg::Window });
        }
        Ok(axis)
    }
}

/// A window placed on an axis: its sizes, its padding and the number of outputs.
///
/// Tap `t` of window `i` lies at `i·stride + t·dilation − before`, where input `j` lies at
/// `j·input_dilation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Axis {
    pub(crate) input: usize,
    pub(crate) window: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    pub(crate) input_dilation: usize,
    pub(crate) before: isize,
    pub(crate) after: isize,
    pub(crate) output: usize,
}

impl Axis {
    /// An axis whose every element is its own window.
    pub(crate) const fn identity(size: usize) -> Self {
        let (input, output) = (size, size);
        Self {
            input,
            window: 1,
            stride: 1,
            dilation: 1,
            input_dilation: 1,
            before: 0,
            after: 0,
            output,
        }
    }

    /// The number of inputs.
    pub const fn input(&self) -> usize {
        self.input
    }

    /// The number of taps in a window.
    pub const fn window(&self) -> usize {
        self.window
    }

    /// The number of windows.
    pub const fn output(&self) -> usize {
        self.output
    }

    /// The distance between the starts of neighbouring windows.
    pub const fn stride(&self) -> usize {
        self.stride
    }

    /// The distance between neighbouring taps.
    pub const fn dilation(&self) -> usize {
        self.dilation
    }

    /// The distance between neighbouring inputs.
    pub const fn input_dilation(&self) -> usize {
        self.input_dilation
    }

    /// The padding `[before, after]` the input. It leaves out the overhang of ceil mode.
    pub const fn padding(&self) -> [isize; 2] {
        [self.before, self.after]
    }

    /// The distance from a window's first tap to its last, both included.
    pub const fn reach(&self) -> usize {
        extent(self.window, self.dilation)
    }

    /// The distance from the first input to the last, both included.
    pub const fn span(&self) -> usize {
        extent(self.input, self.input_dilation)
    }

    /// The part of `0..span` from the first tap of window `index` to its last.
    ///
    /// # Errors
    ///
    /// The window starts past the span.
    pub const fn covers(&self, index: usize) -> Result<Range<usize>, Error> {
        let span = self.span();
        let start = index.saturating_mul(self.stride) as i128 - self.before as i128;
        if start > span as i128 {
            return Err(Error::WindowPastInput { axis: 0, window: index, span });
        }
        let start = start as isize;
        Ok(clip(start, span)..clip(start.saturating_add_unsigned(self.reach()), span))
    }

    /// The inputs from the first tap of `windows` to the last. Windows that the axis does not have
    /// are left out.
    pub const fn reads(&self, windows: Range<usize>) -> Range<usize> {
        let Range { start, end } = self.existing(windows);
        if start == end {
            return 0..0;
        }
        let last = self.start_of(end - 1).saturating_add_unsigned(self.reach());
        self.inputs_before(self.start_of(start))..self.inputs_before(last)
    }

    /// The axis that has only `windows`, and only the inputs that they [read](Self::reads).
    pub(crate) const fn strip(&self, windows: Range<usize>) -> Self {
        let Range { start, end } = self.existing(windows);
        let inputs = self.reads(start..end);
        let (input, output) = (inputs.end - inputs.start, end - start);
        let mut strip = Self { input, before: 0, after: 0, output, ..*self };
        if input > 0 {
            strip.before = (inputs.start * self.input_dilation) as isize - self.start_of(start);
            // What the last window needs beyond the padding is the overhang of ceil mode.
            let needed = strip.needed_after();
            strip.after = if needed < self.after { needed } else { self.after };
        }
        strip
    }

    /// Refuses a range that runs backwards or past the outputs.
    pub(crate) const fn check_rows(
        &self,
        &Range { start, end }: &Range<usize>,
    ) -> Result<(), Error> {
        let rows = self.output;
        if start <= end && end <= rows { Ok(()) } else { Err(Error::Rows { start, end, rows }) }
    }

    /// Those of `windows` that the axis has.
    pub(crate) const fn existing(&self, windows: Range<usize>) -> Range<usize> {
        let end = min(windows.end, self.output);
        min(windows.start, end)..end
    }

    /// Where the first tap of an existing window lies.
    const fn start_of(&self, window: usize) -> isize {
        (window * self.stride) as isize - self.before
    }

    const fn inputs_before(&self, position: isize) -> usize {
        let distance = clip(position, self.span());
        if self.input_dilation > 1 { distance.div_ceil(self.input_dilation) } else { distance }
    }

    /// The axis of the convolution that takes the output gradient to the input gradient, given
    /// the reversed filter. Its [`span`](Self::span) is the output's expanded size.
    pub const fn grad_input(&self) -> Self {
        let mut back = Self {
            input: self.output,
            output: self.input,
            stride: self.input_dilation,
            input_dilation: self.stride,
            before: self.reach() as isize - 1 - self.before,
            ..*self
        };
        back.after = back.needed_after();
        back
    }

    /// The axis of the convolution that takes the input to the filter gradient, given the output
    /// gradient as its filter.
    pub const fn grad_filter(&self) -> Self {
        let (window, output) = (self.output, self.window);
        let mut back =
            Self { window, output, stride: self.dilation, dilation: self.stride, ..*self };
        back.after = back.needed_after();
        back
    }

    /// Refuses an output gradient whose `size` on this axis is not the output's.
    ///
    /// # Errors
    ///
    /// [`Error::GradOutputSize`], which gives the numbers that the output size came from.
    pub const fn check_grad_output(&self, size: usize) -> Result<(), Error> {
        self.check_grad_output_on(0, size)
    }

    pub(crate) const fn check_grad_output_on(
        &self,
        index: usize,
        size: usize,
    ) -> Result<(), Error> {
        if size == self.output {
            return Ok(());
        }
        let sizes = [self.output, size, self.input, self.window, self.stride, self.dilation];
        Err(Error::GradOutputSize { axis: index as u32, sizes: Sizes::new(&sizes) })
    }

    /// The padding after the input at which the last window ends.
    const fn needed_after(&self) -> isize {
        let end = extent(self.output, self.stride) as isize + self.reach() as isize - 1;
        end.wrapping_sub(self.span() as isize).wrapping_sub(self.before)
    }
}

const fn check_padding(before: isize, after: isize) -> Result<(), Error> {
    if before.unsigned_abs() > MOST || after.unsigned_abs() > MOST {
        return Err(Error::Overflow { arg: Arg::Padding });
    }
    Ok(())
}

/// The distance that `count` points cover at `step` apart, if it is within the limit.
const fn spread(count: usize, step: usize) -> Option<usize> {
    match count.saturating_sub(1).checked_mul(step) {
        Some(distance) if distance < MOST => Some(extent(count, step)),
        _ => None,
    }
}

/// The distance that `count` points cover at `step` apart.
pub(crate) const fn extent(count: usize, step: usize) -> usize {
    if count == 0 { 0 } else { (count - 1) * step + 1 }
}

/// `position`, moved into `0..=end`.
pub(crate) const fn clip(position: isize, end: usize) -> usize {
    if position < 0 { 0 } else { min(position as usize, end) }
}

pub(crate) const fn min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

pub(crate) const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// A divisor that is known not to be 0, in a form that lets the compiler drop its check.
pub(crate) const fn nonzero(divisor: usize) -> usize {
    max(divisor, 1)
}
