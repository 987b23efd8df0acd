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

#[cfg(helium)]
mod native {
    use core::arch::asm;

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
    pub unsafe fn fill<T>(to: *mut T, len: usize, word: super::Word) -> *mut T {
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
}

#[cfg(any(thumb1, dsp))]
mod native {
    use core::arch::asm;

    /// Assembly that repeats lines, which move `$size` bytes, while that many are `{left}`. It
    /// jumps to the label 9 if that leaves none.
    macro_rules! steps {
        ($size:literal: $($line:literal),*) => {
            concat!(
                "subs {left}, #", $size, "\nblo 3f\n2:\n", $($line, "\n",)*
                "subs {left}, #", $size, "\nbhs 2b\n3:\nadds {left}, #", $size, "\nbeq 9f",
            )
        };
    }

    #[inline(always)]
    pub unsafe fn copy<T>(mut to: *mut T, mut from: *const T, len: usize) -> (*mut T, *const T) {
        /// Runs the `$aligned` steps only if both pointers are, and ends with single bytes.
        macro_rules! copy {
            ([$($aligned:expr),*], [$($any:expr),*], $($register:tt)*) => {
                asm!(
                    "movs r0, {to}", "orrs r0, {from}", "lsls r0, r0, #30", "bne 4f",
                    $($aligned,)*
                    "4:",
                    $($any,)*
                    "2:", "ldrb r0, [{from}]", "strb r0, [{to}]",
                    "adds {from}, #1", "adds {to}, #1",
                    "subs {left}, #1", "bne 2b",
                    "9:",
                    to = inout(reg) to, from = inout(reg) from,
                    left = inout(reg) len * size_of::<T>() => _,
                    $(out($register) _,)* options(nostack),
                )
            };
        }
        // SAFETY: no step runs past the last byte.
        #[cfg(thumb1)]
        unsafe {
            copy!(
                [
                    steps!(64:
                        ".rept 4", "ldm {from}!, {{r0-r3}}", "stm {to}!, {{r0-r3}}", ".endr"),
                    steps!(16: "ldm {from}!, {{r0-r3}}", "stm {to}!, {{r0-r3}}"),
                    steps!(4: "ldm {from}!, {{r0}}", "stm {to}!, {{r0}}")
                ],
                [steps!(8:
                    ".irp at, 0, 1, 2, 3, 4, 5, 6, 7",
                    "ldrb r0, [{from}, #\\at]", "strb r0, [{to}, #\\at]", ".endr",
                    "adds {from}, #8", "adds {to}, #8")],
                "r0" "r1" "r2" "r3"
            );
        }
        // With eight registers, `ldm` and `stm` take the cycles of single loads and stores.
        // SAFETY: no step runs past the last byte.
        #[cfg(dsp)]
        unsafe {
            copy!(
                [steps!(64:
                    "ldm {from}!, {{r0-r5, r8, r12}}", "stm {to}!, {{r0-r5, r8, r12}}",
                    "ldm {from}!, {{r0-r5, r8, r12}}", "stm {to}!, {{r0-r5, r8, r12}}")],
                [
                    steps!(32:
                        "ldr r1, [{from}, #4]", "ldr r2, [{from}, #8]",
                        "ldr r3, [{from}, #12]", "ldr r4, [{from}, #16]",
                        "ldr r5, [{from}, #20]", "ldr r8, [{from}, #24]",
                        "ldr r12, [{from}, #28]", "ldr r0, [{from}], #32",
                        "str r1, [{to}, #4]", "str r2, [{to}, #8]",
                        "str r3, [{to}, #12]", "str r4, [{to}, #16]",
                        "str r5, [{to}, #20]", "str r8, [{to}, #24]",
                        "str r12, [{to}, #28]", "str r0, [{to}], #32"),
                    steps!(4: "ldr r0, [{from}], #4", "str r0, [{to}], #4")
                ],
                "r0" "r1" "r2" "r3" "r4" "r5" "r8" "r12"
            );
        }
        (to, from)
    }

    #[inline(always)]
    pub unsafe fn fill<T>(mut to: *mut T, len: usize, word: super::Word) -> *mut T {
        // SAFETY: no step runs past the last byte, and words are stored only where they are
        // aligned.
        unsafe {
            asm!(
                "b 5f",
                // Single elements, before the first whole word and after the last.
                "4:",
                ".if {size} == 1", "strb {word}, [{to}]", ".else", "strh {word}, [{to}]", ".endif",
                "adds {to}, #{size}", "subs {left}, #{size}",
                "5:",
                "cmp {left}, #0", "beq 9f",
                "lsls {low}, {to}, #30", "bne 4b",
                steps!(16:
                    "str {word}, [{to}]", "str {word}, [{to}, #4]",
                    "str {word}, [{to}, #8]", "str {word}, [{to}, #12]",
                    "adds {to}, #16"),
                steps!(4: "str {word}, [{to}]", "adds {to}, #4"),
                "b 4b",
                "9:",
                size = const size_of::<T>(), to = inout(reg) to,
                left = inout(reg) len * size_of::<T>() => _,
                word = in(reg) word, low = out(reg) _, options(nostack),
            );
        }
        to
    }
}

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
