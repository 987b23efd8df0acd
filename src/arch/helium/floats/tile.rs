//! The `f32` kernel for Helium, in tiles of up to three rows by two vectors. Stable Rust has no
//! vector type for it, so a tile is written whole, and not over a [`Register`](crate::arch::generic::Register).

use core::arch::naked_asm;

use super::FLUSHED;

pub const LANES: usize = 4;
pub const ROWS: usize = 3;

// How a tile reads its inputs. The first three give every lane the same one.
/// Taps are contiguous, and are loaded two at a time.
pub const PAIRS: usize = 0;
/// Rows are contiguous, and are loaded together.
pub const COLUMN: usize = 1;
pub const STRIDED: usize = 2;
/// Each lane has its own. A tile of two vectors has all its lanes.
pub const LANEWISE: usize = 3;
/// There is one lane, and a vector holds four of its taps.
pub const ALONG: usize = 4;

/// The arguments of [`tiles`], which moves `input` and `output` on. Steps are in bytes.
#[repr(C)]
pub struct Tiles {
    pub input: *const u32,
    pub weights: *const u32,
    pub row_step: usize,
    pub tap_steps: [usize; 2],
    pub taps: usize,
    pub bias: *const u32,
    pub runs: *const [usize; 2],
    pub runs_end: *const [usize; 2],
    pub output: *mut u32,
    pub output_step: usize,
    /// Bit 0 adds what the output holds, and bits 1 and 2 apply the bounds.
    pub ending: usize,
    pub bounds: [u32; 2],
    pub count: usize,
    /// The lanes of the last vector. The others are neither written nor, if each has its own, read.
    pub last: usize,
}

pub type Kernel = unsafe extern "C" fn(&mut Tiles);
/// For each number of vectors, and of rows.
pub type Kernels = [[Kernel; ROWS]; 2];

pub const fn kernels<const READING: usize>() -> Kernels {
    [
        [tiles::<1, 1, READING>, tiles::<2, 1, READING>, tiles::<3, 1, READING>],
        [tiles::<1, 2, READING>, tiles::<2, 2, READING>, tiles::<3, 2, READING>],
    ]
}

/// Repeats the `lines` for each row of the tile, with its two registers of sums as `\first` and
/// `\second`, its pointer as `\from` and a register for its input as `\x`.
macro_rules! each_row {
    ($($line:expr),*) => {
        concat!(
            each_row!(@ 0, "q0", "q1", "r1", "r10", $($line),*),
            each_row!(@ 1, "q2", "q3", "r2", "r11", $($line),*),
            each_row!(@ 2, "q4", "q5", "r3", "r12", $($line),*),
        )
    };
    (@ $row:literal, $first:literal, $second:literal, $from:literal, $x:literal, $($line:expr),*) => {
        concat!(
            ".if {rows} > ", $row, "\n",
            ".irp first, ", $first, "\n.irp second, ", $second, "\n.irp from, ", $from, "\n.irp x, ", $x, "\n",
            $($line, "\n",)*
            ".endr\n.endr\n.endr\n.endr\n.endif\n",
        )
    };
}

/// The `line`, if the tile has a second vector.
macro_rules! if_wide {
    ($line:literal) => {
        concat!(".if {vectors} > 1\n", $line, "\n.endif")
    };
}

/// Loads a tap's weights.
macro_rules! weights {
    () => {
        concat!("vldrw.u32 q6, [r4]\n", if_wide!("vldrw.u32 q7, [r4, #16]"), "\nadd r4, r9")
    };
}

/// Adds the products of the weights and each row's input, which `$load` loads.
macro_rules! multiply {
    ($load:literal) => {
        each_row!($load, r"vfma.f32 \first, q6, \x", if_wide!(r"vfma.f32 \second, q7, \x"))
    };
}

/// Moves each sum that is `$beyond` the bound in `$bound` to it. NaN is beyond neither.
macro_rules! clamp {
    ($order:literal) => {
        each_row!(
            concat!(
                ".irp sum, ",
                r"\first",
                "\nvpt.f32 gt, ",
                $order,
                "\n",
                r"vmovt \sum, q6",
                "\n.endr"
            ),
            concat!(
                ".if {vectors} > 1\n.irp sum, ",
                r"\second",
                "\nvpt.f32 gt, ",
                $order,
                "\n",
                r"vmovt \sum, q6",
                "\n.endr\n.endif"
            )
        )
    };
}

