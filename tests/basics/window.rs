//! The window arithmetic against its formulas, worked out here in integers that cannot overflow.

use std::ops::Range;

use proptest::array::{uniform2, uniform5};
use proptest::prelude::{Strategy, any};
use stridewise::error::{Arg, Sizes};
use stridewise::window::{Axis, Padding, Window};
use stridewise::{Cpu, Error, View, ViewMut, axpby};

use crate::tools::{any_size, for_all, scaled};

/// The documented limit on a span, a reach, an amount of padding and the padded size.
const LIMIT: i128 = isize::MAX as i128 / 4;

/// An axis in the terms of the formulas: input size, window size, stride, dilation, input dilation.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Model {
    n: i128,
    k: i128,
    s: i128,
    d: i128,
    h: i128,
    padding: [i128; 2],
    output: i128,
}

/// `(count - 1)·step + 1`, or 0 for no points. Where it saturates, it is far above [`LIMIT`].
fn extent(count: i128, step: i128) -> i128 {
    if count == 0 { 0 } else { (count - 1).saturating_mul(step).min(1 << 100) + 1 }
}

fn div_up(a: i128, b: i128) -> i128 {
    -(-a).div_euclid(b)
}

impl Model {
    fn of(axis: &Axis) -> Self {
        let sizes =
            [axis.input(), axis.window(), axis.stride(), axis.dilation(), axis.input_dilation()];
        let padding = axis.padding().map(|amount| amount as i128);
        let model = Self { padding, output: axis.output() as i128, ..Self::new(sizes) };
        assert_eq!((axis.span() as i128, axis.reach() as i128), (model.span(), model.reach()));
        model
    }

    fn new(sizes: [usize; 5]) -> Self {
        let [n, k, s, d, h] = sizes.map(|size| size as i128);
        Self { n, k, s, d, h, padding: [0, 0], output: 0 }
    }

    fn span(self) -> i128 {
        extent(self.n, self.h)
    }

    fn reach(self) -> i128 {
        extent(self.k, self.d)
    }

    fn placed(self, padding: Padding, ceil: bool) -> Self {
        let (span, reach, s) = (self.span(), self.reach(), self.s);
        let [before, after] = match padding {
            Padding::Valid => [0, 0],
            Padding::Causal => [reach - 1, 0],
            Padding::Explicit(pairs) => pairs[0].map(|amount| amount as i128),
            Padding::Same | Padding::SameLower => {
                let output = div_up(span, s);
                let total = ((output - 1) * s + reach - span).max(0);
                let (less, more) = (total / 2, total - total / 2);
                let padding = if padding == Padding::Same { [less, more] } else { [more, less] };
                return Self { padding, output, ..self };
            }
        };
        let room = span + before + after - reach + s;
        let mut output = if ceil { div_up(room, s) } else { room / s };
        if ceil && output > 0 && (output - 1) * s - before >= span {
            output -= 1;
        }
        Self { padding: [before, after], output, ..self }
    }

    fn within_limits(self, padding: Padding) -> bool {
        let [before, after] = self.padding;
        let explicit = [before.abs(), after.abs(), self.span() + before + after];
        self.span().max(self.reach()) <= LIMIT
            && (!matches!(padding, Padding::Explicit(_) | Padding::Causal)
                || explicit.iter().all(|&size| size <= LIMIT))
    }

    fn covers(self, index: usize) -> Option<Range<usize>> {
        let start = (index as i128).saturating_mul(self.s).saturating_sub(self.padding[0]);
        let cut = |position: i128| position.clamp(0, self.span()) as usize;
        (start <= self.span()).then(|| cut(start)..cut(start + self.reach()))
    }

    fn grad_input(self) -> Self {
        let before = self.reach() - 1 - self.padding[0];
        let after = self.span() + self.reach() - 1 - extent(self.output, self.s) - before;
        Self {
            n: self.output,
            s: self.h,
            h: self.s,
            padding: [before, after],
            output: self.n,
            ..self
        }
    }

    /// Window and output change places, and the padding ends with the last window.
    fn grad_filter(self) -> Self {
        let before = self.padding[0];
        let after = extent(self.output, self.s) + self.reach() - 1 - self.span() - before;
        Self {
            k: self.output,
            s: self.d,
            d: self.s,
            padding: [before, after],
            output: self.k,
            ..self
        }
    }
}

fn place([n, k, s, d, h]: [usize; 5], padding: Padding, ceil: bool) -> Result<Axis, Error> {
    Window::new(n, k).stride(s).dilation(d).input_dilation(h).ceil(ceil).place(padding)
}

/// Holds an axis and `depth` orders of gradients to the formulas. Returns whether it was accepted.
fn check(sizes: [usize; 5], padding: Padding, ceil: bool, depth: usize, windows: &[usize]) -> bool {
    let (case, model) = ((sizes, padding, ceil), Model::new(sizes).placed(padding, ceil));
    let axis = match place(sizes, padding, ceil) {
        Ok(axis) => axis,
        Err(error) => {
            match error {
                Error::Overflow { .. } => assert!(!model.within_limits(padding), "{case:?}"),
                Error::NegativeOutput { .. } => assert!(model.output < 0, "{case:?}"),
                _ => panic!("{case:?}: {error}"),
            }
            return false;
        }
    };
    compare(axis, model, depth, windows);
    true
}

