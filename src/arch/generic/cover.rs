//! Covers a sheet with tiles: chooses their sizes, and the order that suits the caches.

use super::tile::{self, Reading, SHARED_ROWS, Series, Way};
use super::{Register, Routine, Sheet};
use crate::arch::{HOSTED, Math};
use crate::window::nonzero;

/// Computes a sheet, or returns `None` if it reaches outside a buffer.
pub struct Multiplying<'a, 's, A: Math, const DEPTHWISE: bool>(pub &'a mut Sheet<'s, A>);

impl<A: Math, const DEPTHWISE: bool> Routine<A> for Multiplying<'_, '_, A, DEPTHWISE> {
    #[inline(always)]
    unsafe fn run<V: Register<A>>(self) -> Option<()> {
        // SAFETY: the caller has the instruction set.
        unsafe { multiply::<A, V, DEPTHWISE>(self.0) }
    }
}

/// Cuts off the parts of a sheet that have tiles of their own, and covers the rest.
///
/// # Safety
///
/// The processor has `V`'s instruction set.
unsafe fn multiply<A: Math, V: Register<A>, const DEPTHWISE: bool>(
    sheet: &mut Sheet<'_, A>,
) -> Option<()> {
    // SAFETY: the caller has the instruction set.
    let part = |mut part: Sheet<'_, A>| unsafe { multiply::<A, V, DEPTHWISE>(&mut part) };
    if const { HOSTED && DEPTHWISE }
        && let Some(phases) = sheet.phases()
    {
        return (0..phases).try_for_each(|phase| part(sheet.every(phase, phases)?));
    }
    let (vectors, whole) = (sheet.lanes.div_ceil(V::LANES), sheet.lanes / V::LANES * V::LANES);
    // Only the depthwise tiles that are one register wide have masks.
    if const { V::MASKS && DEPTHWISE } && vectors > 1 && whole < sheet.lanes {
        part(sheet.strip(0, whole, true)?)?;
        return part(sheet.strip(whole, V::LANES, true)?);
    }
    let lanes = vectors.checked_mul(V::LANES)?;
    sheet
        .in_bounds([lanes, if V::MASKS { sheet.lanes } else { lanes }], DEPTHWISE)?
        .then_some(())?;

    let Sheet { rows, lines, taps, .. } = *sheet;
    let reading = Reading::new(DEPTHWISE, rows.steps[0], taps.steps[0]);
    let first = Series {
        input: sheet.input.as_ptr(),
        output: 0,
        lane: 0,
        count: 1,
        way: Way::Rows,
        repeats: [(1, Way::Rows); _],
        run_steps: [None; _],
    };
    // This is for the gradient of a 3×3 filter, which then reads each of its tensors once.
    if const { HOSTED && DEPTHWISE && A::FLOAT }
        && [rows.count, lines.count] == [3, 3]
        && taps.count > 3
        && let Some(tiles) = tile::stacked::<A, V>(reading)
    {
        for lane in (0..vectors).map(|vector| vector * V::LANES) {
            // SAFETY: the tiles cover the sheet once, and `in_bounds` has passed for it.
            unsafe { tiles(sheet, &Series { lane, ..first }) };
        }
        return Some(());
    }
    if const { A::SHARES_INPUTS && !DEPTHWISE }
        && vectors == 1
        && rows.steps[0] == taps.steps[0]
        && rows.count >= SHARED_ROWS
    {
        let (count, repeats) = (rows.count / SHARED_ROWS, [(lines.count, Way::Lines); _]);
        // SAFETY: the tiles are the first rows of the sheet, and `in_bounds` has passed for it.
        unsafe { tile::shared::<A, V>()(sheet, &Series { count, repeats, ..first }) };
        let done = count * SHARED_ROWS;
        return if done < rows.count { part(sheet.every(done, 1)?) } else { Some(()) };
    }
    // SAFETY: `in_bounds` has passed.
    unsafe { cover::<A, V, DEPTHWISE>(sheet, vectors, reading) }
}

