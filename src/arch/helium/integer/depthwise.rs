//! Eight lanes of one window at a time. A cell is one vector of halves. The even and the odd lanes
//! are summed apart, and interleaved as they are stored.

use crate::arch::Stretch;
use crate::arch::integer::slider::Slide;
use crate::arch::integer::{Integer, Line};

pub const WIDTH: usize = 8;

#[inline(always)]
pub unsafe fn widen<T: Integer>(
    from: *const T,
    rows: Line,
    lines: &Stretch,
    _offset: i32,
    to: *mut i16,
) {
    // SAFETY: each row has a cell's lanes, and a cell.
    unsafe {
        helium!(
            "2: dls lr, {rows}",
            "3: .if {bytes} == 1; vldrb.s16 q0, [r0]; .else; vldrh.u16 q0, [r0]; .endif",
            "add r0, {step}; vstrh.16 q0, [{to}], #16; le lr, 3b",
            "add r0, {from_gap}; add {to}, {to_gap}",
            "subs {lines}, #1; bne 2b";
            to = inout(reg) to => _, rows = in(reg) rows.count, lines = inout(reg) lines.count => _,
            step = in(reg) rows.step.wrapping_mul(size_of::<T>()), bytes = const size_of::<T>(),
            from_gap = in(reg) rows.gap(lines.steps[0], size_of::<T>()),
            to_gap = in(reg) Line { step: 1, ..rows }.gap(lines.steps[1], 16),
            inout("r0") from => _,
        );
    }
}

/// The arguments of both kernels. Steps are in bytes.
#[repr(C)]
struct Lines {
    input: *const i16,
    weights: *const i16,
    sums: *mut i32,
    rows: usize,
    step: usize,
    lines: usize,
    /// From the end of a line to the next.
    gap: usize,
    /// From a run of a 3x3 window to the next.
    run: usize,
    taps: *const usize,
    tap_count: usize,
}

#[inline(always)]
pub unsafe fn slide(slide: &Slide<'_>) {
    let Slide { input, weights, sums, rows, lines, taps, square } = *slide;
    let args = Lines {
        input: input.cast(),
        weights: weights.cast(),
        sums,
        rows: rows.count,
        step: rows.step.wrapping_mul(16),
        lines: lines.count,
        gap: rows.gap(lines.step, 16),
        run: square.unwrap_or(0),
        taps: taps.as_ptr(),
        tap_count: taps.len(),
    };
    // SAFETY: every tap is staged and has weights, and every window has its sums.
    unsafe {
        match (square, rows.step) {
            (Some(_), 1) => slide_square::<16>(&args),
            (Some(_), 2) => slide_square::<32>(&args),
            _ => slide_any(&args),
        }
    }
}

/// Adds the products of the inputs in `q2` and the weights in `$w` to the sums in `q0` and `q1`.
macro_rules! add {
    ($w:literal) => {
        concat!(
            concat!("vmullb.s16 q3, q2, ", $w, "; vadd.i32 q0, q0, q3\n"),
            concat!("vmullt.s16 q3, q2, ", $w, "; vadd.i32 q1, q1, q3\n"),
        )
    };
}

/// Adds the run at `$from`, whose weights are `$at` bytes past the first, and moves on to the next window.
macro_rules! run {
    ($from:literal, $at:literal) => {
        concat!(
            concat!("vldrh.u16 q2, [", $from, ", #32]; vldrh.u16 q4, [r1, #", $at, " + 32]\n"),
            add!("q4"),
            concat!("vldrh.u16 q2, [", $from, ", #16]; vldrh.u16 q4, [r1, #", $at, " + 16]\n"),
            add!("q4"),
            concat!("vldrh.u16 q2, [", $from, "], #{step}; vldrh.u16 q4, [r1, #", $at, "]\n"),
            add!("q4"),
        )
    };
}

/// Sums 3x3 windows that are `STEP` bytes apart. The first run's weights stay in registers.
#[unsafe(naked)]
unsafe extern "C" fn slide_square<const STEP: usize>(args: &Lines) {
    kernel!(
        "vpush {{d8-d15}}",
        "ldm r0, {{r0-r7}}",
        "add r8, r0, r7; add r9, r8, r7",
        "vldrh.u16 q5, [r1]; vldrh.u16 q6, [r1, #16]; vldrh.u16 q7, [r1, #32]",
        "2: dls lr, r3",
        "3: vldrh.u16 q2, [r0, #32]; vmullb.s16 q0, q2, q7; vmullt.s16 q1, q2, q7",
        "vldrh.u16 q2, [r0, #16]", add!("q6"),
        "vldrh.u16 q2, [r0], #{step}", add!("q5"),
        run!("r8", 48),
        run!("r9", 96),
        "vst20.32 {{q0, q1}}, [r2]; vst21.32 {{q0, q1}}, [r2]!",
        "le lr, 3b",
        "add r0, r6; add r8, r6; add r9, r6",
        "subs r5, #1; bne 2b",
        "vpop {{d8-d15}}";
        step = const STEP,
    );
}

/// Sums any windows.
#[unsafe(naked)]
unsafe extern "C" fn slide_any(args: &Lines) {
    kernel!(
        "vpush {{d8-d9}}",
        "ldm r0, {{r0-r9}}",
        "2: mov r7, r3",
        "3: mov r10, r8; mov r11, r1; vmov.i32 q0, #0; vmov.i32 q1, #0; dls lr, r9",
        "4: ldr r12, [r10], #4; vldrh.u16 q4, [r11], #16; add r12, r0; vldrh.u16 q2, [r12]",
        add!("q4"),
        "le lr, 4b",
        "vst20.32 {{q0, q1}}, [r2]; vst21.32 {{q0, q1}}, [r2]!",
        "add r0, r4; subs r7, #1; bne 3b",
        "add r0, r6; subs r5, #1; bne 2b",
        "vpop {{d8-d9}}",
    );
}
