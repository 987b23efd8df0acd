//! Depthwise `i8` layers on registers that multiply pairs.
//!
//! A lone input would leave half of each pair idle. So the copy of the input, which has a margin,
//! pairs each input with the next, and the weights are bundled to match.

use bytemuck::{try_cast_slice, try_cast_slice_mut};

use super::compute::{Inputs, MathOf};
use super::driver::Job;
use super::nest::{Dim, Side};
use super::pack::Block;
use super::place::{Copying, Place};
use super::segment::{Cursor, Piece};
use crate::arch::{HOSTED, Math, interleave};
use crate::conv::{ConvElement, ConvGeometry};
use crate::cpu::walk::Walk;

/// The lanes of a panel of pairs.
const PANEL: usize = 16;

/// Whether `T`'s registers multiply pairs.
pub const fn serves<T: ConvElement>() -> bool {
    HOSTED && <MathOf<T>>::DEPTH == 2 && <MathOf<T>>::PANEL == PANEL
}

/// Whether a depthwise `conv` has neighbouring taps to pair along its last spatial axis.
pub const fn suits<T: ConvElement, const R: usize>(conv: &ConvGeometry<R>) -> bool {
    let axis = &conv.axes[R - 2];
    serves::<T>()
        && conv.input.len() > 0
        && axis.window > 1
        && axis.dilation == 1
        && axis.input_dilation == 1
}

impl<T: ConvElement> Job<'_, T> {
    /// Copies the inputs of `place`'s box to `staged` in pairs. Lanes that are not a panel of
    /// neighbours in the input are made one first.
    pub fn stage_pairs(
        &self,
        block: Block,
        place: &mut Place<'_>,
        staged: &mut [Inputs<T>],
    ) -> Option<()> {
        let (nest, spare) = (self.nest, core::mem::take(&mut place.spare));
        let Copying { mut walk, at, len, .. } =
            place.copying(Side::Input, block.origin(nest).input, PANEL, None)?;
        let (mut input, mut start): (&[i8], _) = (try_cast_slice(self.input).ok()?, at[0]);
        let gathered = nest.lanes.steps.input != 1 || block.lanes.len < PANEL;
        if gathered {
            let panels = try_cast_slice_mut(spare).ok()?.get_mut(..len)?;
            walk.push(block.lanes.len, [nest.lanes.steps.input, 1])?;
            walk.copy(self.simd, (input, (&mut *panels).into()), at, |x| x)?;
            (input, start) = (panels, at[1]);
        }

        let step =
            |cursor: &Cursor, dim: &Dim| if gathered { cursor.dense_step } else { dim.steps.input };
        let ((last, cursors), dim) = (place.cursors.split_last()?, nest.dims.last()?);
        let mut rows = Walk::new(place.loops);
        for (cursor, dim) in cursors.iter().zip(&nest.dims) {
            rows.push(cursor.piece.span.len, [step(cursor, dim), cursor.steps.input / PANEL])?;
        }
        let row = Row {
            piece: last.piece,
            distance: step(last, dim),
            step: dim.margin()?.step,
            zero_point: self.ends.input_zero_point as i8,
        };
        let (staged, len) = (
            try_cast_slice_mut(staged).ok()?.as_chunks_mut().0,
            last.span(Side::Input, &dim.axis).len,
        );
        self.simd.vectorize(
            #[inline(always)]
            move || {
                rows.visit(
                    [start, 0],
                    #[inline(always)]
                    |[from, to]| {
                        row.pair_up(
                            input.get(from..).unwrap_or_default(),
                            staged.get_mut(to..)?.get_mut(..len)?,
                        )
                    },
                )
            },
        )?;
        place.spare = spare;
        Some(())
    }
}

/// A row of panels of inputs, with its padding.
#[derive(Clone, Copy)]
struct Row {
    piece: Piece,
    /// Between neighbouring panels in the input.
    distance: usize,
    /// The panels from one pair to the next: 1 or 2.
    step: usize,
    zero_point: i8,
}

impl Row {
    /// Fills `pairs` from the row that `input` starts with.
    #[inline(always)]
    fn pair_up(self, input: &[i8], pairs: &mut [[i16; 2 * PANEL]]) -> Option<()> {
        let Self { piece: Piece { span, lead, .. }, distance, step, .. } = self;
        // The pairs before the `early`th reach into the padding, as do those from the `late`th on.
        let pairs_before =
            |panels: usize| (if step == 2 { panels.div_ceil(2) } else { panels }).min(pairs.len());
        let early = pairs_before(lead);
        let mut late = pairs_before((lead + span.len).saturating_sub(1)).max(early);
        if late > early {
            let start = (early * step).wrapping_sub(lead).wrapping_mul(distance);
            // The last of these may lack what follows its panel, and is then left to the loop below.
            let panels =
                |from: usize| Some(input.get(from..)?.chunks_exact((step * distance).max(PANEL)));
            let inner = pairs
                .get_mut(early..late)?
                .iter_mut()
                .zip(panels(start)?.zip(panels(start + distance)?));
            late = early + inner.len();
            for (pair, (first, second)) in inner {
                *pair = self.widened(*first.first_chunk()?, *second.first_chunk()?);
            }
        }

        let panel = |at: usize| match at.checked_sub(lead).filter(|&at| at < span.len) {
            Some(at) => input.get(at * distance..)?.first_chunk().copied(),
            None => Some([self.zero_point; PANEL]),
        };
        for index in (0..early).chain(late..pairs.len()) {
            *pairs.get_mut(index)? = self.widened(panel(index * step)?, panel(index * step + 1)?);
        }
        Some(())
    }

    #[inline(always)]
    fn widened(self, first: [i8; PANEL], second: [i8; PANEL]) -> [i16; 2 * PANEL] {
        let mut pairs = [0; 2 * PANEL];
        for (wide, byte) in pairs.iter_mut().zip(interleave(first, second)) {
            *wide = i16::from(byte) - i16::from(self.zero_point);
        }
        pairs
    }
}
