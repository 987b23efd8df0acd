//! One row by two lanes. Neither is used twice, so both are widened as they are loaded.

use super::offsets;
use crate::arch::integer::projection::Projection;
use crate::arch::integer::{Integer, portable};

/// The taps of one turn of the loop.
const TURN: usize = 16;

#[inline(always)]
pub unsafe fn project<T: Integer>(args: &Projection<T>, offset: i32) -> bool {
    let Projection { input, taps, .. } = *args;
    // SAFETY: the input and both lanes have these taps.
    unsafe {
        args.by_pairs(|lanes @ [first, second]| {
            let sums = dot(input, first, second, &[taps / TURN, offsets(offset) as usize]);
            let sums = [sums as i32, (sums >> 32) as i32];
            if taps % TURN == 0 { sums } else { last_taps(input, offset, lanes, taps, sums) }
        })
    }
}

/// Adds the taps after the last whole turn.
#[inline(never)]
unsafe fn last_taps<T: Integer>(
    input: *const T,
    offset: i32,
    lanes: [*const i8; 2],
    taps: usize,
    mut sums: [i32; 2],
) -> [i32; 2] {
    let done = taps / TURN * TURN;
    // SAFETY: the caller has these taps.
    unsafe {
        dsp!(
            "b 3f",
            "2:",
            load_pairs!("{input}", "{even}", "{odd}"),
            "ldr {w}, [{first}], #4; sxtb16 {t}, {w}; sxtb16 {w}, {w}, ror #8",
            "smlad {0}, {even}, {t}, {0}; smlad {0}, {odd}, {w}, {0}",
            "ldr {w}, [{second}], #4; sxtb16 {t}, {w}; sxtb16 {w}, {w}, ror #8",
            "smlad {1}, {even}, {t}, {1}; smlad {1}, {odd}, {w}, {1}",
            "3: subs {left}, #4; bpl 2b",
            inout(reg) sums[0], inout(reg) sums[1],
            input = inout(reg) input.add(done) => _, left = inout(reg) taps % TURN => _,
            first = inout(reg) lanes[0].add(done) => _, second = inout(reg) lanes[1].add(done) => _,
            offsets = inout(reg) offsets(offset) => _,
            even = out(reg) _, odd = out(reg) _, w = out(reg) _, t = out(reg) _,
            bytes = const size_of::<T>(),
            options(nostack, readonly),
        );
        portable::dot(input, offset, lanes, taps & !3..taps, sums)
    }
}

/// Adds eight taps of one lane, whose weights `$load` loads into `r8` and `r9`, to `$sum`.
macro_rules! lane {
    ($load:literal, $sum:literal) => {
        concat!(
            $load,
            "\n",
            "sxtb16 r12, r8; sxtb16 r8, r8, ror #8\n",
            concat!(
                "smlad ",
                $sum,
                ", r4, r12, ",
                $sum,
                "; smlad ",
                $sum,
                ", r5, r8, ",
                $sum,
                "\n"
            ),
            "sxtb16 r12, r9; sxtb16 r9, r9, ror #8\n",
            concat!(
                "smlad ",
                $sum,
                ", r6, r12, ",
                $sum,
                "; smlad ",
                $sum,
                ", r7, r9, ",
                $sum,
                "\n"
            ),
        )
    };
}

/// One turn, with these ways to load the weights of each lane.
macro_rules! turn {
    ($first:literal, $second:literal) => {
        concat!(
            ".rept 2\n",
            load_pairs!("r10", "r4", "r5", "lr"),
            "\n",
            load_pairs!("r10", "r6", "r7", "lr"),
            "\n",
            lane!($first, "r0"),
            lane!($second, "r1"),
            ".endr",
        )
    };
}

/// The sums of two lanes, in the low and the high word. `args` has the turns and the offsets.
#[unsafe(naked)]
unsafe extern "C" fn dot<T>(
    input: *const T,
    first: *const i8,
    second: *const i8,
    args: &[usize; 2],
) -> u64 {
    kernel!(
        "mov r10, r0; mov r11, r1; ldrd r3, lr, [r3]; orr r4, r1, r2",
        "movs r0, #0; movs r1, #0; cmp r3, #0; beq 3f",
        "lsls r4, #30; bne 2f",
        "lsrs r3, #1; bcs 5f; subs r3, #1",
        "4:",
        turn!("ldrd r8, r9, [r11], #8", "ldrd r8, r9, [r2], #8"),
        "5:",
        turn!("ldrd r8, r9, [r11], #8", "ldrd r8, r9, [r2], #8"),
        "subs r3, #1; bpl 4b",
        "pop {{r4-r11, pc}}",
        "2:",
        turn!("ldr r8, [r11], #4; ldr r9, [r11], #4", "ldr r8, [r2], #4; ldr r9, [r2], #4"),
        "subs r3, #1; bne 2b",
        "3:";
        bytes = const size_of::<T>(),
    );
}
