//! The stages for Helium: blocks of four, two or one of the registers `q0` to `q3`.
//!
//! `r0` walks from tap to tap, and on to the next block, and `r1` from output to output.
//! `q4` holds a tap, `q5` the scale of
//! a mean and `q6` its shift. A block of one register is tail-predicated, so it may have any lanes.

use core::arch::asm;

use crate::arch::helium::replace_flags;
use crate::arch::pool::FEW_TAPS;
use crate::arch::pool::folds::{FloatMean, Fold, inverse};
use crate::arch::pool::job::{Job, Loop};

/// Assembly that repeats lines for each register `q\r` of a block.
macro_rules! each_register {
    ($($line:expr),*) => {
        concat!(".irp r, 0, 1, 2, 3\n.if \\r < {registers}\n", $($line, "\n",)* ".endif\n.endr")
    };
}

/// Assembly that loads the part of a tap that belongs to `q\r`.
macro_rules! load {
    ($load:literal, $to:literal) => {
        concat!($load, " ", $to, ", [r0, #\\r * {bytes}]")
    };
}

/// The bytes that the pointers move: to the next block, output, row of taps and tap. A loop moves
/// on after every tap and row, and an unrolled window only between them.
#[inline(always)]
fn moves<T, const SIDE: usize>(line: &Loop, [rows, columns]: &[Loop; 2]) -> [usize; 4] {
    let [down, across] = if SIDE > 0 { [SIDE - 1; 2] } else { [rows.count, columns.count] };
    let (row, window) = (across.wrapping_mul(columns.read), down.wrapping_mul(rows.read));
    let window = if SIDE > 0 { window.wrapping_add(row) } else { window };
    let bytes = |elements: usize| elements.wrapping_mul(size_of::<T>());
    let (next_block, next_row) = (line.read.wrapping_sub(window), rows.read.wrapping_sub(row));
    [bytes(next_block), bytes(line.write), bytes(next_row), bytes(columns.read)]
}

/// Defines `$name(job, scale, shift)`, which pools all of a job in lanes of `$bits` bits.
macro_rules! stages {
    (
        $name:ident: $type:ident in $bits:literal, $load:literal, $store:literal;
        start $start:expr; fold $fold:literal; finish $($finish:expr),*
    ) => {
        #[inline(always)]
        fn $name<const SIDE: usize>(job: &mut Job<'_, $type, SIDE>, scale: u32, shift: i32) {
            const LANES: usize = 128 / $bits;

            /// Pools the blocks of `width` lanes, which fill all the registers if there are
            /// several.
            #[inline(always)]
            fn stage<const REGISTERS: usize, const SIDE: usize>(
                job: &mut Job<'_, $type, SIDE>,
                width: usize,
                scale: u32,
                shift: i32,
            ) {
                let taps = job.taps();
                job.take(width, &|input, output, line| {
                    let [rows, columns] = taps;
                    let [next_block, next_output, next_row, next_column] =
                        moves::<$type, SIDE>(line, taps);
                    // SAFETY: `cfg(helium)` says that the core has these instructions. They reach
                    // only the `width` lanes of the job's taps and outputs, which are in bounds.
                    unsafe {
                        asm!(
                            ".cpu cortex-m55",
                            // The compiler sizes a block by its text, to place branches and
                            // constants.
                            ".if 0", ".space 512", ".endif",
                            ".if {scales}",
                            "vdup.32 q5, {rows_left}", "vdup.32 q6, {columns_left}",
                            ".endif",
                            ".if {registers} == 1",
                            // Lanes that are left out must not hold a float that raises a flag.
                            "vmov.i32 q0, #0",
                            concat!("dlstp.", $bits, " lr, lr"),
                            ".endif",
                            "2:",
                            ".if {side}",
                            each_register!(load!($load, "q\\r")),
                            ".irp tap, 1, 2, 3, 4, 5, 6, 7, 8",
                            ".if \\tap < {side} * {side}",
                            ".if \\tap % {side}", "add r0, {next_column}",
                            ".else", "add r0, {next_row}", ".endif",
                            each_register!(load!($load, "q4"), $fold),
                            ".endif",
                            ".endr",
                            ".else",
                            each_register!($start),
                            "mov {rows_left}, {rows}",
                            "3:",
                            ".if {registers} == 1", "mov {columns_left}, {columns}",
                            ".else", "dls lr, {columns}", ".endif",
                            "4:",
                            each_register!(load!($load, "q4"), $fold),
                            "add r0, {next_column}",
                            ".if {registers} == 1", "subs {columns_left}, #1", "bne 4b",
                            ".else", "le lr, 4b", ".endif",
                            "add r0, {next_row}",
                            "subs {rows_left}, #1",
                            "bne 3b",
                            ".endif",
                            each_register!(
                                $($finish,)* concat!($store, " q\\r, [r1, #\\r * {bytes}]")
                            ),
                            "add r0, {next_block}",
                            "add r1, {next_output}",
                            "subs {blocks}, #1",
                            "bne 2b",
                            ".if {registers} == 1", "lctp", ".endif",
                            registers = const REGISTERS,
                            side = const SIDE,
                            bytes = const LANES * size_of::<$type>(),
                            scales = const !stringify!($($finish)*).is_empty() as u8,
                            blocks = inout(reg) line.count => _,
                            next_block = in(reg) next_block,
                            next_output = in(reg) next_output,
                            next_row = in(reg) next_row,
                            next_column = in(reg) next_column,
                            rows = in(reg) rows.count,
                            columns = in(reg) columns.count,
                            // Until they count taps, these two carry the constants.
                            rows_left = inout(reg) scale => _,
                            columns_left = inout(reg) shift => _,
                            // A load that widens, and a store that narrows, take only low
                            // registers.
                            inout("r0") input => _,
                            inout("r1") output => _,
                            inout("lr") width => _,
                            out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _,
                            out("d5") _, out("d6") _, out("d7") _, out("d8") _, out("d9") _,
                            out("d10") _, out("d11") _, out("d12") _, out("d13") _,
                            options(nostack),
                        );
                    }
                    Some(())
                });
            }

            if job.lanes() >= 4 * LANES {
                stage::<4, SIDE>(job, 4 * LANES, scale, shift);
            }
            if job.lanes() >= 2 * LANES {
                stage::<2, SIDE>(job, 2 * LANES, scale, shift);
            }
            while job.lanes() > 0 {
                stage::<1, SIDE>(job, job.lanes().min(LANES), scale, shift);
            }
        }
    };
}

