//! Copies and fills with tail-predicated vectors.

use core::arch::asm;

use crate::arch::pool::moves::Word;

#[inline(always)]
pub unsafe fn copy<T>(to: *mut T, from: *const T, len: usize) -> (*mut T, *const T) {
    let bytes = len * size_of::<T>();
    // SAFETY: the first loop moves whole blocks of 128 bytes, and the second is
    // tail-predicated.
    unsafe {
        asm!(
            ".cpu cortex-m55",
            "wls lr, {blocks}, 3f",
            "2:",
            ".rept 4",
            "vldrb.8 q0, [{from}], #16", "vstrb.8 q0, [{to}], #16",
            "vldrb.8 q1, [{from}], #16", "vstrb.8 q1, [{to}], #16",
            ".endr",
            "le lr, 2b",
            "3:",
            "wlstp.8 lr, {rest}, 5f",
            "4:",
            "vldrb.8 q0, [{from}], #16", "vstrb.8 q0, [{to}], #16",
            "letp lr, 4b",
            "5:",
            // The compiler sizes a block by its text, to place branches and constants.
            ".if 0", ".space 32", ".endif",
            to = inout(reg) to => _, from = inout(reg) from => _,
            blocks = in(reg) bytes / 128, rest = in(reg) bytes % 128,
            out("lr") _, out("d0") _, out("d1") _, out("d2") _, out("d3") _, options(nostack),
        );
        (to.add(len), from.add(len))
    }
}

#[inline(always)]
pub unsafe fn fill<T>(to: *mut T, len: usize, word: Word) -> *mut T {
    // SAFETY: the loop is tail-predicated.
    unsafe {
        asm!(
            ".cpu cortex-m55",
            "vdup.32 q0, {word}",
            "wlstp.8 lr, {bytes}, 3f",
            "2:", "vstrb.8 q0, [{to}], #16", "letp lr, 2b",
            "3:",
            bytes = in(reg) len * size_of::<T>(), to = inout(reg) to => _, word = in(reg) word,
            out("lr") _, out("d0") _, out("d1") _, options(nostack),
        );
        to.add(len)
    }
}
