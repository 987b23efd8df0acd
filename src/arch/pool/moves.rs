//! Copies and fills for padding. The compiler's routines move a word at a time, after a long
//! preamble.

/// The bytes of elements, some of which may be uninitialised.
#[cfg(any(thumb1, dsp, helium))]
type Word = core::mem::MaybeUninit<u32>;

/// Copies as many elements as both slices have.
#[inline(never)]
pub(crate) fn copy<T: Copy>(to: &mut [T], from: &[T]) {
    let len = to.len().min(from.len());
    // SAFETY: both have that many, and a `&mut` overlaps nothing.
    unsafe { native::copy(to.as_mut_ptr(), from.as_ptr(), len) };
}

#[inline(always)]
pub(crate) fn fill<T: Copy>(to: &mut [T], value: T) {
    #[inline(never)]
    fn fill_some<T: Copy>(to: &mut [T], value: T) {
        // SAFETY: these are the elements of the slice.
        unsafe { fill_from(to.as_mut_ptr(), to.len(), value) };
    }
    if !to.is_empty() {
        fill_some(to, value);
    }
}

/// Copies `count` rows of `len` elements, with a `gap` of `value` between them. It returns `None`
/// unless those are the lengths of the slices.
#[inline(never)]
pub(crate) fn spread<T: Copy>(
    to: &mut [T],
    from: &[T],
    [count, len, gap]: [usize; 3],
    value: T,
) -> Option<()> {
    let mut gaps = count.checked_sub(1)?;
    if count.checked_mul(len)? != from.len()
        || gaps.checked_mul(gap)?.checked_add(from.len())? != to.len()
    {
        return None;
    }
    let (mut to, mut from) = (to.as_mut_ptr(), from.as_ptr());
    loop {
        // SAFETY: the lengths have been checked, and a `&mut` overlaps nothing.
        (to, from) = unsafe { native::copy(to, from, len) };
        let Some(left) = gaps.checked_sub(1) else { return Some(()) };
        // SAFETY: likewise.
        (to, gaps) = (unsafe { fill_from(to, gap, value) }, left);
    }
}

/// Returns the end of the elements.
///
/// # Safety
///
/// `len` elements may be written.
#[inline(always)]
unsafe fn fill_from<T: Copy>(to: *mut T, len: usize, value: T) -> *mut T {
    // SAFETY: the caller's promise. In the first case, a word holds a whole number of elements.
    unsafe {
        #[cfg(any(thumb1, dsp, helium))]
        if const { size_of::<T>() == align_of::<T>() && size_of::<T>() <= 4 } {
            let word = [value; 4].as_ptr().cast::<Word>().read_unaligned();
            return native::fill(to, len, word);
        }
        core::slice::from_raw_parts_mut(to, len).fill(value);
        to.add(len)
    }
}

// Each `copy` and `fill` returns its pointers, moved past the elements. They need the promises of
// `copy_nonoverlapping` and `write_bytes`, and `fill` an element of 1, 2 or 4 bytes that is aligned
// to its size.

#[cfg(any(thumb1, dsp, helium))]
#[cfg_attr(helium, path = "../helium/moves.rs")]
#[cfg_attr(not(helium), path = "../thumb1/moves.rs")]
mod native;

#[cfg(not(any(thumb1, dsp, helium)))]
mod native {
    #[inline(always)]
    pub unsafe fn copy<T>(to: *mut T, from: *const T, len: usize) -> (*mut T, *const T) {
        // SAFETY: the caller's promise.
        unsafe {
            to.copy_from_nonoverlapping(from, len);
            (to.add(len), from.add(len))
        }
    }
}
