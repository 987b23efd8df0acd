//! What every suite in `tests/` links: the start-up code, a logger and random numbers.
//!
//! A new suite also needs a `[[test]]` with `harness = false` in `Cargo.toml`.
#![no_std]

#[cfg(feature = "board")]
use defmt_rtt as _;
#[cfg(not(feature = "board"))]
use defmt_semihosting as _;
use firmware as _;

/// A xorshift generator, from a seed that is not 0.
pub struct Random(pub u32);

impl Random {
    pub fn word(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.word() >> 8) as usize % end
    }

    pub fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }
}