fn compare(axis: Axis, model: Model, depth: usize, windows: &[usize]) {
    assert_eq!(Model::of(&axis), model);
    for &index in windows {
        assert_eq!(axis.covers(index).ok(), model.covers(index), "window {index} of {model:?}");
    }
    if depth > 0 {
        compare(axis.grad_input(), model.grad_input(), depth - 1, windows);
        compare(axis.grad_filter(), model.grad_filter(), depth - 1, windows);
    }
}

/// Every choice of one entry from each list.
fn product<T: Copy, const N: usize>(lists: [&[T]; N]) -> impl Iterator<Item = [T; N]> {
    (0..lists.iter().map(|list| list.len()).product()).map(move |mut number: usize| {
        lists.map(|list| {
            let entry = list[number % list.len()];
            number /= list.len();
            entry
        })
    })
}

fn small_sizes() -> impl Iterator<Item = [usize; 5]> {
    product([&[0, 1, 2, 3, 4, 5, 7], &[1, 2, 3, 4], &[1, 2, 3, 5], &[1, 2, 3], &[1, 2, 3]])
}

const NAMED: [Padding; 4] = [Padding::Valid, Padding::Same, Padding::SameLower, Padding::Causal];

#[test]
fn small_axes_follow_the_formulas() {
    let amounts = &[-4, -2, -1, 0, 1, 2, 3, 6][..];
    for sizes in small_sizes() {
        for ceil in [false, true] {
            for padding in NAMED {
                check(sizes, padding, ceil, 1, &[0, 1, 2, 3, 4, 5, 6, 7, 8]);
            }
            for pair in product([amounts; 2]) {
                check(sizes, Padding::Explicit(&[pair]), ceil, 1, &[0, 1, 2, 5]);
            }
        }
    }
}

#[test]
fn extreme_axes_follow_the_formulas_or_are_refused() {
    let size =
        || any_size().boxed().prop_union(any_size().boxed()).or((1..=LIMIT as usize).boxed());
    let amount = (size(), any::<bool>())
        .prop_map(|(size, crop)| (size as isize).wrapping_mul(if crop { -1 } else { 1 }));
    let options = (uniform5(size()), uniform2(amount), 0..12_usize, any::<bool>(), size());
    let mut accepted = 0;
    for_all(100_000, options, |&(mut sizes, pair, name, ceil, window), _| {
        sizes[1..].iter_mut().for_each(|size| *size = (*size).max(1));
        let pair = [pair];
        let padding = NAMED.get(name).copied().unwrap_or(Padding::Explicit(&pair));
        accepted += usize::from(check(sizes, padding, ceil, 3, &[0, 1, window, usize::MAX]));
    });
    assert!(accepted > scaled(5_000), "only {accepted} axes were accepted");
}

/// The triples `(input, tap, output)` that a convolution along `axis` multiplies, in order.
fn products(axis: &Axis, arrange: impl Fn([usize; 3]) -> [usize; 3]) -> Vec<[usize; 3]> {
    let Model { s, d, h, padding: [before, _], .. } = Model::of(axis);
    let [inputs, taps, outputs] =
        [axis.input(), axis.window(), axis.output()].map(|size| Vec::from_iter(0..size));
    let meet = |&[j, t, i]: &[usize; 3]| j as i128 * h == i as i128 * s + t as i128 * d - before;
    let mut triples: Vec<_> =
        product([&inputs, &taps, &outputs]).filter(meet).map(arrange).collect();
    triples.sort_unstable();
    triples
}

#[test]
fn each_gradient_is_a_convolution_of_the_same_products() {
    for (sizes, pair) in
        small_sizes().flat_map(|sizes| [[0, 0], [2, -1], [-1, 3]].map(|pair| (sizes, pair)))
    {
        let Ok(axis) = place(sizes, Padding::Explicit(&[pair]), false) else { continue };
        let (forward, last) = (products(&axis, |triple| triple), axis.window() - 1);
        assert_eq!(products(&axis.grad_input(), |[i, t, j]| [j, last - t, i]), forward, "{axis:?}");
        assert_eq!(products(&axis.grad_filter(), |[j, i, t]| [j, t, i]), forward, "{axis:?}");
        for back in [axis.grad_input(), axis.grad_filter()] {
            let placed = Model::of(&back).placed(Padding::Explicit(&[back.padding()]), false);
            assert_eq!(placed.output, back.output() as i128, "{axis:?}");
        }
    }
}

