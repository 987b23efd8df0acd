//! Typed, aligned regions of a byte buffer.

use bytemuck::Pod;

use crate::arch::HOSTED;

/// The alignment of every region: a cache line, where there are caches.
pub(crate) const ALIGN: usize = if HOSTED { 64 } else { 8 };

/// The bytes that a region of `len` elements takes.
pub(crate) const fn region<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>()).saturating_add(ALIGN - 1) & !(ALIGN - 1)
}

/// The bytes to ask the caller for, so that these regions fit wherever the buffer starts.
pub(crate) const fn total(regions: &[usize]) -> usize {
    let mut sum = 0_usize;
    const_for!(index in 0..regions.len() => { sum = sum.saturating_add(regions[index]) });
    if sum == 0 { 0 } else { sum.saturating_add(ALIGN - 1) }
}

/// The part of a buffer that has not been handed out yet.
pub struct Scratch<'a>(&'a mut [u8]);

impl<'a> Scratch<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        let skipped = bytes.as_ptr().addr().wrapping_neg() % ALIGN;
        Self(bytes.get_mut(skipped..).unwrap_or_default())
    }

    /// The same bytes, for a while.
    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Scratch<'_> {
        Scratch(self.0)
    }

    /// The next region, holding whatever the buffer held.
    #[inline]
    pub(crate) fn take<T: Pod>(&mut self, len: usize) -> Option<&'a mut [T]> {
        if len == 0 {
            return Some(&mut []);
        }
        bytemuck::try_cast_slice_mut(self.bytes(len.checked_mul(size_of::<T>())?)?).ok()
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Option<&'a mut [u8]> {
        self.0.split_off_mut(..region::<u8>(len))?.get_mut(..len)
    }
}
