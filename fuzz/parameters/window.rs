//! The arithmetic of one axis, against its definition in integers that cannot overflow.

use stridewise::window::{Axis, Window};
use stridewise::{Error, Padding};

use super::trial::accepted;
use super::{Draw, Source};

/// The stated limit on a span, a reach, an amount of padding and the padded size.
const MOST: i128 = isize::MAX as i128 / 4;

fn extent(count: usize, step: usize) -> i128 {
    if count == 0 { 0 } else { (count as i128 - 1).saturating_mul(step as i128).saturating_add(1) }
}

/// The sizes of a placed axis follow from each other, and its last window lies within the padding.
pub fn assert_consistent(axis: &Axis) {
    let [before, after] = axis.padding().map(|amount| amount as i128);
    let (span, reach) = (axis.span() as i128, axis.reach() as i128);
    assert_eq!(span, extent(axis.input(), axis.input_dilation()));
    assert_eq!(reach, extent(axis.window(), axis.dilation()));
    let stride = axis.stride() as i128;
    if axis.output() > 0 {
        assert_eq!(axis.output() as i128, (span + before + after - reach + stride) / stride);
    }
}

pub fn check(draw: &mut Draw<impl Source>) -> Option<()> {
    let ([input, size], steps, pairs) = (draw.sizes(), draw.steps(), draw.pairs::<1>());
    let ([stride, dilation, gaps], padding) = (steps, draw.padding(&pairs));
    let window = Window::new(input, size).stride(stride).dilation(dilation).input_dilation(gaps);
    let placed = window.place(padding);

    let (span, reach, stride) = (extent(input, gaps), extent(size, dilation), stride as i128);
    if size == 0 || steps.contains(&0) || span.max(reach) > MOST {
        assert_eq!(accepted(placed), None);
        return None;
    }
    let same = (span + stride - 1) / stride;
    let total = ((same - 1) * stride + reach - span).max(0);
    let [before, after] = match padding {
        Padding::Valid => [0, 0],
        Padding::Same => [total / 2, total - total / 2],
        Padding::SameLower => [total - total / 2, total / 2],
        Padding::Causal => [reach - 1, 0],
        Padding::Explicit(_) => pairs[0].map(|amount| amount as i128),
    };
    let (is_same, padded) =
        (matches!(padding, Padding::Same | Padding::SameLower), span + before + after);
    let output = if is_same { same } else { (padded - reach + stride) / stride };
    if !is_same && before.abs().max(after.abs()).max(padded) > MOST {
        assert!(matches!(placed, Err(Error::Overflow { .. })));
        return None;
    }
    assert_eq!(placed.is_ok(), output >= 0);
    let axis = accepted(placed)?;
    assert_eq!(axis.output() as i128, output);
    assert_eq!(axis.padding().map(|amount| amount as i128), [before, after]);
    [axis, axis.grad_input(), axis.grad_filter()].iter().for_each(assert_consistent);

    let ceiled = window.ceil(true).place(padding).unwrap().output();
    assert!(ceiled.abs_diff(axis.output()) <= 1);

    let rows = draw.rows(axis.output());
    let start = |index: usize| (index as i128).saturating_mul(stride).saturating_sub(before);
    let clipped = |at: i128| at.clamp(0, span) as usize;
    let first = start(rows.start);
    let covered = (first <= span).then(|| clipped(first)..clipped(first + reach));
    assert_eq!(accepted(axis.covers(rows.start)), covered);

    let end = rows.end.min(axis.output());
    let read = if rows.start < end { [first, start(end - 1) + reach] } else { [0, 0] };
    let [first, end] = read.map(|at| clipped(at).div_ceil(gaps));
    assert_eq!(axis.reads(rows), first..end);
    Some(())
}
