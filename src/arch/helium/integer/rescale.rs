//! `vqrdmulh` is the definition's first rounding of `i8` sums, and `vqdmulh` keeps all that the one
//! rounding of `i16` sums needs. `vrshl` then rounds halves upwards.

use crate::arch::integer::Integer;
use crate::arch::integer::projection::Projection;
use crate::arch::integer::sums::{Output, Rescale, Scale};

/// Whether negative halves have to round downwards. That makes no difference under a ReLU.
#[inline(always)]
fn is_signed<T: Integer>(output: Output) -> bool {
    !T::WIDE && output.low < output.zero_point
}

#[inline(always)]
pub unsafe fn rescale<T: Integer, const STEP: usize>(args: &Rescale<T>) -> bool {
    // SAFETY: the caller has checked the arguments.
    unsafe {
        // Four lanes are stored at once, so they have to be contiguous.
        match args.lanes.step == 1 {
            false => crate::arch::integer::portable::rescale::<T, STEP>(args),
            true if is_signed::<T>(args.output) => panels::<T, STEP, 1>(args) < 0,
            true => panels::<T, STEP, 0>(args) < 0,
        }
    }
}

/// Keeps the addresses of four scales, from those at `$first` on, in `q5`, and the way to the next
/// four in `r12`. It spoils `lr`, `q0` and `$first`, which is even.
macro_rules! address_scales {
    ($first:literal) => {
        concat!(
            concat!("mov lr, #0; vidup.u32 q0, lr, #8; vidup.u32 q5, ", $first, ", #{scale} - 8\n"),
            "vadd.i32 q5, q5, q0; mov r12, #4 * {scale}",
        )
    };
}

/// Loads the scales of the next of `$lanes` lanes, keeps the largest shift in `$largest`, and leaves
/// the predicate set for those lanes.
macro_rules! load_scales {
    ($lanes:literal, $largest:literal) => {
        concat!(
            concat!("vctp.32 ", $lanes, "; vpstttt\n"),
            "vldrwt.u32 q2, [q5]; vldrwt.u32 q3, [q5, #4]; vldrwt.u32 q4, [q5, #8]\n",
            concat!("vmaxvt.s32 ", $largest, ", q4; vadd.i32 q5, q5, r12"),
        )
    };
}

/// Takes the sums in `q0` to outputs at `$to`, with the zero point in `r8` and the clamp in `q6` and
/// `q7`. `$if` is `t` where the store is predicated.
macro_rules! scale {
    ($predicate:literal, $if:literal, $to:literal) => {
        concat!(
            "vadd.i32 q0, q0, q2\n",
            by_size!("vqrdmulh.s32 q0, q0, q3", "vqdmulh.s32 q0, q0, q3"),
            ".if {signed}; vshr.s32 q1, q0, #31; vqadd.s32 q0, q0, q1; .endif\n",
            "vrshl.s32 q0, q0, q4; vadd.i32 q0, q0, r8; vmax.s32 q0, q0, q6; vmin.s32 q0, q0, q7\n",
            $predicate,
            by_size!(
                concat!("vstrb", $if, ".32 q0, ", $to),
                concat!("vstrh", $if, ".32 q0, ", $to)
            ),
        )
    };
}

/// One row of a panel.
macro_rules! row {
    ($predicate:literal, $if:literal) => {
        concat!("vldrw.u32 q0, [r11], #{step}\n", scale!($predicate, $if, "[r7]"), "add r7, r5")
    };
}

/// Writes every lane as if it were tame, and returns the largest shift.
#[unsafe(naked)]
unsafe extern "C" fn panels<T, const STEP: usize, const SIGNED: usize>(args: &Rescale<T>) -> i32 {
    kernel!(
        "vpush {{d8-d15}}",
        "ldm r0, {{r0-r10}}",
        "vdup.32 q6, r9; vdup.32 q7, r10",
        ".if {bytes} == 2; lsls r5, #1; .endif",
        address_scales!("r2"),
        "mov r2, r0; mov r0, #-1; adds r9, r4, #1; lsr r9, #1",
        "2:",
        load_scales!("r6", "r0"),
        "mov r11, r2; mov r7, r3; subs r6, #4; blt 5f",
        // Two rows a turn, of which an odd number skips the first.
        "dls lr, r9; lsls r10, r4, #31; bne 4f",
        "3:", row!("", ""),
        "4:", row!("", ""),
        "le lr, 3b",
        "add r2, r2, r1, lsl #2; add r3, r3, #4 * {bytes}",
        "cmp r6, #0; bne 2b; b 7f",
        "5: dls lr, r4",
        "6:", row!("vpst\n", "t"),
        "le lr, 6b",
        "7: vpop {{d8-d15}}";
        bytes = const size_of::<T>(), step = const 4 * STEP, signed = const SIGNED,
        scale = const 4 * Scale::words(size_of::<T>()),
    );
}

#[inline(always)]
pub unsafe fn project<T: Integer>(args: &Projection<T>, _offset: i32) -> bool {
    // SAFETY: the caller has checked the arguments.
    unsafe {
        match is_signed::<T>(args.output) {
            true => project_panels::<T, 1>(args) < 0,
            false => project_panels::<T, 0>(args) < 0,
        }
    }
}

/// As [`panels`], for sums that it works out as it goes. A last lane stands in for a missing one.
#[unsafe(naked)]
unsafe extern "C" fn project_panels<T, const SIGNED: usize>(args: &Projection<T>) -> i32 {
    kernel!(
        "vpush {{d8-d15}}",
        "ldm r0, {{r1-r3, r5, r8-r12}}",
        "vdup.32 q6, r9; vdup.32 q7, r10",
        // What each panel starts with: four zeros, the input and the taps. Then the way from where the
        // loop leaves the last lane to the next panel, and the output.
        "negs r0, r5; and r0, #16 / {bytes} - 1; negs r0, r0",
        "push {{r0, r3}}; strd r12, r5, [sp, #-8]!; vmov.i32 q0, #0; vpush {{d0-d1}}",
        address_scales!("r2"),
        "mov r10, #-1",
        "cmp r11, #4; blt 4f",
        "2: ldm sp, {{r0, r2, r4, r6, r9, lr}}",
        "add r3, r1, lr; add r5, r3, lr; add r7, r5, lr",
        "3:",
        one_row!("4"),
        "5: vmov q0[2], q0[0], r0, r4; vmov q0[3], q0[1], r2, r6",
        load_scales!("r11", "r10"),
        "ldrd r1, r3, [sp, #24]; add r1, r7",
        scale!("vpst\n", "t", "[r3], #4 * {bytes}"),
        "str r3, [sp, #28]",
        "subs r11, #4; ble 6f; cmp r11, #4; bge 2b",
        "4: ldm sp, {{r0, r2, r4, r6, r9, lr}}",
        "add r3, r1, lr; add r5, r3, lr; mov r7, r5; cmp r11, #2; bgt 3b",
        "it lt; movlt r3, r1",
        one_row!("2"),
        "b 5b",
        "6: mov r0, r10; add sp, #32; vpop {{d8-d15}}";
        bytes = const size_of::<T>(), signed = const SIGNED,
        scale = const 4 * Scale::words(size_of::<T>()),
    );
}
