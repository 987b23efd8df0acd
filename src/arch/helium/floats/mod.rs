//! `f32` on Helium, which always flushes subnormal numbers to zero. The status register tells when it
//! has, and the scalar unit then does that work again.

mod tile;

use core::arch::asm;

use crate::arch::{Math, Sheet, Start};
use tile::{ALONG, COLUMN, Kernels, LANES, LANEWISE, PAIRS, ROWS, STRIDED, Tiles, kernels};

/// The flags of an underflow and of a subnormal input.
const FLUSHED: u32 = 1 << 3 | 1 << 7;

/// Sets the flags of those and of an invalid operation, and returns what they were.
#[inline(always)]
pub(super) fn replace_flags(flags: u32) -> u32 {
    const MASK: u32 = FLUSHED | 1;
    let old: u32;
    // SAFETY: this changes only flags of exceptions, which any block may.
    unsafe {
        asm!(
            ".cpu cortex-m55",
            "vmrs {old}, fpscr", "bic {new}, {old}, #{mask}", "orr {new}, {flags}", "vmsr fpscr, {new}",
            old = out(reg) old, new = out(reg) _, flags = in(reg) flags, mask = const MASK,
            options(nomem, nostack),
        );
    }
    old & MASK
}

/// Computes a `sheet` of `f32`, or returns `None` if it reaches outside a buffer.
pub(super) fn multiply<A: Math, const DEPTHWISE: bool>(sheet: &mut Sheet<'_, A>) -> Option<()> {
    static ZEROS: [u32; 2 * LANES] = [0; _];
    // The weights and the bias are read in whole vectors.
    let (lanes, idle) = (sheet.lanes, sheet.lanes.wrapping_neg() % LANES);
    sheet.weights = sheet.weights.get(..sheet.weights.len().saturating_sub(idle))?;
    let biased =
        !matches!(sheet.start, Start::Bias(bias) if bias.len() < lanes.saturating_add(idle));
    (biased && sheet.in_bounds([lanes; 2], DEPTHWISE)?).then_some(())?;
    let Sheet { rows, lines, taps, start, .. } = *sheet;
    let open = [f32::NEG_INFINITY, f32::INFINITY].map(f32::to_bits);
    let bounds = sheet.clamp.map_or(Ok(open), bytemuck::try_cast).ok()?;
    let ending = usize::from(matches!(start, Start::Output))
        | usize::from(bounds[0] != open[0]) << 1
        | usize::from(bounds[1] != open[1]) << 2;
    let kernels: &Kernels = if const { DEPTHWISE } {
        const { &kernels::<LANEWISE>() }
    } else {
        match [taps.steps[0], rows.steps[0]] {
            [1, _] if sheet.any_order && sheet.lanes == 1 && taps.steps[1] == 1 => {
                const { &[kernels::<ALONG>()[0]; 2] }
            }
            [1, _] => const { &kernels::<PAIRS>() },
            [_, 1] => const { &kernels::<COLUMN>() },
            _ => const { &kernels::<STRIDED>() },
        }
    };
    let (input, output) =
        (sheet.input.as_ptr().cast::<u32>(), sheet.output.sums.start().cast::<u32>());
    let mut args = Tiles {
        input,
        weights: sheet.weights.as_ptr().cast(),
        row_step: rows.steps[0].wrapping_mul(4),
        tap_steps: taps.steps.map(|step| step.wrapping_mul(4)),
        taps: taps.count,
        bias: ZEROS.as_ptr(),
        runs: sheet.runs.as_ptr(),
        runs_end: sheet.runs.as_ptr_range().end,
        output,
        output_step: rows.steps[1].wrapping_mul(4),
        ending,
        bounds,
        count: 0,
        last: 0,
    };
    let flags = replace_flags(0);
    let mut lane = 0;
    while lane < lanes {
        let wide = usize::from(lanes - lane > if DEPTHWISE { 2 * LANES - 1 } else { LANES });
        let width = (lanes - lane).min(LANES << wide);
        args.last = width - wide * LANES;
        if let Start::Bias(bias) = start {
            args.bias = bias.as_ptr().cast::<u32>().wrapping_add(lane);
        }
        for line in 0..lines.count {
            args.input = input
                .wrapping_add(line.wrapping_mul(lines.steps[0]))
                .wrapping_add(if DEPTHWISE { lane } else { 0 });
            args.output = output.wrapping_add(line * lines.steps[1] + lane);
            for (rows, count) in [(ROWS, rows.count / ROWS), (rows.count % ROWS, 1)] {
                let Some(kernel) = kernels[wide].get(rows.wrapping_sub(1)) else { continue };
                args.count = count;
                // SAFETY: the tiles cover the sheet once, and `in_bounds` has passed for it.
                unsafe {
                    while args.count > 0 {
                        kernel(&mut args);
                        if args.count > 0 {
                            scalar_tile(&mut args, [rows, width], DEPTHWISE);
                        }
                    }
                }
            }
        }
        (lane, args.weights) = (lane + width, args.weights.wrapping_add(width));
    }
    replace_flags(flags);
    Some(())
}

/// Computes the next tile with the same operations in the same order, and moves on as the kernel does.
///
/// # Safety
///
/// The tile is part of a sheet that is in bounds.
#[inline(never)]
unsafe fn scalar_tile(args: &mut Tiles, [rows, lanes]: [usize; 2], depthwise: bool) {
    let [low, high] = args.bounds.map(f32::from_bits);
    for _ in 0..rows {
        for lane in 0..lanes {
            // SAFETY: these are the places that the kernel reads and writes.
            unsafe {
                let (mut sum, mut run, to) =
                    (args.bias.add(lane).read(), args.runs, args.output.add(lane));
                while run < args.runs_end {
                    let [input, weight] = run.read();
                    let mut input = args.input.add(input + if depthwise { lane } else { 0 });
                    let mut weight = args.weights.add(weight + lane);
                    for _ in 0..args.taps {
                        asm!(
                            ".cpu cortex-m55",
                            "vmov s0, {sum}; vldr s1, [{input}]; vldr s2, [{weight}]",
                            "vfma.f32 s0, s1, s2; vmov {sum}, s0",
                            sum = inout(reg) sum, input = in(reg) input, weight = in(reg) weight,
                            out("d0") _, out("d1") _, options(readonly, nostack),
                        );
                        input = input.wrapping_byte_add(args.tap_steps[0]);
                        weight = weight.wrapping_byte_add(args.tap_steps[1]);
                    }
                    run = run.add(1);
                }
                let mut sum = f32::from_bits(sum);
                if args.ending & 1 == 1 {
                    sum += f32::from_bits(to.read());
                }
                to.write(
                    if sum < low {
                        low
                    } else if sum > high {
                        high
                    } else {
                        sum
                    }
                    .to_bits(),
                );
            }
        }
        args.input = args.input.wrapping_byte_add(args.row_step);
        args.output = args.output.wrapping_byte_add(args.output_step);
    }
    args.count -= 1;
    replace_flags(0);
}
