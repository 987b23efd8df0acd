//! `smmlar` rounds a doubled product as the definition's first rounding does, and adds the half of
//! the second in the same instruction.

use crate::arch::integer::sums::Rescale;
use crate::arch::integer::{Integer, portable};

/// The longest shift that leaves room for the zero point above it.
const SHORT: i32 = 22;

pub const fn tames(largest: u64, multiplier: i32, right: i32) -> bool {
    portable::tames(largest, multiplier, right)
        && multiplier >> 30 == 1
        && (right > SHORT || largest >> 30 == 0)
}

#[inline(always)]
pub unsafe fn rescale<T: Integer, const STEP: usize>(args: &Rescale<T>) -> bool {
    // SAFETY: the caller has checked the arguments.
    unsafe {
        if T::WIDE { portable::rescale::<T, STEP>(args) } else { lanes::<T, STEP>(args) != 0 }
    }
}

/// Runs the `lines` on the sum in `r8` for each of the `r7` rows of a lane, from the sums at `r4` to the
/// outputs at `r5`, which are `r6` apart.
macro_rules! each_row {
    ($($line:literal),*) => {
        concat!(
            "lsrs r7, #1; bcc 8f\n",
            "ldr r8, [r4], #{step}\n", $($line, "\n",)* "strb r8, [r5]; add r5, r6\n",
            "cmp r7, #0; beq 6f\n",
            "8: ldr r8, [r4], #{step}\n", $($line, "\n",)* "strb r8, [r5]\n",
            "ldr r8, [r4], #{step}\n", $($line, "\n",)* "strb r8, [r5, r6]; add r5, r5, r6, lsl #1\n",
            "subs r7, #1; bne 8b",
        )
    };
}

/// Writes the tame lanes of `i8` outputs, and returns 0 if there were others.
///
/// The stack has the zero point doubled and plus one, the longest shift of the short sequence, the
/// bytes to the next lane's sums, the rows, the lanes' step, the result, the bytes to the next panel,
/// and two words for the long sequence.
#[unsafe(naked)]
unsafe extern "C" fn lanes<T, const STEP: usize>(args: &Rescale<T>) -> usize {
    kernel!(
        "ldm r0, {{r0-r10}}",
        // The headroom above the high bound, and from the low byte up: room for the shift, what takes 255
        // to the high bound, and the zero point less the low bound.
        "subs r11, r10, r9; rsb r11, r11, #255",
        "add r12, r10, #1; uxtb r12, r12; sub lr, r8, r9; orr r12, r12, lr, lsl #8; lsl r12, #8",
        "lsls r1, #2; push {{r1, r11, r12}}",
        "cmp r8, r9; it eq; cmpeq r10, #127; ite eq; moveq r1, #{short}; movne r1, #0",
        "mov r10, r0; mov r11, r3; mov r12, r2; mov lr, r6; mov r6, r5",
        "add r0, r8, r8; adds r0, #1; movs r2, #4; mov r3, r4",
        "push {{r2}}; push {{r0-r3, r7}}",
        // A lane: its sums are at r10, its outputs at r11 and its scale at r12, and lr are left.
        "2: ldm sp, {{r3, r4, r5, r7, r8}}",
        "ldr r9, [sp, #24]; sub r9, r5; str r9, [sp, #8]",
        "ldm r12!, {{r0-r2}}; negs r2, r2; ble 5f",
        "cmp r2, r4; mov r4, r10; add r10, r5; mov r5, r11; add r11, r8; bgt 4f",
        // A ReLU can act on the sum, as it is doubled. Then no half needs rounding downwards.
        "lsls r3, r2; asrs r3, #1",
        each_row!(
            "add r8, r0; usat r8, #31, r8, lsl #1",
            "smmlar r8, r8, r1, r3",
            "asr r8, r2; ssat r8, #8, r8"
        ),
        "6: subs lr, #1; bne 2b",
        "ldr r0, [sp, #20]; add sp, #36; pop {{r4-r11, pc}}",
        // Any other clamp counts from the low bound, so that two unsigned saturations apply both. The
        // doubled multiplier wraps to 2³² less, which adding the sum makes up for.
        "4: push {{r10, lr}}; ldrd r10, lr, [sp, #36]",
        "movs r3, #1; lsls r3, r2; lsrs r3, #1; lsls r1, #1; orr r2, lr",
        each_row!(
            "add r8, r0; add r9, r8, r3; add r9, r9, r8, asr #31",
            "smmlar r8, r8, r1, r9",
            "asr r8, r2; add r8, r8, r2, asr #16; usat r8, #8, r8",
            "uqadd8 r8, r8, r10; add r8, r8, r2, lsr #8"
        ),
        "6: pop {{r10, lr}}; b 7f",
        "5: movs r0, #0; str r0, [sp, #20]; add r10, r5; add r11, r8",
        "7: subs lr, #1; bne 2b",
        "ldr r0, [sp, #20]; add sp, #36";
        step = const 4 * STEP, short = const SHORT,
    );
}
