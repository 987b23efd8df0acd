//! Tensors for a plan, and the comparison of what calls write.

use core::fmt::{self, Write};
use core::ops::Range;

use stridewise::{Cpu, Element, Error, Isa, Reference, Stream, Streamable, ViewMut};

use super::{Draw, Source};

const MOST_ELEMENTS: usize = 1200;
/// The reference is slow.
const MOST_STEPS: usize = 10_000;
/// Sums of small whole numbers are exact, but for means and Winograd's algorithm.
const TOLERANCE: f64 = 0.01;
const POISON: u8 = 0x5A;

type Outcome = Result<(), Error>;

/// The value, unless it is a refusal. That has a message, and does not blame the library.
pub fn accepted<T>(result: Result<T, Error>) -> Option<T> {
    struct Count(usize);

    impl Write for Count {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    if let Err(error) = result {
        let mut count = Count(0);
        assert!(write!(count, "{error}").is_ok() && count.0 > 0);
        assert_ne!(error, Error::Internal);
    }
    result.ok()
}

/// The length of a shape that a plan gave, so the product cannot overflow.
pub fn len(shape: &[usize]) -> usize {
    shape.iter().try_fold(1, |len: usize, &size| len.checked_mul(size)).unwrap()
}

/// The same, if a tensor of that shape is small enough to run.
pub fn small(shape: &[usize]) -> Option<usize> {
    Some(len(shape)).filter(|&len| len <= MOST_ELEMENTS)
}

/// Nothing, if the reference would take long over `steps` for each element of `shape`.
pub fn affordable(shape: &[usize], steps: usize) -> Option<()> {
    (small(shape)?.saturating_mul(steps) <= MOST_STEPS).then_some(())
}

pub fn assert_close<T: Element>(got: &[T], wanted: &[T]) {
    assert_eq!(got.len(), wanted.len());
    for (index, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        let close = got == wanted || (got.to_f64() - wanted.to_f64()).abs() <= TOLERANCE;
        assert!(close, "expected {wanted:?} at {index}, but got {got:?}");
    }
}

/// A whole number in `-4..4` for each flat index of a tensor.
pub fn noise<T: Element>(index: usize) -> T {
    let hash = (index as u32).wrapping_add(7).wrapping_pow(2).wrapping_mul(0x9E37_79B9);
    T::from_f64((hash as i32 >> 29).into())
}

impl<S: Source> Draw<S> {
    /// A tensor of noise, if it is small.
    pub(super) fn tensor<T: Element>(&mut self, shape: &[usize]) -> Option<S::Buffer<T>> {
        self.tabulate(shape, &noise)
    }

    fn tabulate<T: Element>(
        &mut self,
        shape: &[usize],
        value: &dyn Fn(usize) -> T,
    ) -> Option<S::Buffer<T>> {
        let mut values = self.source.buffer(small(shape)?, 0);
        values.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(index));
        Some(values)
    }

    /// The `rows` on `axis` of a tensor of any size, which has a `value` for each flat index.
    pub(super) fn strip<T: Element, const R: usize>(
        &mut self,
        (mut shape, axis): ([usize; R], usize),
        rows: Range<usize>,
        value: &dyn Fn(usize) -> T,
    ) -> Option<S::Buffer<T>> {
        assert!(rows.start <= rows.end && rows.end <= shape[axis]);
        let (count, row) = (shape[axis], len(&shape[axis + 1..]));
        shape[axis] = rows.len();
        let part = rows.len() * row;
        self.tabulate(&shape, &|at| value((at / part * count + rows.start) * row + at % part))
    }

    /// Lends `run` a back end on any instruction set, with just `scratch_len` bytes.
    pub(super) fn on_cpu<U>(&mut self, scratch_len: usize, run: impl FnOnce(&mut Cpu) -> U) -> U {
        let isa = Isa::available().nth_back(self.below(Isa::available().count())).unwrap();
        run(&mut Cpu::new(&mut self.source.buffer(scratch_len, 0xFF)).limit_isa(isa))
    }

    /// Both back ends write the same values, or both refuse and write nothing.
    pub(super) fn agree<T: Element, const R: usize>(
        &mut self,
        scratch_len: usize,
        shape: [usize; R],
        on_cpu: &mut dyn FnMut(&mut Cpu, ViewMut<T, R>) -> Outcome,
        on_reference: &mut dyn FnMut(&mut Reference, ViewMut<T, R>) -> Outcome,
    ) -> Option<S::Buffer<T>> {
        let len = small(&shape)?;
        let [mut got, mut wanted] = [POISON, !POISON].map(|fill| self.source.buffer(len, fill));
        let result = self.on_cpu(scratch_len, |cpu| on_cpu(cpu, ViewMut::new(&mut got, shape)));
        assert_eq!(result, on_reference(&mut Reference, ViewMut::new(&mut wanted, shape)));
        if accepted(result).is_none() {
            assert!(bytemuck::cast_slice::<T, u8>(&got).iter().all(|&byte| byte == POISON));
            return None;
        }
        assert_close(&got, &wanted);
        Some(got)
    }

    /// Streams `input`, whose rows have `row` elements, in pieces. A stream knows nothing of the
    /// padding after its input, so it writes the start of `whole`, or more where that is cropped.
    pub(super) fn stream<T: Element>(
        &mut self,
        (layer, scratch_len): (impl Streamable<Element = T>, usize),
        (mut input, row): (&[T], usize),
        mut whole: &[T],
    ) -> Option<()> {
        let mut stream = Stream::<_, 400>::new(layer);
        accepted(stream.output_len(self.size().saturating_mul(row)));
        for rows in [self.below(3), self.size(), self.size(), usize::MAX] {
            let piece = input.split_off(..input.len().min(rows.saturating_mul(row)))?;
            let mut got =
                self.source.buffer(small(&[accepted(stream.output_len(piece.len()))?])?, POISON);
            let written = self
                .on_cpu(scratch_len, |cpu| stream.push(cpu, piece, &mut got).map(|it| it.len()));
            assert_eq!(written, Ok(got.len()));
            let wanted = whole.split_off(..whole.len().min(got.len()))?;
            assert_close(&got[..wanted.len()], wanted);
        }
        Some(())
    }
}