stages! {
    byte_maxima: i8 in 8, "vldrb.8", "vstrb.8";
    start "vmov.i8 q\\r, #0x80"; fold "vmax.s8 q\\r, q\\r, q4"; finish
}
stages! {
    half_maxima: i16 in 16, "vldrh.16", "vstrh.16";
    start "vmov.i16 q\\r, #0x8000"; fold "vmax.s16 q\\r, q\\r, q4"; finish
}
stages! {
    float_maxima: f32 in 32, "vldrw.32", "vstrw.32";
    start "vmvn.i32 q\\r, #0x7FFFFF"; fold "vpt.f32 gt, q4, q\\r\nvmovt q\\r, q4"; finish
}
stages! {
    few_byte_means: i8 in 16, "vldrb.s16", "vstrb.16";
    start "vmov.i16 q\\r, #0"; fold "vadd.i16 q\\r, q\\r, q4"; finish "vqrdmulh.s16 q\\r, q\\r, q5"
}
stages! {
    byte_means: i8 in 16, "vldrb.s16", "vstrb.16";
    start "vmov.i16 q\\r, #0"; fold "vadd.i16 q\\r, q\\r, q4";
    // An odd number of lanes would predicate half of a wide one away.
    finish ".if {registers} == 1", "lctp", ".endif",
        "vmovlt.s16 q4, q\\r", "vqrdmulh.s32 q4, q4, q5", "vmovlb.s16 q\\r, q\\r",
        "vqrdmulh.s32 q\\r, q\\r, q5", "vmovnt.i32 q\\r, q4",
        ".if {registers} == 1", "dlstp.16 lr, lr", ".endif"
}
stages! {
    many_byte_means: i8 in 32, "vldrb.s32", "vstrb.32";
    start "vmov.i32 q\\r, #0"; fold "vadd.i32 q\\r, q\\r, q4";
    finish "vqdmulh.s32 q\\r, q\\r, q5", "vrshl.s32 q\\r, q\\r, q6"
}
stages! {
    half_means: i16 in 32, "vldrh.s32", "vstrh.32";
    start "vmov.i32 q\\r, #0"; fold "vadd.i32 q\\r, q\\r, q4"; finish "vqrdmulh.s32 q\\r, q\\r, q5"
}
stages! {
    many_half_means: i16 in 32, "vldrh.s32", "vstrh.32";
    start "vmov.i32 q\\r, #0"; fold "vadd.i32 q\\r, q\\r, q4";
    finish "vqdmulh.s32 q\\r, q\\r, q5", "vrshl.s32 q\\r, q\\r, q6"
}
stages! {
    multiplied_means: f32 in 32, "vldrw.32", "vstrw.32";
    start "vmov.i32 q\\r, #0x80000000"; fold "vadd.f32 q\\r, q\\r, q4";
    finish "vmul.f32 q\\r, q\\r, q5"
}
stages! {
    divided_means: f32 in 32, "vldrw.32", "vstrw.32";
    start "vmov.i32 q\\r, #0x80000000"; fold "vadd.f32 q\\r, q\\r, q4";
    // Helium does not divide, but its registers are those of the scalar unit.
    finish ".irp s, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15", ".if \\s / 4 == \\r",
        "vdiv.f32 s\\s, s\\s, s20", ".endif", ".endr"
}

