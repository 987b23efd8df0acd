//! The kernels for the Cortex-M0, M0+ and M23, whose eight low registers are too few for the
//! compiler. They keep sums in the high ones, which `add` can reach.

use core::arch::naked_asm;

pub(super) use crate::arch::integer::portable::{
    SUBTRACTS, Staged, TILING, WIDTH, fill, lane_place, multiply_in_place, padded_rows, stage,
    staged_words, tames, widen,
};
use crate::arch::integer::product::Pass;
use crate::arch::integer::projection::Projection;
use crate::arch::integer::slider::Slide;
use crate::arch::integer::sums::{Output, Rescale};
use crate::arch::integer::{Integer, portable};

pub(super) const PANEL: usize = 1;

/// A function with the `lines` of assembly, which may use every register but `sp`.
macro_rules! kernel {
    ($($line:expr),* $(,)? $(; $($operands:tt)*)?) => {
        naked_asm!(
            "push {{r4-r7, lr}}",
            "mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11",
            "push {{r4-r7}}",
            $($line,)*
            "pop {{r4-r7}}",
            "mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7",
            "pop {{r4-r7, pc}}",
            $($($operands)*)?
        )
    };
}

/// The arguments of [`column`]. Steps are in bytes.
#[repr(C)]
struct Column {
    /// From the end of a tile's taps to the next tile.
    gap: usize,
    /// The number of taps, negated.
    first: isize,
    /// Just past the lane's weights.
    weights: *const i8,
    inputs: *const i32,
    sums: *mut i32,
    sums_end: *mut i32,
    adds: usize,
}

#[inline(never)]
pub(super) unsafe fn multiply<T>(staged: *mut T, room: usize, pass: Pass<'_>) {
    let staged = staged.cast::<i32>();
    let Pass { rows, weights, mut sums, adds } = pass;
    // A row after the tiles is quicker alone than as a tile.
    let (taps, tiled) = (weights.columns.count, (rows + 2) & !3);
    let mut args = Column {
        gap: (room - taps) * 16,
        first: -(taps as isize),
        weights: weights.start.wrapping_add(taps),
        inputs: staged,
        sums,
        sums_end: sums,
        adds: adds.into(),
    };
    for _ in 0..weights.rows.count {
        (args.sums, args.sums_end) = (sums, sums.wrapping_add(tiled));
        // SAFETY: the rows are staged and have their sums, and the lane has its weights.
        unsafe {
            if tiled > 0 {
                column(&args);
            }
            if rows > tiled {
                let sum = if adds { args.sums_end.read() } else { 0 };
                args.sums_end.write(lone_row(
                    sum,
                    staged.add(tiled * room),
                    args.weights,
                    args.first,
                ));
            }
        }
        args.weights = args.weights.wrapping_add(weights.rows.step);
        sums = sums.wrapping_add(padded_rows(rows));
    }
}

/// Adds to `sum` the products of a tile's first row and the weights from `first` up to 0.
#[unsafe(naked)]
unsafe extern "C" fn lone_row(
    sum: i32,
    input: *const i32,
    weights: *const i8,
    first: isize,
) -> i32 {
    naked_asm!(
        "push {{r4, r5, lr}}",
        "lsrs r4, r3, #1; bcc 2f; subs r1, #16; b 3f",
        "2: ldrsb r4, [r2, r3]; ldr r5, [r1]; muls r4, r5; adds r0, r4; adds r3, #1",
        "3: ldrsb r4, [r2, r3]; ldr r5, [r1, #16]; muls r4, r5; adds r0, r4",
        "adds r1, #32; adds r3, #1; bne 2b",
        "pop {{r4, r5, pc}}",
    );
}

