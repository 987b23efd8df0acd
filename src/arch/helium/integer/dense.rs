//! Dot products along the taps, in tiles of two rows by four lanes: 14 instructions for 128 products
//! of bytes. Only the eight even registers can hold a sum, and the six odd ones are the pointers. A
//! load that widens takes only a low register, so the weights have those.
//!
//! Inputs are staged as plain rows, or read where they are.

use core::ops::Range;

use crate::arch::Stretch;
use crate::arch::integer::product::{Pass, Tiling};
use crate::arch::integer::{Grid, Integer, Line, convert};

pub const PANEL: usize = 4;
/// The vectors of taps that a tile is unrolled for.
const VECTORS: usize = 18;

pub const TILING: Tiling = Tiling {
    tile: 2,
    enough_rows: 12,
    rows: 128,
    lanes: 64,
    depth: 16,
    taps: 16 * VECTORS,
    in_place: true,
};

pub const fn padded_rows(rows: usize) -> usize {
    rows
}

pub const fn staged_words(bytes: usize, rows: usize, taps: usize) -> usize {
    (bytes * rows * taps).div_ceil(4)
}

#[inline(always)]
pub unsafe fn stage<T: Integer>(
    mut inputs: Grid<'_, T>,
    runs: Stretch,
    _offset: i32,
    staged: *mut i32,
    [row, tap]: [usize; 2],
    room: usize,
) {
    let (size, mut to) = (size_of::<T>(), staged.cast::<T>().wrapping_add(row * room + tap));
    let bytes = inputs.columns.count * size;
    let whole = (bytes - 1) / 16;
    // SAFETY: the rows and their taps are within the room, and each row's last vector is predicated.
    unsafe {
        if inputs.columns.step != 1 {
            for _ in 0..runs.count {
                gather(inputs, to, room);
                (inputs.start, to) =
                    (inputs.start.wrapping_add(runs.steps[0]), to.wrapping_add(runs.steps[1]));
            }
            return;
        }
        let rows = inputs.rows;
        let args = Runs {
            rows: rows.count,
            row_gaps: [rows.step, room]
                .map(|step| step.wrapping_mul(size).wrapping_sub(16 * whole)),
            run_gaps: [
                rows.gap(runs.steps[0], size),
                Line::new(rows.count, room).gap(runs.steps[1], size),
            ],
            runs: runs.count,
            whole,
            rest: bytes - 16 * whole,
        };
        copy(inputs.start.cast(), to.cast(), &args);
    }
}

#[inline(never)]
unsafe fn gather<T: Integer>(inputs: Grid<'_, T>, to: *mut T, room: usize) {
    // SAFETY: the rows and their taps are within the room.
    unsafe { convert(inputs, 0, to, [room, 1]) }
}

/// The arguments of [`copy`]. Gaps are in bytes, first in the input and then in the copy.
#[repr(C)]
struct Runs {
    rows: usize,
    row_gaps: [usize; 2],
    run_gaps: [usize; 2],
    runs: usize,
    /// The vectors of a row before its last, and the bytes of that.
    whole: usize,
    rest: usize,
}

/// Copies runs of rows. Each row jumps into an unrolled copy, at its length from the end.
#[unsafe(naked)]
unsafe extern "C" fn copy(from: *const u8, to: *mut u8, args: &Runs) {
    kernel!(
        "ldm r2, {{r2-r9}}; vctp.8 r9",
        "adr r9, 5f + 1; sub r9, r9, r8, lsl #3",
        "2: dls lr, r2",
        "3: bx r9",
        ".rept {most}; vldrb.u8 q0, [r0], #16; vstrb.8 q0, [r1], #16; .endr",
        "5: vpstt; vldrbt.u8 q0, [r0]; vstrbt.8 q0, [r1]",
        "add r0, r3; add r1, r4",
        "le lr, 3b",
        "add r0, r5; add r1, r6",
        "subs r7, #1; bne 2b";
        most = const 2 * VECTORS - 1,
    );
}

#[inline(always)]
pub unsafe fn multiply<T: Integer>(staged: *mut T, room: usize, pass: Pass<'_>) {
    // SAFETY: the rows are staged.
    unsafe { multiply_rows(staged, room, &pass) }
}

#[inline(always)]
pub unsafe fn multiply_in_place<T: Integer>(inputs: Grid<'_, T>, pass: Pass<'_>) -> Option<()> {
    // SAFETY: the grid has the rows and the taps.
    unsafe { multiply_rows(inputs.start, inputs.rows.step, &pass) };
    Some(())
}

