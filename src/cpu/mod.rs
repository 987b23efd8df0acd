//! The tuned back ends. Their drivers cut a planned operation into tiles for the micro-kernels.

pub(crate) mod conv;
#[cfg(feature = "std")]
mod crew;
mod elementwise;
mod pad;
mod pool;
pub(crate) mod scratch;
#[cfg(feature = "std")]
mod threads;
mod walk;
mod workers;

#[cfg(feature = "std")]
pub use threads::Threads;

use crate::arch::{Isa, Simd};
use crate::error::{Arg, Error};
use scratch::Scratch;
use workers::Workers;

/// The back end that runs tuned kernels on the calling thread. It never allocates.
///
/// It borrows the scratch that kernels work in. A plan's `scratch_len` says how many bytes a call
/// needs, at any alignment. Nothing is kept there between calls, so one buffer serves every layer.
#[derive(Debug)]
pub struct Cpu<'s> {
    scratch: &'s mut [u8],
    /// The bytes that have been taken off the front of the scratch, and still count as its own.
    lent: usize,
    simd: Simd,
}

impl<'s> Cpu<'s> {
    /// A back end on the fastest instruction set of this processor.
    #[inline]
    pub fn new(scratch: &'s mut [u8]) -> Self {
        Self { scratch, lent: 0, simd: Simd::fastest() }
    }

    /// Uses no instruction set later than `limit`. A microcontroller has only one, and keeps it.
    #[must_use]
    pub fn limit_isa(self, limit: Isa) -> Self {
        Self { simd: Simd::up_to(limit), ..self }
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.simd.isa()
    }
}

impl Workers for Cpu<'_> {
    #[inline(always)]
    fn simd(&self) -> Simd {
        self.simd
    }

    #[inline]
    fn scratch(&mut self, needed: usize) -> Result<Scratch<'_>, Error> {
        Error::check_room(Arg::Scratch, needed, self.scratch.len() + self.lent)?;
        Ok(Scratch::new(self.scratch))
    }

    #[inline(always)]
    fn lend(&mut self, bytes: usize) -> Option<(&mut [u8], Cpu<'_>)> {
        let (lent, scratch) = self.scratch.split_at_mut_checked(bytes)?;
        Some((lent, Cpu { scratch, lent: self.lent + bytes, simd: self.simd }))
    }
}
