//! The hard conditions that calls on `Cpu` are made in, and the comparison of their results.

use std::fmt::Debug;

use stridewise::proptest::{Expected, Tolerance};
use stridewise::{Cpu, Element, Error, Isa, ViewMut};

use super::allocations;
use super::guarded::{End, Guarded};

/// An instruction set, and the end of every buffer that touches an inaccessible page.
#[derive(Clone, Copy, Debug)]
pub struct Rig {
    pub isa: Isa,
    pub end: End,
}

impl Rig {
    pub fn all() -> impl Iterator<Item = Self> {
        Isa::available().flat_map(|isa| [End::Front, End::Back].map(|end| Self { isa, end }))
    }

    /// One for each instruction set, for checks that cost more than they find at the other end.
    pub fn each_isa() -> impl Iterator<Item = Self> {
        Self::all().filter(|rig| rig.end == End::Back)
    }

    pub fn fastest() -> Self {
        Self::all().last().unwrap()
    }

    pub fn place<T: Copy>(self, values: &[T]) -> Guarded<T> {
        Guarded::new(self.end, values)
    }

    /// A buffer of junk, which differs between the ends, so no element is right by chance at both.
    pub fn dirty<T: Element>(self, len: usize) -> Guarded<T> {
        let mut junk = T::default();
        bytemuck::bytes_of_mut(&mut junk).fill(if self.end == End::Back { 0xFF } else { 0x55 });
        self.place(&vec![junk; len])
    }

    /// Makes `call`, which must not allocate, with exactly `scratch` bytes of dirty scratch.
    #[track_caller]
    pub fn call<U>(self, scratch: usize, call: impl FnOnce(&mut Cpu) -> Result<U, Error>) -> U {
        let (mut scratch, before) = (self.dirty(scratch), allocations::so_far());
        let result = call(&mut Cpu::new(&mut scratch).limit_isa(self.isa));
        assert_eq!(allocations::so_far(), before, "a call allocated");
        result.unwrap()
    }

    /// What such a call writes over a dirty tensor of `shape`.
    #[track_caller]
    pub fn write<T: Element, const R: usize>(
        self,
        scratch: usize,
        shape: [usize; R],
        call: impl FnOnce(&mut Cpu, ViewMut<T, R>) -> Result<(), Error>,
    ) -> Guarded<T> {
        let mut output = self.dirty(shape.iter().product());
        self.call(scratch, |cpu| call(cpu, ViewMut::new(&mut output, shape)));
        output
    }
}

/// An output whose every element a kernel must overwrite, or a refused call must keep.
pub fn poisoned<T: Element>(len: usize) -> Vec<T> {
    vec![T::from_f64(101.0); len]
}

#[track_caller]
pub fn assert_matches<T: Element>(
    got: &[T],
    expected: &Expected<T>,
    tolerance: Tolerance,
    what: &dyn Debug,
) {
    if let Err(mismatch) = expected.compare(got, tolerance) {
        panic!("{mismatch} in {what:?}");
    }
}

#[track_caller]
pub fn assert_same_bits<T: Element>(got: &[T], expected: &[T], what: &dyn Debug) {
    let expected = Expected { shape: vec![expected.len()], values: expected.to_vec() };
    assert_matches(got, &expected, Tolerance::Bits, what);
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, message: &str) {
    assert_eq!(result.unwrap_err().to_string(), message);
}