/// The arguments of [`tiles`]. Steps are in bytes.
#[repr(C)]
struct Tiles {
    weights: [*const i8; PANEL],
    /// From the end of a row's taps to the next tile's.
    gap: usize,
    /// Where the first row is after the last tile. It is 0 in the first unless each tile starts with a
    /// plain vector, and in the second unless it starts with a masked one and adds to nothing.
    ends: [usize; 3],
    /// How many vectors of the unrolled loop are jumped over.
    skipped: usize,
    sums: *mut i32,
    rows: [*const u8; 2],
    panels: usize,
    weights_step: usize,
    /// From the end of a panel's tiles to the next panel's sums.
    sums_gap: usize,
    /// The bytes of the first vector that are inputs. It starts early, so that the last one is full.
    mask: usize,
}

#[inline(always)]
unsafe fn multiply_rows<T: Integer>(inputs: *const T, step: usize, pass: &Pass<'_>) {
    let (lanes, taps, half) =
        (pass.weights.rows.count, pass.weights.columns.count, TILING.taps / 2);
    // SAFETY: between them these cover each row, lane and tap once.
    unsafe {
        if pass.rows > 1 && lanes >= PANEL {
            // The unrolled loop has room for half as many inputs of two bytes.
            let split = if T::WIDE && taps > half { half } else { taps };
            multiply_tiles(inputs, step, pass, 0..split);
            if split < taps {
                multiply_tiles(inputs, step, pass, split..taps);
            }
        }
        if pass.rows % 2 == 1 || !lanes.is_multiple_of(PANEL) {
            multiply_rest(inputs, step, pass);
        }
    }
}

/// Multiplies the pairs of rows by the whole panels, over some `taps`.
#[inline(always)]
unsafe fn multiply_tiles<T>(inputs: *const T, step: usize, pass: &Pass<'_>, taps: Range<usize>) {
    let (Pass { rows, weights, sums, adds }, size) = (*pass, size_of::<T>());
    let (vectors, adds) = ((taps.len() * size).div_ceil(16), adds || taps.start > 0);
    let early = vectors * 16 / size - taps.len();
    let row = inputs.wrapping_add(taps.start).wrapping_sub(early);
    let lane = weights.start.wrapping_add(taps.start).wrapping_sub(early);
    let end = row.wrapping_add((rows & !1) * step).addr();
    let args = Tiles {
        weights: core::array::from_fn(|index| lane.wrapping_add(index * weights.rows.step)),
        gap: (2 * size * step).wrapping_sub(16 * vectors),
        ends: [if adds || early > 0 { 0 } else { end }, if adds { 0 } else { end }, end],
        skipped: VECTORS - vectors,
        sums,
        rows: [row.cast(), row.wrapping_add(step).cast()],
        panels: weights.rows.count / PANEL,
        weights_step: PANEL * weights.rows.step,
        sums_gap: rows % 2 * 16,
        mask: 0xFFFF << (early * size),
    };
    // SAFETY: these rows and lanes have the taps and the sums. What is early is masked.
    unsafe { tiles::<T>(&args) };
}

/// Multiplies an odd last row by the whole panels, and every row by the lanes after those.
#[inline(never)]
unsafe fn multiply_rest<T>(inputs: *const T, step: usize, pass: &Pass<'_>) {
    let Pass { rows, weights, sums, adds } = *pass;
    let (Line { count: lanes, step: lane_step }, taps) = (weights.rows, weights.columns.count);
    let args = |count, [input_step, weights_step, sums_step]: [usize; 3]| Rows {
        taps,
        lane_step,
        count,
        input_step,
        weights_step,
        sums_step,
        adds: adds.into(),
    };
    let (panels, last) = (lanes / PANEL, rows - 1);
    // SAFETY: the last row and the last lanes have the taps and the sums.
    unsafe {
        if rows % 2 == 1 && panels > 0 {
            let args = args(panels, [0, PANEL * lane_step, 16 * rows]);
            each_row::<T, PANEL>(
                inputs.add(last * step),
                weights.start,
                sums.add(last * PANEL),
                &args,
            );
        }
        let each_row = match lanes % PANEL {
            1 => each_row::<T, 1>,
            2 => each_row::<T, 2>,
            3 => each_row::<T, 3>,
            _ => return,
        };
        let (weights, sums) =
            (weights.start.add(panels * PANEL * lane_step), sums.add(panels * PANEL * rows));
        each_row(inputs, weights, sums, &args(rows, [size_of::<T>() * step, 0, 16]));
    }
}

/// One vector of taps of a tile, 56 bytes long. Each load can overlap the product before it.
macro_rules! vector {
    ($add:literal) => {
        concat!(
            inputs!("", "q0", "r9"),
            weights!("", "q2", "r1"),
            dot!($add, "r0", "q0", "q2"),
            inputs!("", "q1", "r11"),
            dot!($add, "r8", "q1", "q2"),
            weights!("", "q3", "r3"),
            dot!($add, "r2", "q0", "q3"),
            weights!("", "q2", "r5"),
            dot!($add, "r10", "q1", "q3"),
            dot!($add, "r4", "q0", "q2"),
            weights!("", "q3", "r7"),
            dot!($add, "r12", "q1", "q2"),
            dot!($add, "r6", "q0", "q3"),
            dot!($add, "lr", "q1", "q3"),
        )
    };
}

