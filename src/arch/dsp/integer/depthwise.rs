//! Four lanes of one window at a time. A cell is two words.

use super::offsets;
use crate::arch::Stretch;
use crate::arch::integer::slider::Slide;
use crate::arch::integer::{Integer, Line};

pub const WIDTH: usize = 4;

pub const fn lane_place(lane: usize) -> usize {
    lane % 2 * 2 + lane / 2
}

#[inline(always)]
pub unsafe fn widen<T: Integer>(
    from: *const T,
    rows: Line,
    lines: &Stretch,
    offset: i32,
    to: *mut i16,
) {
    // SAFETY: each row has a cell's lanes, and a cell.
    unsafe {
        dsp!(
            "4: lsrs {left}, {rows}, #1; bcs 3f",
            "subs {left}, #1",
            "2:",
            load_pairs!("{from}", "{even}", "{odd}"),
            "add {from}, {gap}; strd {even}, {odd}, [{to}], #8",
            "3:",
            load_pairs!("{from}", "{even}", "{odd}"),
            "add {from}, {gap}; strd {even}, {odd}, [{to}], #8",
            "subs {left}, #1; bpl 2b",
            "add {from}, {from_gap}; add {to}, {to_gap}",
            "subs {lines}, #1; bne 4b",
            from = inout(reg) from => _, to = inout(reg) to => _, rows = in(reg) rows.count,
            gap = in(reg) rows.step.wrapping_sub(WIDTH).wrapping_mul(size_of::<T>()),
            lines = inout(reg) lines.count => _,
            from_gap = in(reg) rows.gap(lines.steps[0], size_of::<T>()),
            to_gap = in(reg) Line { step: 1, ..rows }.gap(lines.steps[1], 8),
            offsets = inout(reg) offsets(offset) => _, even = out(reg) _, odd = out(reg) _, left = out(reg) _,
            bytes = const size_of::<T>(),
            options(nostack),
        );
    }
}

#[inline(always)]
pub unsafe fn slide(slide: &Slide<'_>) {
    let Slide { mut input, weights, mut sums, rows, lines, taps, square } = *slide;
    for _ in 0..lines.count {
        let end = sums.wrapping_add(rows.count * WIDTH);
        // SAFETY: every tap of the line is staged and has weights, and the line has its sums.
        unsafe {
            match square {
                Some(run) => {
                    let next = (8 * rows.step).wrapping_sub(2 * run + 24);
                    slide_square(input.cast(), weights.cast(), sums, &[next, end.addr(), run - 24]);
                }
                None => {
                    let core::ops::Range { start, end: taps_end } = taps.as_ptr_range();
                    let args =
                        [start.expose_provenance(), taps_end.addr(), 8 * rows.step, end.addr()];
                    slide_any(input.cast(), weights.cast(), sums, &args);
                }
            }
        }
        (input, sums) = (input.wrapping_add(lines.step), end);
    }
}

/// Adds the products of a word of inputs and one of weights to the sums of their two lanes.
macro_rules! add {
    ($low:literal, $high:literal, $x:literal, $w:literal) => {
        concat!(
            concat!("smlabb ", $low, ", ", $x, ", ", $w, ", ", $low, "\n"),
            concat!("smlatt ", $high, ", ", $x, ", ", $w, ", ", $high),
        )
    };
}

/// The second half of a run of three cells.
macro_rules! finish_run {
    () => {
        concat!(
            add!("r0", "r2", "r6", "r9"),
            "\nldm r10!, {{r4-r6}}; ldm r11!, {{r7-r9}}\n",
            add!("r1", "r3", "r4", "r7"),
            "\n",
            add!("r0", "r2", "r5", "r8"),
            "\n",
            add!("r1", "r3", "r6", "r9"),
        )
    };
}

/// Sums the 3x3 windows of a line. `steps` has the bytes from the end of a window to the next, the
/// end of the sums, and the bytes from the end of a run to the next.
#[unsafe(naked)]
unsafe extern "C" fn slide_square(
    input: *const i16,
    weights: *const i16,
    sums: *mut i32,
    steps: &[usize; 3],
) {
    kernel!(
        "mov r10, r0; mov r11, r1; mov lr, r2",
        "ldm r3, {{r0, r1, r12}}; push {{r0, r1}}",
        "2: ldm r10!, {{r4-r6}}; ldm r11!, {{r7-r9}}",
        "smulbb r0, r4, r7; smultt r2, r4, r7; smulbb r1, r5, r8; smultt r3, r5, r8",
        finish_run!(),
        ".rept 2",
        "add r10, r12",
        "ldm r10!, {{r4-r6}}; ldm r11!, {{r7-r9}}",
        add!("r0", "r2", "r4", "r7"),
        add!("r1", "r3", "r5", "r8"),
        finish_run!(),
        ".endr",
        "stm lr!, {{r0-r3}}",
        "ldrd r0, r1, [sp]; add r10, r0; sub r11, #72",
        "cmp lr, r1; bne 2b",
        "add sp, #8",
    );
}

/// Sums any windows of a line. `args` has the taps and their end, the bytes from a window to the
/// next, and the end of the sums.
#[unsafe(naked)]
unsafe extern "C" fn slide_any(
    input: *const i16,
    weights: *const i16,
    sums: *mut i32,
    args: &[usize; 4],
) {
    kernel!(
        "mov r10, r0; mov lr, r2; mov r8, r1",
        "ldm r3, {{r9, r11, r12}}; ldr r3, [r3, #12]; push {{r3, r8, r9}}",
        "2: movs r0, #0; movs r1, #0; movs r2, #0; movs r3, #0",
        "3: ldr r4, [r9], #4; add r4, r10",
        "ldrd r4, r5, [r4]; ldrd r6, r7, [r8], #8",
        add!("r0", "r2", "r4", "r6"),
        add!("r1", "r3", "r5", "r7"),
        "cmp r9, r11; bne 3b",
        "stm lr!, {{r0-r3}}",
        "ldm sp, {{r3, r8, r9}}; add r10, r12",
        "cmp lr, r3; bne 2b",
        "add sp, #12",
    );
}
