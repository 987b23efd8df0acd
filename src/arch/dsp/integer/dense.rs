//! Tiles of four rows by two lanes: 11 instructions for 16 products.
//!
//! Inputs are staged as `[pair of taps][row]`, always with room for [`ROWS`] rows, so that the step
//! from pair to pair is a constant. The weights of two lanes are widened beside them.

use super::{offsets, padded_rows};
use crate::arch::Stretch;
use crate::arch::integer::product::{Pass, Tiling};
use crate::arch::integer::{Grid, Integer, Line, convert, portable};

pub const PANEL: usize = 2;
pub const ROWS: usize = 24;

pub const TILING: Tiling = Tiling {
    tile: 4,
    enough_rows: ROWS,
    rows: ROWS,
    lanes: 32,
    depth: 4,
    taps: 128,
    in_place: false,
};

pub const fn staged_words(_bytes: usize, _rows: usize, taps: usize) -> usize {
    2 * taps.div_ceil(4) * (ROWS + PANEL)
}

/// Stages `quads` times four taps of two rows.
#[inline(always)]
unsafe fn stage_two<T>(rows: [*const T; 2], quads: usize, offset: i32, to: *mut i32) {
    // SAFETY: the caller has the inputs, at least four of each row, and room for the words.
    unsafe {
        dsp!(
            "lsrs {quads}, {quads}, #1; bcs 3f",
            "subs {quads}, #1",
            "2:",
            load_pairs!("{first}", "{a}", "{c}"),
            load_pairs!("{second}", "{b}", "{d}"),
            "strd {a}, {b}, [{to}], #{step}; strd {c}, {d}, [{to}], #{step}",
            "3:",
            load_pairs!("{first}", "{a}", "{c}"),
            load_pairs!("{second}", "{b}", "{d}"),
            "strd {a}, {b}, [{to}], #{step}; strd {c}, {d}, [{to}], #{step}",
            "subs {quads}, #1; bpl 2b",
            first = inout(reg) rows[0] => _, second = inout(reg) rows[1] => _,
            quads = inout(reg) quads => _, offsets = inout(reg) offsets(offset) => _,
            to = inout(reg) to => _, a = out(reg) _, b = out(reg) _, c = out(reg) _, d = out(reg) _,
            bytes = const size_of::<T>(), step = const 4 * ROWS,
            options(nostack),
        );
    }
}

/// Where a tap is in the first row, in halves, if a pair has `rows` rows.
#[inline(always)]
fn tap_place(tap: usize, rows: usize) -> usize {
    (tap / 4 * 2 + tap % 2) * 2 * rows + tap / 2 % 2
}

#[inline(never)]
pub unsafe fn stage<T: Integer>(
    mut inputs: Grid<'_, T>,
    runs: Stretch,
    offset: i32,
    staged: *mut i32,
    [row, tap]: [usize; 2],
    _room: usize,
) {
    for run in 0..runs.count {
        // SAFETY: the run is within the room.
        unsafe { stage_run(inputs, offset, staged.add(row), tap + run * runs.steps[1]) };
        inputs.start = inputs.start.wrapping_add(runs.steps[0]);
    }
}

/// Stages the taps between two multiples of four along the rows, and the others down them.
#[inline(always)]
unsafe fn stage_run<T: Integer>(inputs: Grid<'_, T>, offset: i32, staged: *mut i32, tap: usize) {
    let (rows, taps) = (inputs.rows, inputs.columns.count);
    let head = if inputs.columns.step == 1 { taps.min(tap.wrapping_neg() % 4) } else { taps };
    let quads = (taps - head) / 4;
    if quads > 0 {
        let (mut from, mut to) =
            (inputs.start.wrapping_add(head), staged.wrapping_add((tap + head) / 2 * ROWS));
        // SAFETY: the rows and their taps are within the room.
        unsafe {
            for _ in 0..rows.count / 2 {
                let second = from.wrapping_add(rows.step);
                stage_two([from, second], quads, offset, to);
                (from, to) = (second.wrapping_add(rows.step), to.wrapping_add(2));
            }
            if rows.count % 2 == 1 {
                dsp!(
                    "2:",
                    load_pairs!("{from}", "{even}", "{odd}"),
                    "str {even}, [{to}], #{step}; str {odd}, [{to}], #{step}",
                    "subs {quads}, #1; bne 2b",
                    from = inout(reg) from => _, to = inout(reg) to => _, quads = inout(reg) quads => _,
                    offsets = inout(reg) offsets(offset) => _, even = out(reg) _, odd = out(reg) _,
                    bytes = const size_of::<T>(), step = const 4 * ROWS,
                    options(nostack),
                );
            }
        }
    }
    for index in 0..taps - 4 * quads {
        let column = if index < head { index } else { index + 4 * quads };
        let to = staged.cast::<i16>().wrapping_add(tap_place(tap + column, ROWS));
        let start = inputs.start.wrapping_add(column * inputs.columns.step);
        // SAFETY: the tap is one of the grid's, and it and its rows are within the room.
        unsafe {
            convert(
                Grid { start, rows: Line::new(1, 0), columns: rows, ..inputs },
                offset,
                to,
                [0, 2],
            )
        };
    }
}

