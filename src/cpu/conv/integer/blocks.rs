//! The outputs of a layer, a region at a time and then a block at a time.

use bytemuck::{Pod, Zeroable};

use crate::arch::Stretch;
use crate::cpu::conv::nest::{Dim, Steps};
use crate::cpu::conv::region::{region_outputs, region_taps};
use crate::cpu::conv::segment::{Cursor, Span};
use crate::cpu::scratch::{Scratch, region};
use crate::cpu::walk::{Loop, Walk};

/// The most pieces of lines in a block.
pub const PIECES: usize = 8;

/// Some outputs of a line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Piece {
    /// Where the first is in the input and in the output.
    pub at: [usize; 2],
    pub span: Span,
}

pub struct Blocks<'s> {
    dims: &'s [Dim],
    pub cursors: &'s mut [Cursor],
    /// The region's taps, in the input and among all the taps.
    pub taps: Walk<'s>,
    /// Its outputs, in the input and in the output. A driver sets the `line` that they are made of.
    pub lines: Walk<'s>,
    pub line: Stretch,
    /// Where the next line starts and how much of it is done, if there is one.
    next: Option<([usize; 2], usize)>,
    pieces: &'s mut [Piece],
    used: usize,
}

impl<'s> Blocks<'s> {
    /// The scratch that it takes.
    pub const fn bytes(dims: usize) -> usize {
        region::<Cursor>(dims) + 2 * region::<Loop>(dims) + region::<Piece>(PIECES)
    }

    /// At the first region of `dims`, each of whose taps stands for `step` consecutive ones.
    #[inline(always)]
    pub fn take(dims: &'s [Dim], mut step: usize, scratch: &mut Scratch<'s>) -> Option<Self> {
        let cursors: &mut [Cursor] = scratch.take(dims.len())?;
        for (cursor, dim) in cursors.iter_mut().zip(dims).rev() {
            cursor.outputs = Span { start: 0, len: dim.axis.output };
            cursor.taps = Span { start: 0, len: dim.axis.window };
            (cursor.steps, step) = (Steps { filter: step, ..dim.steps }, step * dim.axis.window);
            cursor.rewind(&dim.axis);
        }
        let (taps, lines) =
            (Walk::new(scratch.take(dims.len())?), Walk::new(scratch.take(dims.len())?));
        let pieces = scratch.take(PIECES)?;
        Some(Self { dims, cursors, taps, lines, line: Stretch::ONCE, next: None, pieces, used: 0 })
    }

    /// Works out the region's taps and lines, and returns the number of its first tap.
    #[inline(always)]
    pub fn enter(&mut self) -> Option<usize> {
        self.taps.clear();
        self.lines.clear();
        let at = region_taps(self.cursors, Steps::ZERO, &mut self.taps)?;
        region_outputs(self.cursors, &mut self.lines)?;
        self.next = Some(([at.input, at.output], 0));
        Some(at.filter)
    }

    /// Moves to the next region, if there is one.
    #[inline(never)]
    pub fn next_region(&mut self) -> bool {
        self.cursors.iter_mut().zip(self.dims).rev().any(|(cursor, dim)| cursor.advance(&dim.axis))
    }

    /// Moves to the region's next block, of at most `most` outputs in as many `pieces`. Returns how
    /// many outputs it has.
    #[inline(never)]
    pub fn next_block(&mut self, most: usize, pieces: usize) -> usize {
        let (line, mut outputs) = (self.line, 0);
        self.used = 0;
        for piece in self.pieces.iter_mut().take(pieces) {
            let Some((mut start, done)) = self.next.filter(|_| outputs < most) else { break };
            let span = Span::piece(done, most - outputs, line.count);
            let at = |side: usize| start[side].wrapping_add(done.wrapping_mul(line.steps[side]));
            (*piece, self.used, outputs) =
                (Piece { at: [at(0), at(1)], span }, self.used + 1, outputs + span.len);
            self.next = match span.end() < line.count {
                true => Some((start, span.end())),
                false => self.lines.advance(&mut start).then_some((start, 0)),
            };
        }
        outputs
    }

    #[inline(always)]
    pub fn pieces(&self) -> &[Piece] {
        self.pieces.get(..self.used).unwrap_or_default()
    }
}