/// Multiplies tiles of four rows by one lane.
#[unsafe(naked)]
unsafe extern "C" fn column(args: &Column) {
    kernel!(
        "ldm r0!, {{r1, r2, r5, r6}}",
        "ldm r0!, {{r3, r4, r7}}",
        "push {{r1, r2, r4, r7}}", // the gap, the first tap, the end of the sums, whether it adds
        "mov lr, r3",
        // The taps are unrolled by 8, and entered so that they end with the last.
        "movs r0, #7; ands r2, r0; movs r0, #22; muls r2, r0",
        "adr r0, 3f; adds r0, r2; adds r0, #1; mov r12, r0",
        "2:",
        "movs r0, #0; mov r8, r0; mov r9, r0; mov r10, r0; mov r11, r0",
        "ldr r7, [sp, #4]",
        "ldr r0, [sp, #12]; cmp r0, #0; beq 4f",
        "mov r4, lr; ldm r4!, {{r0-r3}}",
        "mov r8, r0; mov r9, r1; mov r10, r2; mov r11, r3",
        "4: bx r12",
        ".balign 4",
        "3: .rept 8",
        "ldrsb r4, [r5, r7]",
        "ldm r6!, {{r0-r3}}",
        "muls r0, r4; add r8, r0; muls r1, r4; add r9, r1",
        "muls r2, r4; add r10, r2; muls r3, r4; add r11, r3",
        "adds r7, #1",
        ".endr",
        "bne 3b",
        "mov r0, r8; mov r1, r9; mov r2, r10; mov r3, r11",
        "mov r4, lr; stm r4!, {{r0-r3}}; mov lr, r4",
        "ldr r0, [sp]; adds r6, r0",
        "ldr r0, [sp, #8]; cmp r4, r0; bne 2b",
        "add sp, #16",
    );
}

#[inline(always)]
pub(super) unsafe fn project<T: Integer>(args: &Projection<T>, offset: i32) -> bool {
    // SAFETY: the input and both lanes have these taps.
    unsafe {
        match T::WIDE {
            true => portable::project(args, offset),
            false => args.by_pairs(|lanes| dot(args.input.cast(), offset, lanes, args.taps)),
        }
    }
}

/// The sums of two lanes for one row of inputs.
#[inline(always)]
unsafe fn dot(input: *const i8, offset: i32, lanes: [*const i8; 2], taps: usize) -> [i32; 2] {
    let mut sums = [0; 2];
    // SAFETY: the caller has these taps, at least one. The two reserved registers are restored.
    unsafe {
        core::arch::asm!(
            "push {{r6, r7}}; mov r12, r5",
            "2: ldrsb r6, [r0, r3]; subs r6, r4",
            "ldrsb r7, [r1, r3]; muls r7, r6; adds r5, r7",
            "ldrsb r7, [r2, r3]; muls r7, r6; add r12, r7",
            "subs r3, #1; bpl 2b",
            "pop {{r6, r7}}; mov r3, r12",
            in("r0") input, in("r1") lanes[0], in("r2") lanes[1], inout("r3") taps - 1 => sums[1],
            in("r4") offset, inout("r5") sums[0], out("r12") _,
            options(readonly),
        );
    }
    sums
}

/// The arguments of [`slide_line`]. Steps are in bytes.
#[repr(C)]
struct SlideLine {
    weights: *const i32,
    taps: *const usize,
    step: usize,
    sums_end: *mut i32,
    input: *const i32,
    sums: *mut i32,
    taps_end: *const usize,
}

#[inline(always)]
pub(super) unsafe fn slide(slide: &Slide<'_>) {
    let Slide { input, weights, sums, rows, lines, taps, .. } = *slide;
    let mut args = SlideLine {
        weights: weights.cast(),
        taps: taps.as_ptr(),
        step: rows.step * 16,
        sums_end: sums,
        input: input.cast(),
        sums,
        taps_end: taps.as_ptr_range().end,
    };
    for _ in 0..lines.count {
        (args.sums, args.sums_end) =
            (args.sums_end, args.sums_end.wrapping_add(rows.count * WIDTH));
        // SAFETY: every tap of the line is staged and has weights, and the line has its sums.
        unsafe { slide_line(&args) };
        args.input = args.input.wrapping_add(lines.step * WIDTH);
    }
}