/// The arguments of [`tiles`]. Steps are in bytes.
#[repr(C)]
struct Tiles {
    /// From the end of a tile's taps back to the next tile.
    rewind: usize,
    /// Where the inputs are at the end of the last tile, once rewound.
    end: *const i32,
    adds: usize,
    weights: *const i32,
    weights_end: *const i32,
    /// How many pairs of taps of the unrolled loop are jumped over.
    skipped: usize,
    inputs: *const i32,
}

#[inline(never)]
pub unsafe fn multiply<T>(staged: *mut T, room: usize, pass: Pass<'_>) {
    let staged = staged.cast::<i32>();
    let taps = pass.weights.columns.count;
    // SAFETY: both lanes of a panel have these taps, and there is room for them.
    unsafe {
        multiply_with(staged, room, pass, taps, |lanes, widened| {
            if taps >= 4 {
                widen(lanes, taps / 4, widened);
            }
            if !taps.is_multiple_of(4) {
                widen_last(lanes, taps, widened);
            }
        });
    }
}

/// Multiplies `taps` taps, whose weights `widen` writes for the two lanes of each panel.
#[inline(always)]
pub unsafe fn multiply_with(
    staged: *mut i32,
    room: usize,
    Pass { rows, weights, mut sums, adds }: Pass<'_>,
    taps: usize,
    widen: impl Fn([*const i8; 2], *mut i32),
) {
    // One or two rows after the tiles are quicker alone than as a tile.
    let tiled = (rows + 1) & !3;
    let pairs = 2 * taps.div_ceil(4);
    let widened = staged.wrapping_add(2 * room.div_ceil(4) * ROWS);
    let args = Tiles {
        rewind: 4 * (pairs * ROWS - 4),
        end: staged.wrapping_add(tiled),
        adds: adds.into(),
        weights: widened,
        weights_end: widened.wrapping_add(pairs * PANEL),
        skipped: (pairs - usize::from(!adds)).wrapping_neg() % 16,
        inputs: staged,
    };
    for panel in 0..weights.rows.count.div_ceil(PANEL) {
        widen(portable::pair(weights, panel), widened);
        // SAFETY: the room has these pairs of inputs and of weights, and the panel has its sums.
        unsafe {
            if tiled > 0 {
                tiles(&args, sums);
            }
            for row in tiled..rows {
                lone_row(&args, staged.add(row), sums.add(row * PANEL).cast());
            }
        }
        sums = sums.wrapping_add(padded_rows(rows) * PANEL);
    }
}

/// Widens `quads` times four weights of two lanes.
#[inline(always)]
pub unsafe fn widen(lanes: [*const i8; 2], quads: usize, to: *mut i32) {
    // SAFETY: the caller has the weights, at least four of each lane, and room for the words.
    unsafe {
        dsp!(
            "lsrs {quads}, {quads}, #1; bcs 3f",
            "subs {quads}, #1",
            ".irp label, 2, 3",
            r"\label: ldr r2, [{first}], #4; ldr r3, [{second}], #4",
            "sxtb16 r0, r2; sxtb16 r1, r3; sxtb16 r2, r2, ror #8; sxtb16 r3, r3, ror #8",
            "stm {to}!, {{r0-r3}}",
            ".endr",
            "subs {quads}, #1; bpl 2b",
            first = inout(reg) lanes[0] => _, second = inout(reg) lanes[1] => _,
            quads = inout(reg) quads => _, to = inout(reg) to => _,
            out("r0") _, out("r1") _, out("r2") _, out("r3") _,
            options(nostack),
        );
    }
}