/// # Safety
///
/// The processor has `V`'s instruction set, and the sheet is in bounds for that many `vectors`.
#[inline(always)]
unsafe fn cover<A: Math, V: Register<A>, const DEPTHWISE: bool>(
    sheet: &Sheet<'_, A>,
    vectors: usize,
    reading: Reading,
) -> Option<()> {
    let Sheet { rows, lines, taps, .. } = *sheet;
    let run_steps = [if const { HOSTED && DEPTHWISE } { tile::run_steps(sheet) } else { None }; _];
    let mut wide = match rows.count {
        ..=2 => const { tile::most_vectors::<A, V>(DEPTHWISE, 2) },
        _ => const { tile::most_vectors::<A, V>(DEPTHWISE, 3) },
    };
    if const { HOSTED && V::LANES == A::PANEL } {
        // A narrow strip at the end would make little of each input.
        wide = even(vectors, wide)[1];
    } else if HOSTED {
        wide = wide.min(vectors.next_power_of_two());
    }

    // Tiles of even height: a short one at the end could not hide the multiply-add's latency.
    let tallest = const { tile::most_rows::<A, V>(DEPTHWISE) };
    let [tiles, height] = even(rows.count, *tallest.get(if HOSTED { wide - 1 } else { 0 })?);
    let short = height.saturating_sub(1);
    let tall = rows.count - tiles * short;
    // The first row, the height and the number of the taller tiles, and of the shorter.
    let sizes =
        || {
            (0..2).map(move |size| {
                if size == 0 { (0, height, tall) } else { (tall * height, short, tiles - tall) }
            })
        };

    let run = |[line, row, vector]: [usize; 3],
               [height, width]: [usize; 2],
               (count, way),
               repeats: (usize, Way)| {
        let [input, output] = lines.stepped(rows.stepped([0; 2], row), line);
        if count > 0 && repeats.0 > 0 {
            let (input, lane) = (sheet.input.as_ptr().wrapping_add(input), vector * V::LANES);
            let series =
                Series { input, output, lane, count, way, repeats: [repeats; _], run_steps };
            // SAFETY: the loops below cover the sheet once.
            unsafe { tile::pick::<A, V, DEPTHWISE>(height, width, reading)(sheet, &series) };
        }
    };

    // Going across all the lanes touches the input and the output in memory order. Going down keeps
    // one strip in the cache: its weights, or the depthwise inputs that the next line reads again.
    let (strips, rest) = (vectors / nonzero(wide), vectors % nonzero(wide));
    let weight_bytes =
        (taps.count * sheet.runs.len()).saturating_mul(sheet.lanes * size_of::<A::Weights>());
    let rereads = DEPTHWISE && lines.count > 1;
    if HOSTED
        && !rereads
        && (wide * V::LANES).is_multiple_of(A::PANEL)
        && strips >= 3
        && weight_bytes <= 24 << 10
    {
        for line in 0..lines.count {
            for (row, height, count) in sizes() {
                run([line, row, 0], [height, wide], (strips, Way::Lanes), (count, Way::Rows));
                run(
                    [line, row, vectors - rest],
                    [height, rest],
                    (rest.min(1), Way::Lanes),
                    (count, Way::Rows),
                );
            }
        }
        return Some(());
    }
    for vector in (0..vectors.div_ceil(nonzero(wide))).map(|strip| strip * wide) {
        for line in 0..if HOSTED { 1 } else { lines.count } {
            for (row, height, count) in sizes() {
                let (mut inner, mut outer) =
                    ((count, Way::Rows), (if HOSTED { lines.count } else { 1 }, Way::Lines));
                // With no stride, the tile of the next line has most of its inputs in the first-level cache.
                if HOSTED && rereads && rows.steps[0] == taps.steps[0] {
                    (inner, outer) = (outer, inner);
                }
                run([line, row, vector], [height, (vectors - vector).min(wide)], inner, outer);
            }
        }
    }
    Some(())
}

/// The number and the largest size of the fewest even pieces of at most `most` that make `whole`.
#[inline(always)]
fn even(whole: usize, most: usize) -> [usize; 2] {
    if HOSTED && whole <= most {
        return [1, whole];
    }
    let pieces = whole.div_ceil(nonzero(most));
    [pieces, whole.div_ceil(nonzero(pieces))]
}