/// The same under the mask.
macro_rules! masked_vector {
    ($add:literal) => {
        concat!(
            "vpstttt\n",
            inputs!("t", "q0", "r9"),
            inputs!("t", "q1", "r11"),
            weights!("t", "q2", "r1"),
            weights!("t", "q3", "r3"),
            dot!($add, "r0", "q0", "q2"),
            dot!($add, "r8", "q1", "q2"),
            dot!($add, "r2", "q0", "q3"),
            dot!($add, "r10", "q1", "q3"),
            "vpstt\n",
            weights!("t", "q2", "r5"),
            weights!("t", "q3", "r7"),
            dot!($add, "r4", "q0", "q2"),
            dot!($add, "r12", "q1", "q2"),
            dot!($add, "r6", "q0", "q3"),
            dot!($add, "lr", "q1", "q3"),
        )
    };
}

/// Multiplies pairs of rows by whole panels. Every register is taken, so it works on a copy of its
/// arguments on the stack, where `skipped` becomes the address to jump to.
#[unsafe(naked)]
unsafe extern "C" fn tiles<T>(args: &Tiles) {
    kernel!(
        "vldrw.u32 q0, [r0]; vldrw.u32 q1, [r0, #16]; vldrw.u32 q2, [r0, #32]; vldrw.u32 q3, [r0, #48]",
        "vpush {{d0-d7}}",
        "ldr r1, [sp, #32]; movs r2, #56; adr r3, 5f + 1; mla r1, r1, r2, r3; str r1, [sp, #32]",
        "ldr r1, [sp, #60]; vmsr p0, r1",
        "ldm sp, {{r1, r3, r5, r7, r8, r10, r12, lr}}; ldrd r9, r11, [sp, #40]",
        "b 7f",
        "2: ldr lr, [sp, #36]; ldm lr, {{r0, r2, r4, r6, r8, r10, r12, lr}}",
        masked_vector!("a"),
        "ldr pc, [sp, #32]",
        "3:",
        masked_vector!(""),
        "ldr pc, [sp, #32]",
        "4:",
        vector!(""),
        "ldr pc, [sp, #32]",
        "5: .rept {vectors} - 1",
        vector!("a"),
        ".endr",
        "ldr r5, [sp, #36]; stm r5!, {{r0, r2, r4, r6, r8, r10, r12, lr}}; str r5, [sp, #36]",
        "ldm sp, {{r1, r3, r5, r7, r8, r10, r12, lr}}",
        "add r9, r8; add r11, r8",
        "7: cmp r9, r10; blo 4b; cmp r9, r12; blo 3b; cmp r9, lr; blo 2b",
        // The next panel.
        "add r0, sp, #36; ldm r0, {{r0, r2, r4, r6, r9, r11}}",
        "add r1, r9; add r3, r9; add r5, r9; add r7, r9; stm sp, {{r1, r3, r5, r7}}",
        "add r0, r11; str r0, [sp, #36]; mov r9, r2; mov r11, r4",
        "subs r6, #1; str r6, [sp, #48]; bne 7b",
        "add sp, #64";
        bytes = const size_of::<T>(), vectors = const VECTORS,
    );
}

/// The arguments of [`each_row`]. Steps are in bytes, and from one turn to the next.
#[repr(C)]
struct Rows {
    taps: usize,
    lane_step: usize,
    count: usize,
    input_step: usize,
    weights_step: usize,
    sums_step: usize,
    adds: usize,
}

/// Multiplies one row by `LANES` lanes, `count` times.
#[unsafe(naked)]
unsafe extern "C" fn each_row<T, const LANES: usize>(
    input: *const T,
    weights: *const i8,
    sums: *mut i32,
    args: &Rows,
) {
    kernel!(
        "mov r11, r2; mov r12, r3; ldr r8, [r3, #8]; push {{r0, r1}}",
        "mov r9, r0",
        "2: ldr r0, [r12, #24]; cbz r0, 3f",
        "ldm r11, {{r0, r2, r4, r6}}; b 4f",
        "3: movs r2, #0; movs r4, #0; movs r6, #0",
        "4: ldrd lr, r10, [r12]",
        "add r3, r1, r10; add r5, r3, r10; add r7, r5, r10",
        one_row!("{lanes}"),
        "stm r11, {{r0, r2, r4, r6}}",
        "ldrd r9, r1, [sp]; ldrd r0, r2, [r12, #12]; ldr r4, [r12, #20]",
        "add r9, r0; add r1, r2; add r11, r4; strd r9, r1, [sp]",
        "subs r8, #1; bne 2b",
        "add sp, #8";
        bytes = const size_of::<T>(), lanes = const LANES,
    );
}