/// Widens the weights after the last whole four, and zeros after them, which cancel stale inputs.
#[inline(never)]
unsafe fn widen_last(lanes: [*const i8; 2], taps: usize, widened: *mut i32) {
    let mut last = [0_u32; PANEL];
    // SAFETY: both lanes have these taps, and there is room for four more after the whole ones.
    unsafe {
        for tap in (taps & !3..taps).rev() {
            unrolled!(lane in 0..PANEL => { last[lane] = last[lane] << 8 | u32::from(lanes[lane].add(tap).read() as u8) });
        }
        let [first, second] = &last;
        let lanes = [core::ptr::from_ref(first).cast(), core::ptr::from_ref(second).cast()];
        widen(lanes, 1, widened.add(taps & !3));
    }
}

/// One pair of taps of a tile, 44 bytes long. `$multiply` takes a sum, an input and a weight.
macro_rules! pair {
    ($multiply:ident) => {
        concat!(
            "ldrd r8, r9, [lr], #8; ldrd r10, r11, [r12, #8]\n",
            $multiply!("r4", "r10", "r8"),
            $multiply!("r5", "r10", "r9"),
            $multiply!("r6", "r11", "r8"),
            $multiply!("r7", "r11", "r9"),
            "ldrd r10, r11, [r12], #{step}\n",
            $multiply!("r0", "r10", "r8"),
            $multiply!("r1", "r10", "r9"),
            $multiply!("r2", "r11", "r8"),
            $multiply!("r3", "r11", "r9"),
        )
    };
}

macro_rules! start {
    ($sum:literal, $x:literal, $w:literal) => {
        concat!("smuad ", $sum, ", ", $x, ", ", $w, "\n")
    };
}

macro_rules! add {
    ($sum:literal, $x:literal, $w:literal) => {
        concat!("smlad ", $sum, ", ", $x, ", ", $w, ", ", $sum, "\n")
    };
}

/// Multiplies tiles of four rows by one panel. Every register is taken, so the loops count on the stack.
#[unsafe(naked)]
unsafe extern "C" fn tiles(args: &Tiles, sums: *mut i32) {
    kernel!(
        "mov r8, r1",
        "ldm r0, {{r0-r5, r12}}",
        "adr r6, 4f + 1; movs r7, #44; mla r5, r5, r7, r6",
        // The rewind, the end, whether it adds, the weights, their end, the entry, the sums.
        "push {{r0-r5, r8}}",
        "mov lr, r3",
        "cbz r2, 3f",
        "2: ldm r8, {{r0-r7}}",
        "ldr pc, [sp, #20]",
        "3:",
        pair!(start),
        "ldr pc, [sp, #20]",
        "4: .rept 16",
        pair!(add),
        ".endr",
        "ldrd r9, r8, [sp, #16]; cmp lr, r9; bne 4b",
        "ldr r8, [sp, #24]; stm r8!, {{r0-r7}}; str r8, [sp, #24]",
        "ldm sp, {{r0-r2, lr}}",
        "sub r12, r0; cmp r12, r1; beq 5f",
        "cmp r2, #0; beq 3b; b 2b",
        "5: add sp, #28";
        step = const 4 * ROWS,
    );
}

/// Multiplies one row by one panel.
#[inline(never)]
unsafe fn lone_row(args: &Tiles, input: *const i32, to: *mut [i32; PANEL]) {
    // SAFETY: the row is staged and has its sums, and the weights are widened.
    unsafe {
        let mut sums = if args.adds != 0 { to.read() } else { [0; PANEL] };
        dsp!(
            "sub {x}, {end}, {weights}; lsrs {x}, {x}, #5; bcs 3f",
            ".irp label, 2, 3",
            r"\label: ldr {x}, [{input}], #{step}; ldr {y}, [{input}], #{step}; ldm {weights}!, {{r0-r3}}",
            add!("{0}", "{x}", "r0"), add!("{1}", "{x}", "r1"), add!("{0}", "{y}", "r2"), add!("{1}", "{y}", "r3"),
            ".endr",
            "cmp {weights}, {end}; bne 2b",
            inout(reg) sums[0], inout(reg) sums[1],
            input = inout(reg) input => _, weights = inout(reg) args.weights => _,
            end = in(reg) args.weights_end, x = out(reg) _, y = out(reg) _, step = const 4 * ROWS,
            out("r0") _, out("r1") _, out("r2") _, out("r3") _,
            options(nostack, readonly),
        );
        to.write(sums);
    }
}
