//! A right result, and where another first differs from it.

use core::fmt;
use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use crate::{Element, Error, ViewMut};

/// How near a result must be to the expected one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// The same bits.
    Bits,
    /// The same number: −0 equals 0, and any NaN equals any other.
    Equal,
    /// Equal, or at most this far apart.
    Absolute(f64),
    /// Equal, or apart by at most this share of the expected tensor's largest finite magnitude.
    Relative(f64),
}

/// The tensor that a kernel should write.
///
/// ```
/// use stridewise::proptest::{Expected, Tolerance};
///
/// let expected = Expected { shape: vec![2, 2], values: vec![1.0, 2.0, 3.0, 4.0] };
/// assert!(expected.compare(&[1.0, 2.0, 3.5, 4.0], Tolerance::Absolute(0.5)).is_ok());
/// let mismatch = expected.compare(&[1.0, 2.0, 3.5, 4.0], Tolerance::Equal).unwrap_err();
/// assert_eq!(mismatch.to_string(), "at [1, 0] expected 3.0, but got 3.5 (1 of 4 elements differ)");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Expected<T> {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements, in row-major order.
    pub values: Vec<T>,
}

impl<T: Element> Expected<T> {
    /// What `call` writes into a tensor of `shape`.
    ///
    /// # Errors
    ///
    /// That of `call`.
    pub fn written_by<const R: usize>(
        shape: [usize; R],
        call: impl FnOnce(ViewMut<'_, T, R>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut values = vec![T::HIGHEST; shape.iter().product()];
        call(ViewMut::new(&mut values, shape))?;
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// Compares `got` with this. Within `proptest!`, `?` makes a mismatch the test's failure.
    ///
    /// # Errors
    ///
    /// The first element that is not within `tolerance`, or a wrong length.
    pub fn compare(&self, got: &[T], tolerance: Tolerance) -> Result<(), Mismatch> {
        if got.len() != self.values.len() {
            return Err(Mismatch::Length { expected: self.values.len(), got: got.len() });
        }
        if bytemuck::cast_slice::<T, u8>(got) == bytemuck::cast_slice::<T, u8>(&self.values) {
            return Ok(());
        }
        let bound = match tolerance {
            Tolerance::Bits => None,
            Tolerance::Equal => Some(0.0),
            Tolerance::Absolute(bound) => Some(bound),
            Tolerance::Relative(share) => Some(share * self.largest()),
        };
        let mut wrong = (0..got.len()).filter(|&at| !is_near(got[at], self.values[at], bound));
        let Some(first) = wrong.next() else { return Ok(()) };
        let [expected, got] = describe([self.values[first], got[first]]);
        let (at, len) = (self.coordinate(first), self.values.len());
        Err(Mismatch::Element { at, expected, got, wrong: 1 + wrong.count(), len })
    }

    fn largest(&self) -> f64 {
        let sizes = self.values.iter().map(|value| value.to_f64().abs());
        sizes.filter(|size| size.is_finite()).fold(0.0, f64::max)
    }

    fn coordinate(&self, mut offset: usize) -> Vec<usize> {
        let mut at = self.shape.clone();
        for index in at.iter_mut().rev() {
            let size = crate::window::nonzero(*index);
            (*index, offset) = (offset % size, offset / size);
        }
        at
    }
}

/// Without a `bound`, the bits must be the same.
fn is_near<T: Element>(got: T, expected: T, bound: Option<f64>) -> bool {
    let Some(bound) = bound else {
        return bytemuck::bytes_of(&got) == bytemuck::bytes_of(&expected);
    };
    let (a, b) = (got.to_f64(), expected.to_f64());
    // Different 64-bit integers can round to one `f64`.
    got == expected || (a.is_nan() && b.is_nan()) || (bound > 0.0 && (a - b).abs() <= bound)
}

/// Two NaNs read alike, so they come with their bytes.
fn describe<T: Element>(pair: [T; 2]) -> [String; 2] {
    let alike = pair.iter().all(|value| value.to_f64().is_nan());
    pair.map(|value| match alike {
        true => format!("NaN with bytes {:02x?}", bytemuck::bytes_of(&value)),
        false => format!("{value:?}"),
    })
}

/// How a result differs from the [`Expected`] one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mismatch {
    /// It has another number of elements.
    Length {
        /// The right number.
        expected: usize,
        /// The result's.
        got: usize,
    },
    /// Some elements are wrong.
    Element {
        /// The coordinate of the first, in row-major order.
        at: Vec<usize>,
        /// The right value there.
        expected: String,
        /// The result's.
        got: String,
        /// How many elements are wrong.
        wrong: usize,
        /// How many there are.
        len: usize,
    },
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Length { expected, got } => {
                write!(f, "expected {expected} elements, but got {got}")
            }
            Self::Element { at, expected, got, wrong, len } => write!(
                f,
                "at {at:?} expected {expected}, but got {got} ({wrong} of {len} elements differ)"
            ),
        }
    }
}

impl core::error::Error for Mismatch {}
