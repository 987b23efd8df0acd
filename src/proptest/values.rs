//! The numbers in a tensor.

use std::vec::Vec;

use fastrand::Rng;

use super::choices::{Choices, alternating};
use crate::Element;

/// What the tensors of a case hold. Integers take any value of their type, up to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Values {
    /// Floats are small whole numbers. Their sums are exact in any order, so results must be equal.
    Whole,
    /// Floats lie between −1 and 1, and their sums round.
    Fractions,
    /// As `Whole`, but some tensors also hold NaN of either sign, both infinities and −0, or for
    /// integers the extremes, and some hold no positive number.
    Special,
}

const SPECIAL: [f64; 5] = [f64::INFINITY, f64::NEG_INFINITY, -0.0, f64::NAN, -f64::NAN];

impl Values {
    /// `len` such values, which follow from `seed`.
    ///
    /// ```
    /// use stridewise::proptest::Values;
    ///
    /// assert!(Values::Whole.tensor::<f32>(100, 7).iter().all(|value| value.fract() == 0.0));
    /// ```
    pub fn tensor<T: Element>(self, len: usize, seed: u64) -> Vec<T> {
        self.draw(&mut Choices::random(seed), len, 9)
    }

    /// Whole floats are at most `most` in size.
    pub(super) fn draw<T: Element>(self, choices: &mut Choices, len: usize, most: u64) -> Vec<T> {
        let highest = T::HIGHEST.to_f64();
        let (most, unit) = match self {
            _ if highest.is_finite() => ((highest as u64).min(i32::MAX as u64) + 1, 1.0),
            Self::Fractions => (1 << 30, 1.0 / f64::from(1 << 30)),
            _ => (most, 1.0),
        };
        self.draw_multiples(choices, len, most, unit)
    }

    /// Multiples of `unit`, up to `most` of them either way.
    pub(super) fn draw_multiples<T: Element>(
        self,
        choices: &mut Choices,
        len: usize,
        most: u64,
        unit: f64,
    ) -> Vec<T> {
        let (unsigned, last) = (T::LOWEST == T::default(), 2 * most);
        let negative = choices.flag(self == Self::Special, 4);
        let rarity = if self == Self::Special { [3, 40, 0, 0][choices.rng.usize(..4)] } else { 0 };
        let propose = |rng: &mut Rng| match rarity > 0 && rng.u8(..rarity) == 0 {
            true => last + rng.u64(1..=SPECIAL.len() as u64),
            false => rng.u64(..=last),
        };
        let specials = if self == Self::Special { SPECIAL.len() as u64 } else { 0 };
        choices.many(len, last + specials, propose, |index| {
            let count = alternating(index);
            T::from_f64(match index.checked_sub(last + 1) {
                Some(special) => SPECIAL[special as usize],
                None if unsigned => count.abs() as f64,
                None if negative => -count.abs() as f64 * unit,
                None => count as f64 * unit,
            })
        })
    }
}