#[test]
fn windows_cover_the_documented_ranges() {
    let covers = |index, input, size, stride, before| {
        let axis = Window::new(input, size).stride(stride).place(Padding::Explicit(&[[before, 0]]));
        axis.unwrap().covers(index).map(|range| (range.start, range.len()))
    };
    assert_eq!(covers(0, 3, 1, 2, 0), Ok((0, 1)));
    assert_eq!(covers(1, 3, 1, 2, 0), Ok((2, 1)));
    assert_eq!(covers(0, 3, 2, 3, 0), Ok((0, 2)));
    assert_eq!(covers(0, 3, 2, 3, 1), Ok((0, 1)));
    assert_eq!(covers(1, 3, 2, 3, 1), Ok((2, 1)));
    assert_eq!(
        covers(2, 3, 1, 2, 0).unwrap_err().to_string(),
        "window 2 on axis 0 starts past the input's span of 3"
    );
}

#[test]
fn all_of_it_is_const() {
    const AXIS: Axis = match Window::new(10, 3).stride(2).dilation(2).place(Padding::SameLower) {
        Ok(axis) => axis,
        Err(_) => panic!(),
    };
    const PADDING: [[isize; 2]; 3] =
        [AXIS.padding(), AXIS.grad_input().padding(), AXIS.grad_filter().padding()];
    const COVERS: Result<Range<usize>, Error> = AXIS.covers(AXIS.output() - 1);
    const CHECKED: Result<(), Error> = AXIS.check_grad_output(5);
    assert_eq!((PADDING, COVERS, CHECKED), ([[2, 1], [2, 3], [2, 1]], Ok(6..10), Ok(())));
}

#[test]
fn each_refusal_has_its_message() {
    let (valid, most) = (Padding::Valid, LIMIT as isize);
    let too_large = |what| format!("the size of the {what} is too large for this target");
    for (sizes, padding, message) in [
        ([4, 0, 1, 1, 1], valid, "window must not be 0 on axis 0"),
        ([4, 1, 0, 1, 1], valid, "stride must not be 0 on axis 0"),
        ([4, 1, 1, 0, 1], valid, "dilation must not be 0 on axis 0"),
        ([4, 1, 1, 1, 0], valid, "input_dilation must not be 0 on axis 0"),
        (
            [3, 4, 2, 2, 1],
            valid,
            "the output size is negative on axis 0 (input size 3, window reach 7, stride 2)",
        ),
        (
            [4, 1, 1, 1, 1],
            Padding::Explicit(&[]),
            "expected the number of padding entries to be 1, but got 0",
        ),
        ([usize::MAX, 1, 1, 1, 1], valid, &too_large("input")),
        ([4, 2, 1, usize::MAX, 1], valid, &too_large("window")),
        ([4, 1, 1, 1, 1], Padding::Explicit(&[[isize::MIN, 0]]), &too_large("padding")),
        ([4, 1, 1, 1, 1], Padding::Explicit(&[[most, most]]), &too_large("padding")),
    ] {
        assert_eq!(place(sizes, padding, false).unwrap_err().to_string(), message);
    }
}

#[test]
fn an_output_gradient_of_another_size_is_refused() {
    let axis = Window::new(20, 3).stride(2).dilation(4).place(Padding::Valid).unwrap();
    assert_eq!(
        axis.check_grad_output(7).unwrap_err().to_string(),
        "expected grad_output size to be 6 on axis 0, but got 7 \
         (input size 20, filter size 3, stride 2, dilation 4)"
    );
}

fn shape_message(expected: &[usize], got: &[usize]) -> String {
    let (expected, got) = (Sizes::new(expected), Sizes::new(got));
    Error::Shape { arg: Arg::GradGradOutput, expected, got }.to_string()
}

#[test]
fn a_shape_is_printed_whole_while_it_fits() {
    let fourteen = format!("[{}]", ["127"; 14].join(","));
    assert_eq!(
        shape_message(&[127; 14], &[127; 14]),
        format!("expected grad_grad_output shape to be {fourteen}, but got {fourteen}")
    );
    assert_eq!(
        shape_message(&[], &[128, 128, 1, 128, 128, 1, 128, 128]),
        "expected grad_grad_output shape to be [], but got [128,128,1,128,128,1,128,128]"
    );
    assert_eq!(
        shape_message(&[0], &[usize::MAX, 0]),
        format!("expected grad_grad_output shape to be [0], but got [{},0]", usize::MAX)
    );
}

#[test]
fn a_longer_shape_ends_in_dots_and_never_in_part_of_a_size() {
    let cut = format!("[{},..]", ["127"; 14].join(","));
    assert_eq!(
        shape_message(&[127; 15], &[127; 300]),
        format!("expected grad_grad_output shape to be {cut}, but got {cut}")
    );
    assert_eq!(
        shape_message(&[1], &[1 << 28; 3]),
        "expected grad_grad_output shape to be [1], but got [268435456,268435456,..]"
    );
}

#[test]
fn shapes_that_differ_only_past_the_dots_are_refused() {
    let mut other = [1; 16];
    other[15] = 2;
    let (x, y) = (View::new(&[1.0], [1; 16]), &mut [0.0; 2]);
    let error = axpby(&mut Cpu::new(&mut []), 1.0, x, 1.0, ViewMut::new(y, other)).unwrap_err();
    let cut = format!("[{},..]", ["1"; 14].join(","));
    assert_eq!(error.to_string(), format!("expected y shape to be {cut}, but got {cut}"));
}