#[inline(always)]
pub(super) fn max_i8<const SIDE: usize>(job: &mut Job<'_, i8, SIDE>) {
    byte_maxima(job, 0, 0);
}

#[inline(always)]
pub(super) fn max_i16<const SIDE: usize>(job: &mut Job<'_, i16, SIDE>) {
    half_maxima(job, 0, 0);
}

#[inline(always)]
pub(super) fn max_f32<const SIDE: usize>(job: &mut Job<'_, f32, SIDE>) {
    unless_special(job, |job| float_maxima(job, 0, 0));
}

/// The most bytes that a 16-bit sum holds.
const MOST_BYTES: usize = 256;

#[inline(always)]
pub(super) fn mean_i8<const SIDE: usize>(job: &mut Job<'_, i8, SIDE>) {
    if SIDE > 0 {
        few_byte_means(job, inverse(job.count(), 15) * 0x1_0001, 0);
    } else if job.count() <= MOST_BYTES {
        byte_means(job, short_inverse(job.count()), 0);
    }
}

#[inline(always)]
pub(super) fn long_mean_i8(job: &mut Job<'_, i8, 0>) {
    if job.count() > MOST_BYTES {
        let (scale, shift) = long_inverse(job.count());
        many_byte_means(job, scale, shift);
    }
}

#[inline(always)]
pub(super) fn mean_i16<const SIDE: usize>(job: &mut Job<'_, i16, SIDE>) {
    if job.count() <= FEW_TAPS {
        half_means(job, short_inverse(job.count()), 0);
    }
}

#[inline(always)]
pub(super) fn long_mean_i16(job: &mut Job<'_, i16, 0>) {
    let (scale, shift) = long_inverse(job.count());
    many_half_means(job, scale, shift);
}

#[inline(always)]
pub(super) fn mean_f32<const SIDE: usize>(job: &mut Job<'_, f32, SIDE>) {
    let FloatMean { multiplies, scale } = FloatMean::new(job.count());
    unless_special(job, |job| match multiplies {
        true => multiplied_means(job, scale.to_bits(), 0),
        false => divided_means(job, scale.to_bits(), 0),
    });
}

/// The [`inverse`] at 31 bits. That of 1 falls just short, which rounding makes up for.
#[inline(always)]
fn short_inverse(count: usize) -> u32 {
    inverse(count, 31).min(i32::MAX as u32)
}

/// The [`inverse`] at as many more bits as an `i32` holds, and the shift that takes those off.
#[inline(always)]
fn long_inverse(count: usize) -> (u32, i32) {
    let count = count.max(2) as u32;
    let more = (count - 1).checked_ilog2().unwrap_or(0);
    let (high, rest) = ((1 << 31) / count, (1 << 31) % count);
    ((high << more) + (rest << more) / count + 1, -(more as i32))
}

/// Runs `pool`, but leaves the job to the next stage if a subnormal number was flushed to zero, as
/// Helium always does, or a NaN was compared. The status register tells.
#[inline(always)]
fn unless_special<'a, const SIDE: usize>(
    job: &mut Job<'a, f32, SIDE>,
    pool: impl FnOnce(&mut Job<'a, f32, SIDE>),
) {
    let (mut attempt, before) = (job.clone(), replace_flags(0));
    pool(&mut attempt);
    if replace_flags(before) == 0 {
        *job = attempt;
    }
}