/// Computes `args.count` tiles, one below the other, and counts them off. It stops at one in which a
/// number was [`FLUSHED`], with nothing of it written.
#[unsafe(naked)]
unsafe extern "C" fn tiles<const ROWS: usize, const VECTORS: usize, const READING: usize>(
    args: &mut Tiles,
) {
    naked_asm!(
        ".cpu cortex-m55",
        "push {{r4-r11, lr}}; vpush {{d8-d15}}",
        "2: ldrd r1, r5, [r0, #24]",
        ".if {reading} >= {lanewise}; ldr r2, [r0, #60]; vctp.32 r2; .endif",
        ".if {reading} == {along}",
        each_row!(r"vpst; vldrwt.u32 \first, [r1]"),
        ".else",
        each_row!(r"vldrw.u32 \first, [r1]", if_wide!(r"vldrw.u32 \second, [r1, #16]")),
        ".endif",
        "b 6f",
        // A run: the rows are at r1 to r3, the weights at r4, and the steps of a tap in r8 and r9.
        "3: ldm r0, {{r2, r3, r7, r8, r9, lr}}; ldrd r1, r4, [r5], #8",
        "add r1, r2, r1, lsl #2; add r4, r3, r4, lsl #2",
        ".if {reading} != {column}; adds r2, r1, r7; adds r3, r2, r7; .endif",
        ".if {reading} == {pairs}",
        "lsrs lr, lr, #1; bcc 4f",
        weights!(),
        multiply!(r"ldr \x, [\from], #4"),
        "4: wls lr, lr, 6f",
        "5: ldrd r10, r6, [r1], #8",
        ".if {rows} > 1; ldrd r11, r7, [r2], #8; .endif",
        ".if {rows} > 2; ldrd r12, r8, [r3], #8; .endif",
        weights!(),
        multiply!(""),
        weights!(),
        "vfma.f32 q0, q6, r6", if_wide!("vfma.f32 q1, q7, r6"),
        ".if {rows} > 1; vfma.f32 q2, q6, r7", if_wide!("vfma.f32 q3, q7, r7"), ".endif",
        ".if {rows} > 2; vfma.f32 q4, q6, r8", if_wide!("vfma.f32 q5, q7, r8"), ".endif",
        ".elseif {reading} == {lanewise}",
        "dls lr, lr",
        "5: vldrw.u32 q6, [r4]",
        each_row!(
            r".if {vectors} > 1; vldrw.u32 q7, [\from]; .else; vpst; vldrwt.u32 q7, [\from]; .endif",
            r"vfma.f32 \first, q7, q6"
        ),
        if_wide!("vldrw.u32 q6, [r4, #16]"),
        each_row!(if_wide!(r"vldrw.u32 q7, [\from, #16]; vfma.f32 \second, q7, q6"), r"add \from, r8"),
        "add r4, r9",
        ".elseif {reading} == {along}",
        "dlstp.32 lr, lr",
        "5: vldrw.u32 q6, [r4], #16",
        each_row!(r"vldrw.u32 q7, [\from], #16; vfma.f32 \first, q7, q6"),
        ".else",
        "dls lr, lr",
        "5:",
        ".if {rows} == 1 || {reading} == {strided}; ldr r10, [r1]",
        ".if {rows} > 1; ldr r11, [r1, r7]; .endif",
        ".if {rows} > 2; ldr r12, [r1, r7, lsl #1]; .endif",
        ".elseif {rows} == 2; ldrd r10, r11, [r1]",
        ".else; ldm r1, {{r10-r12}}",
        ".endif",
        "add r1, r8",
        weights!(),
        multiply!(""),
        ".endif",
        ".if {reading} == {along}; letp lr, 5b; .else; le lr, 5b; .endif",
        "6: ldr r1, [r0, #32]; cmp r5, r1; bne 3b",
        ".if {reading} == {along}",
        each_row!(r"vrev64.32 q6, \first; vadd.f32 q6, q6, \first; vmov r1, s26; vadd.f32 \first, q6, r1"),
        ".endif",
        // The end: the rows of the output are at r1 to r3.
        "add r1, r0, #36; ldm r1, {{r1, r4-r9}}",
        "adds r2, r1, r4; adds r3, r2, r4",
        "lsrs r5, #1; bcc 7f",
        "vctp.32 r9",
        each_row!(
            if_wide!(r"vldrw.u32 q6, [\from]; vadd.f32 \first, \first, q6"),
            r"vpst; vldrwt.u32 q7, [\from, #16 * {vectors} - 16]",
            r".if {vectors} > 1; vadd.f32 \second, \second, q7; .else; vadd.f32 \first, \first, q7; .endif"
        ),
        "7: lsrs r5, #1; bcc 8f",
        "vdup.32 q6, r6",
        clamp!(r"q6, \sum"),
        "8: cbz r5, 9f",
        "vdup.32 q6, r7",
        clamp!(r"\sum, q6"),
        "9: vmrs r5, fpscr; tst r5, #{flushed}; bne 20f",
        "vctp.32 r9",
        each_row!(
            if_wide!(r"vstrw.32 \first, [\from]; vpst; vstrwt.32 \second, [\from, #16]"),
            r".if {vectors} == 1; vpst; vstrwt.32 \first, [\from]; .endif"
        ),
        "movs r5, #{rows}; mla r1, r4, r5, r1; str r1, [r0, #36]",
        "ldr r1, [r0]; ldr r4, [r0, #8]; mla r1, r4, r5, r1; str r1, [r0]",
        "subs r8, #1; str r8, [r0, #56]; bne 2b",
        "20: vpop {{d8-d15}}; pop {{r4-r11, pc}}",
        rows = const ROWS, vectors = const VECTORS, reading = const READING,
        pairs = const PAIRS, column = const COLUMN, strided = const STRIDED, lanewise = const LANEWISE, along = const ALONG, flushed = const FLUSHED,
    );
}
