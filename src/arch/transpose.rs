//! Copies a rectangle whose rows become columns.

use bytemuck::Pod;

use super::{Disjoint, Simd, Stretch, native};

/// Sets `to[b] = convert(from[a])` over a rectangle of at least four by four elements, which is
/// contiguous along `read` in `from` and along `write` in `to`. `D` has four bytes, and if `S`
/// has too then `convert` changes no bit.
///
/// Returns `None` if the rectangle reaches outside a buffer.
#[inline(always)]
pub fn transpose<S: Pod, D: Pod>(
    simd: Simd,
    from: &[S],
    to: Disjoint<'_, D>,
    [read, write]: [Stretch; 2],
    convert: impl Fn(S) -> D,
) -> Option<()> {
    let ([from_row, to_row], [columns, rows]) =
        ([write.steps[0], read.steps[1]], [read.count, write.count]);
    let fits = write.length(0)?.checked_add(columns)? <= from.len()
        && read.length(1)?.checked_add(rows)? <= to.len();
    let (from, to) = (from.as_ptr(), to.start().cast::<u32>());
    (fits && rows >= 4 && columns >= 4 && size_of::<D>() == 4).then_some(())?;
    if const { size_of::<S>() == 4 } {
        let words = Words { from: from.cast(), to, steps: [from_row, to_row], rows, columns };
        // SAFETY: the rectangle `fits`.
        if unsafe { native::transpose_wide(simd, &words) } {
            return Some(());
        }
    }

    // `count` squares of four by four from this corner on, each `step` after the last.
    macro_rules! squares {
        ($row:expr, $column:expr, $count:literal, $step:expr) => {{
            let (from, to) = (
                from.wrapping_add($row * from_row + $column),
                to.wrapping_add($column * to_row + $row),
            );
            for square in 0..$count {
                let [row, column] = [square * $step[0], square * $step[1]];
                // SAFETY: `cover` keeps each corner that far inside the rectangle, which `fits`.
                unsafe {
                    turn(
                        (from.add(row * from_row + column), from_row),
                        (to.add(column * to_row + row), to_row),
                        &convert,
                    )
                };
            }
        }};
    }
    // The buffer whose rows are further apart is passed through in order, a cache line at a time.
    match (from_row <= to_row, rows >= 16, columns >= 16) {
        (true, true, _) | (_, true, false) => {
            cover(columns, rows, 16, |column, row| squares!(row, column, 4, [4, 0]))
        }
        (_, _, true) => cover(rows, columns, 16, |row, column| squares!(row, column, 4, [0, 4])),
        _ => cover(rows, columns, 4, |row, column| squares!(row, column, 1, [0, 0])),
    }
    Some(())
}

/// A rectangle of words, which need not be aligned.
#[cfg_attr(
    not(all(target_arch = "x86_64", target_feature = "sse2")),
    allow(dead_code, reason = "only x86-64 has wider registers")
)]
pub struct Words {
    pub from: *const u32,
    pub to: *mut u32,
    /// Between rows, in each.
    pub steps: [usize; 2],
    /// Of `from`.
    pub rows: usize,
    pub columns: usize,
}

/// Visits the corners of strips of 4 by `length` that cover `outer` by `inner`, which are no
/// smaller. The last on each side overlaps the one before.
#[inline(always)]
fn cover(outer: usize, inner: usize, length: usize, visit: impl Fn(usize, usize)) {
    // Four strips use up the cache lines of the other buffer too.
    for band in (0..outer.div_ceil(16)).map(|band| 16 * band) {
        for along in (0..inner.div_ceil(length)).map(|strip| (length * strip).min(inner - length)) {
            for across in (0..(outer - band).min(16).div_ceil(4)).map(|strip| band + 4 * strip) {
                visit(across.min(outer - 4), along);
            }
        }
    }
}

/// Transposes one square.
///
/// # Safety
///
/// Each pointer has four rows of four elements, that many elements apart.
#[inline(always)]
unsafe fn turn<S: Copy, D: Pod>(
    (from, from_row): (*const S, usize),
    (to, to_row): (*mut u32, usize),
    convert: impl Fn(S) -> D,
) {
    let mut values = [[0; 4]; 4];
    for (index, values) in values.iter_mut().enumerate() {
        // SAFETY: the caller has this row.
        let [a, b, c, d] = unsafe { *from.add(index * from_row).cast::<[S; 4]>() };
        *values = bytemuck::try_cast([convert(a), convert(b), convert(c), convert(d)])
            .unwrap_or_default();
    }
    for (index, values) in native::transpose(values).iter().enumerate() {
        // SAFETY: as above, and any four bytes are a `D`.
        unsafe { to.add(index * to_row).cast::<[u32; 4]>().write_unaligned(*values) };
    }
}