/// Sums the windows of one line.
#[unsafe(naked)]
unsafe extern "C" fn slide_line(args: &SlideLine) {
    kernel!(
        "ldm r0!, {{r1-r7}}",
        "push {{r1-r4}}", // the weights, the taps, the step, the end of the sums
        "mov lr, r6; mov r12, r7",
        "2: ldr r6, [sp]; ldr r7, [sp, #4]",
        "movs r0, #0; mov r8, r0; mov r9, r0; mov r10, r0; mov r11, r0",
        "3: ldm r7!, {{r4}}; adds r4, r5",
        "ldm r4!, {{r0, r1}}; ldm r6!, {{r2, r3}}",
        "muls r0, r2; add r8, r0; muls r1, r3; add r9, r1",
        "ldm r4!, {{r0, r1}}; ldm r6!, {{r2, r3}}",
        "muls r0, r2; add r10, r0; muls r1, r3; add r11, r1",
        "cmp r7, r12; bne 3b",
        "mov r0, r8; mov r1, r9; mov r2, r10; mov r3, r11",
        "mov r4, lr; stm r4!, {{r0-r3}}; mov lr, r4",
        "ldr r0, [sp, #8]; adds r5, r0",
        "ldr r0, [sp, #12]; cmp r4, r0; bne 2b",
        "add sp, #16",
    );
}

/// The arguments of [`rescale_lane`].
#[repr(C)]
struct Lane {
    /// Sums below it give the low bound, with no multiplication.
    floor: i32,
    row_step: usize,
    /// The low bound is that less the zero point, as is the high one.
    output: Output,
    /// In bytes.
    length: usize,
}

#[inline(never)]
pub(super) unsafe fn rescale<T: Integer, const STEP: usize>(args: &Rescale<T>) -> bool {
    let Output { zero_point, low, high } = args.output;
    let lane = Lane {
        floor: if low >= zero_point { 0 } else { i32::MIN },
        row_step: args.rows.step,
        output: Output { zero_point, low: low - zero_point, high: high - zero_point },
        length: 4 * STEP * args.rows.count,
    };
    // SAFETY: the arguments have been checked, so each row of a lane has a sum and an output.
    unsafe {
        match T::WIDE {
            true => portable::rescale::<T, STEP>(args),
            false => args
                .tame_lanes(|sums, scale, to| rescale_lane::<STEP>(sums, to.cast(), scale, &lane)),
        }
    }
}

/// Writes a tame lane. With no long multiply, the high word of the product is made of halves.
#[unsafe(naked)]
unsafe extern "C" fn rescale_lane<const STEP: usize>(
    sums: *const i32,
    to: *mut i8,
    scale: &[i32; 3],
    lane: &Lane,
) {
    kernel!(
        "ldm r3!, {{r4-r6}}; push {{r4-r6}}", // the floor, the step, the zero point
        "ldm r3!, {{r4-r6}}; mov r11, r4; mov r12, r5; adds r6, r0; mov lr, r6",
        "ldm r2!, {{r4-r6}}; mov r8, r4",
        "lsrs r3, r5, #15; lsls r2, r5, #1; uxth r2, r2", // the halves of twice the multiplier
        "negs r6, r6; mov r10, r6; movs r4, #1; lsls r4, r6; lsrs r4, #1; mov r9, r4",
        "2: ldr r4, [r0]; adds r0, #{step}; add r4, r8",
        "ldr r5, [sp]; cmp r4, r5; blt 4f",
        "uxth r5, r4; asrs r4, #16",
        "movs r6, r2; muls r6, r5; lsrs r6, #16; muls r5, r3",
        "movs r7, r2; muls r7, r4; adds r7, r6; muls r4, r3",
        "uxth r6, r7; asrs r7, #16; adds r4, r7; adds r5, r6; lsrs r5, #16; adcs r4, r5",
        // Less one where it is negative, a half rounds away from zero.
        "asrs r5, r4, #31; adds r4, r5; add r4, r9; mov r5, r10; asrs r4, r5",
        "cmp r4, r12; bgt 5f; cmp r4, r11; bge 3f",
        "4: mov r4, r11",
        "3: ldr r5, [sp, #8]; adds r4, r5; strb r4, [r1]",
        "ldr r5, [sp, #4]; adds r1, r5",
        "cmp r0, lr; bne 2b; b 6f",
        "5: mov r4, r12; b 3b",
        "6: add sp, #12";
        step = const 4 * STEP,
    );
}
