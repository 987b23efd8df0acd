//! The register tile.
#![expect(unused_assignments, reason = "a pointer also steps past the last unrolled row")]
#![expect(clippy::needless_range_loop, reason = "the indices are registers, and must unroll")]

use super::{Register, Sheet, Start};
use crate::arch::{HOSTED, Math, hidden, opaque};

/// Where one tile lies from the one before.
#[derive(Clone, Copy)]
pub enum Way {
    Rows,
    Lines,
    /// Only for tiles that are whole panels wide.
    Lanes,
}

/// Some tiles of one size.
pub struct Series<A: Math> {
    /// At the first tile's first row, and lane 0.
    pub input: *const A::Inputs,
    pub output: usize,
    pub lane: usize,
    pub count: usize,
    /// A microcontroller's go along the rows. It has no stack for the next two either.
    pub way: Way,
    /// How often they are repeated, and which way.
    pub repeats: [(usize, Way); HOSTED as usize],
    /// From [`run_steps`].
    pub run_steps: [Option<[[usize; 2]; 2]>; HOSTED as usize],
}

/// The taps that a window three wide makes.
const fn short_run<A: Math>() -> usize {
    3_usize.div_ceil(A::DEPTH)
}

/// The bytes to the first run and from each to the next, in the input and in the weights, if the runs
/// are evenly spaced and short. Those are the commonest depthwise ones, and pay for no look-up or loop.
#[inline(always)]
pub fn run_steps<A: Math>(sheet: &Sheet<'_, A>) -> Option<[[usize; 2]; 2]> {
    let mut steps = sheet
        .runs
        .array_windows()
        .map(|[[x, w], [next_x, next_w]]| [next_x.wrapping_sub(*x), next_w.wrapping_sub(*w)]);
    let (first, step) = (*sheet.runs.first()?, steps.next().unwrap_or_default());
    let bytes = |[x, w]: [usize; 2]| {
        [x.wrapping_mul(size_of::<A::Inputs>()), w.wrapping_mul(size_of::<A::Weights>())]
    };
    (sheet.taps.count == short_run::<A>() && steps.all(|other| other == step))
        .then(|| [bytes(first), bytes(step)])
}

/// How a tile reads its input.
#[derive(Clone, Copy)]
pub struct Reading(usize);

/// One input for every lane.
const BROADCAST: usize = 3;
/// An input for each lane, loaded for each row and tap. The values 1 and 2 are the number of taps
/// from one row to the next: such rows share the inputs that they load.
const SEPARATE: usize = 0;
/// As 1, where a tile's vectors are the same lanes of several lines, and so share their weights.
const STACKED: usize = 4;
/// As `BROADCAST`, where rows are one tap apart and share their inputs.
const SHARED: usize = 5;

const fn broadcasts(reading: usize) -> bool {
    reading == BROADCAST || reading == SHARED
}

/// Whether one of a tile's `vectors` may have fewer lanes than a register. Masks would slow the
/// depthwise tiles that are several registers wide.
#[inline(always)]
const fn masks<A: Math, V: Register<A>>(reading: usize, vectors: usize, vector: usize) -> bool {
    V::MASKS
        && (vectors == 1 || reading == STACKED || reading == BROADCAST && vector + 1 == vectors)
}

impl Reading {
    #[inline(always)]
    pub fn new(depthwise: bool, row_step: usize, tap_step: usize) -> Self {
        Self(match depthwise {
            false => BROADCAST,
            true if HOSTED && row_step == tap_step => 1,
            true if HOSTED && Some(row_step) == tap_step.checked_mul(2) => 2,
            true => SEPARATE,
        })
    }
}

type Tiles<A> = unsafe fn(&Sheet<'_, A>, &Series<A>);

/// The tile of a whole sheet of three lines of three rows, one register wide, if `reading` allows.
#[inline(always)]
pub fn stacked<A: Math, V: Register<A>>(reading: Reading) -> Option<Tiles<A>> {
    (reading.0 == 1).then_some(tiles::<A, V, 3, 3, STACKED>)
}

/// The rows of [`shared`].
pub const SHARED_ROWS: usize = 16;

/// The dense tile of one register whose rows are one tap apart. It loads a third of the inputs, and
/// has enough sums to never wait for one.
#[inline(always)]
pub fn shared<A: Math, V: Register<A>>() -> Tiles<A> {
    tiles::<A, V, SHARED_ROWS, 1, SHARED>
}

/// The most rows of a tile with 1, 2, 3 and 4 vectors.
pub const fn most_rows<A: Math, V: Register<A>>(depthwise: bool) -> [usize; 4] {
    let mut rows = if depthwise { V::DEPTHWISE_ROWS } else { V::ROWS };
    // Depthwise integers that are copied come a panel at a time.
    if depthwise && !A::FLOAT && !A::RESCALES {
        const_for!(vectors in A::PANEL / V::LANES..4 => { rows[vectors] = 0 });
    }
    // A sheet gives its last and narrowest tile the height of the others.
    const_for!(vectors in 1..4 => { assert!(rows[vectors] <= rows[vectors - 1]) });
    rows
}

/// The most vectors of a tile with this many rows, and at least 1.
pub const fn most_vectors<A: Math, V: Register<A>>(depthwise: bool, rows: usize) -> usize {
    let (most, mut vectors) = (most_rows::<A, V>(depthwise), 4);
    while vectors > 1 && most[vectors - 1] < rows {
        vectors -= 1;
    }
    vectors
}

/// The tiles of this many rows and vectors, which are at least 1 and within `V`'s limits.
#[inline(always)]
pub fn pick<A: Math, V: Register<A>, const DEPTHWISE: bool>(
    rows: usize,
    vectors: usize,
    reading: Reading,
) -> Tiles<A> {
    // An `if const` keeps a shape that `V` has no room for from being compiled at all.
    macro_rules! among {
        ($value:ident <= $most:expr, $name:ident in [$($size:literal)*], $then:expr) => {
            'found: {
                $(if const { $size <= $most } {
                    if $value == $size {
                        const $name: usize = $size;
                        let tiles: Tiles<A> = $then;
                        break 'found tiles;
                    }
                })*
                const $name: usize = 1;
                $then
            }
        };
    }
    among!(vectors <= most_vectors::<A, V>(DEPTHWISE, 1), VECTORS in [4 3 2], among!(rows <= most_rows::<A, V>(DEPTHWISE)[VECTORS - 1], ROWS in [9 8 7 6 5 4 3 2], {
        if const { !DEPTHWISE } {
            tiles::<A, V, ROWS, VECTORS, BROADCAST>
        } else if const { ROWS < 3 } {
            tiles::<A, V, ROWS, VECTORS, SEPARATE>
        } else {
            match reading.0 {
                1 => tiles::<A, V, ROWS, VECTORS, 1>,
                2 => tiles::<A, V, ROWS, VECTORS, 2>,
                _ => tiles::<A, V, ROWS, VECTORS, SEPARATE>,
            }
        }
    }))
}

/// # Safety
///
/// The processor has `V`'s instruction set, and the tiles of `series` are part of a
/// sheet that is in bounds. Rows are as many taps apart as `READING` says.
unsafe fn tiles<
    A: Math,
    V: Register<A>,
    const ROWS: usize,
    const VECTORS: usize,
    const READING: usize,
>(
    sheet: &Sheet<'_, A>,
    series: &Series<A>,
) {
    // SAFETY: the caller's promises are those of the methods of `Tile`.
    unsafe {
        V::enable(
            #[inline(always)]
            move || {
                let Sheet { start, runs, taps, rows, lines, .. } = *sheet;
                let Series { input, output, lane, count, way, repeats, ref run_steps } = *series;
                let mut steps = Steps::new(sheet);
                let first = input.wrapping_add(if broadcasts(READING) { 0 } else { lane });
                let weights = sheet.weights.as_ptr().wrapping_add(steps.lane::<A>(lane));
                let (output, width) = (output + lane, VECTORS * V::LANES);
                // In the input, the weights, the output and the lanes.
                let moves = |way| match if HOSTED { way } else { Way::Rows } {
                    Way::Rows => {
                        [rows.steps[0].wrapping_mul(ROWS), 0, rows.steps[1].wrapping_mul(ROWS), 0]
                    }
                    Way::Lines => [lines.steps[0], 0, lines.steps[1], 0],
                    Way::Lanes => [
                        if broadcasts(READING) { 0 } else { width },
                        steps.lane::<A>(width),
                        width,
                        width,
                    ],
                };
                let &(turns, outer) = repeats.first().unwrap_or(&(1, way));
                let (outer, moves) = (moves(outer), moves(way));
                for turn in 0..turns {
                    let moved = |index: usize| turn.wrapping_mul(outer[index]);
                    let (mut first, mut weights) =
                        (first.wrapping_add(moved(0)), weights.wrapping_add(moved(1)));
                    let (mut output, mut lane) = (output.wrapping_add(moved(2)), lane + moved(3));
                    for _ in 0..count {
                        if const { masks::<A, V>(READING, VECTORS, VECTORS - 1) } {
                            let last =
                                if READING == STACKED { lane } else { lane + width - V::LANES };
                            steps.mask = ((1_u32 << (sheet.lanes - last).min(V::LANES)) - 1) as u16;
                        }
                        let mut tile = Tile::<V, ROWS, VECTORS>::new::<A, READING>(start, lane);
                        if const { READING == 1 || READING == 2 }
                            && let Some(&Some([[x, w], [x_step, w_step]])) = run_steps.first()
                        {
                            let (mut input, mut weights) = (first.byte_add(x), weights.byte_add(w));
                            for _ in runs {
                                tile.run::<A, READING>(input, weights, short_run::<A>(), steps);
                                input = opaque(input.wrapping_byte_add(x_step));
                                weights = weights.wrapping_byte_add(w_step);
                            }
                        } else {
                            for &[x, w] in runs {
                                tile.run::<A, READING>(
                                    first.add(x),
                                    weights.add(w),
                                    taps.count,
                                    steps,
                                );
                            }
                        }
                        tile.finish::<A, READING>(sheet, output, lane, steps.mask);
                        (first, weights) =
                            (first.wrapping_add(moves[0]), weights.wrapping_add(moves[1]));
                        (output, lane) = (output.wrapping_add(moves[2]), lane + moves[3]);
                        if HOSTED {
                            // Or else each tile works its addresses out anew, and its loads wait for that.
                            (first, weights) = (opaque(first), opaque(weights));
                        }
                    }
                }
            },
        );
    }
}

#[derive(Clone, Copy)]
struct Steps {
    /// Between rows and between lines, in the input.
    row: usize,
    line: usize,
    /// Between taps, in the input and in the weights.
    tap: [usize; 2],
    /// Between panels, in the weights.
    panel: usize,
    /// Between taps in the input. An addition that scales its step would take twice as long.
    tap_bytes: usize,
    zero_point: i8,
    /// The lanes that the last vector has.
    mask: u16,
}

impl Steps {
    #[inline(always)]
    fn new<A: Math>(sheet: &Sheet<'_, A>) -> Self {
        let Sheet { rows, lines, taps, panel_step: panel, zero_point, .. } = *sheet;
        let (row, line, tap) = (rows.steps[0], lines.steps[0], taps.steps);
        let bytes = tap[0].wrapping_mul(size_of::<A::Inputs>());
        let tap_bytes = if HOSTED { hidden(bytes) } else { bytes };
        Self { row, line, tap, panel, tap_bytes, zero_point, mask: u16::MAX }
    }

    /// A register of the inputs at `from`.
    #[inline(always)]
    unsafe fn load<A: Math, V: Register<A>, const READING: usize, const VECTORS: usize>(
        self,
        from: *const A::Inputs,
    ) -> V::Inputs {
        // SAFETY: the caller has the instruction set, and one input there or one for each lane.
        unsafe {
            match const { broadcasts(READING) } {
                true => V::broadcast(from),
                false if const { masks::<A, V>(READING, VECTORS, 0) } => {
                    V::load_some_inputs(from, self.mask)
                }
                false => V::centre(V::load_inputs(from), self.zero_point),
            }
        }
    }

    /// Where the weights of `lane` are. A tile is whole panels or lies within one, so this also
    /// counts from a tile's first lane.
    #[inline(always)]
    fn lane<A: Math>(self, lane: usize) -> usize {
        if HOSTED { lane / A::PANEL * self.panel + lane % A::PANEL } else { lane }
    }
}

/// The running sums. Every method needs `V`'s instruction set, and pointers into a checked sheet.
struct Tile<V, const ROWS: usize, const VECTORS: usize>([[V; VECTORS]; ROWS]);

impl<V, const ROWS: usize, const VECTORS: usize> Tile<V, ROWS, VECTORS> {
    /// Adds a run of `taps` taps, in order.
    #[inline(always)]
    unsafe fn run<A: Math, const READING: usize>(
        &mut self,
        mut input: *const A::Inputs,
        mut weights: *const A::Weights,
        mut taps: usize,
        steps: Steps,
    ) where
        V: Register<A>,
    {
        // SAFETY: each call reads no more taps than are left in the run.
        unsafe {
            if const { READING != BROADCAST && READING != SEPARATE } {
                while taps >= 3 {
                    self.slide::<A, 3, READING>(input, weights, steps);
                    input = input.wrapping_add(steps.tap[0].wrapping_mul(3));
                    weights = weights.wrapping_add(steps.tap[1].wrapping_mul(3));
                    taps -= 3;
                }
                match taps {
                    2 => self.slide::<A, 2, READING>(input, weights, steps),
                    1 => self.slide::<A, 1, READING>(input, weights, steps),
                    _ => {}
                }
                return;
            }
            for _ in 0..taps {
                self.tap::<A, READING>(input, weights, steps);
                input = input.wrapping_byte_add(steps.tap_bytes);
                if const { HOSTED } {
                    // Or else each row gets a pointer of its own to advance.
                    input = opaque(input);
                }
                weights = weights.wrapping_add(steps.tap[1]);
                if const { !HOSTED } {
                    // Unrolled, this loop has more addresses than a microcontroller has registers.
                    (input, weights) = (opaque(input), opaque(weights));
                }
            }
        }
    }

    /// Adds one tap.
    #[inline(always)]
    unsafe fn tap<A: Math, const READING: usize>(
        &mut self,
        input: *const A::Inputs,
        weights: *const A::Weights,
        steps: Steps,
    ) where
        V: Register<A>,
    {
        // SAFETY: every row and vector of this tap is in the sheet.
        unsafe {
            let mut w = [V::load_weights(weights); VECTORS];
            for vector in 1..VECTORS {
                w[vector] = V::load_weights(weights.add(steps.lane::<A>(vector * V::LANES)));
            }
            unrolled!(row in 0..ROWS, 16 => {
                let input = input.add(row * steps.row);
                for vector in 0..VECTORS {
                    let lane = if READING == BROADCAST { 0 } else { vector * V::LANES };
                    let x = steps.load::<A, V, READING, VECTORS>(input.add(lane));
                    self.0[row][vector] = V::mul_add(self.0[row][vector], x, w[vector]);
                }
            });
        }
    }

    /// Adds `TAPS` taps to rows that are one or two taps apart, and loads each input once.
    #[inline(always)]
    unsafe fn slide<A: Math, const TAPS: usize, const READING: usize>(
        &mut self,
        input: *const A::Inputs,
        weights: *const A::Weights,
        steps: Steps,
    ) where
        V: Register<A>,
    {
        unrolled!(vector in 0..VECTORS, 4 => {
            // SAFETY: the caller's promise is for every vector.
            unsafe { self.slide_vector::<A, TAPS, READING>(vector, input, weights, steps) }
        });
    }

    #[inline(always)]
    unsafe fn slide_vector<A: Math, const TAPS: usize, const READING: usize>(
        &mut self,
        vector: usize,
        input: *const A::Inputs,
        weights: *const A::Weights,
        steps: Steps,
    ) where
        V: Register<A>,
    {
        let stride = const { if READING == 2 { 2 } else { 1 } };
        // SAFETY: each address is that of some row's tap, which is in the sheet.
        unsafe {
            let (input, weights) = match READING {
                STACKED => (input.add(vector * steps.line), weights),
                _ => {
                    (input.add(vector * V::LANES), weights.add(steps.lane::<A>(vector * V::LANES)))
                }
            };
            let mut w = [V::load_weights(weights); TAPS];
            for tap in 1..TAPS {
                w[tap] = V::load_weights(weights.add(tap * steps.tap[1]));
            }
            // An input at a time, so that each is used up as soon as it is loaded.
            let mut next = input;
            unrolled!(row in 0..ROWS, 16 => {
                for offset in 0..if row + 1 < ROWS { stride } else { TAPS } {
                    if offset < TAPS {
                        let x = steps.load::<A, V, READING, VECTORS>(next);
                        for back in 0..3 {
                            if back <= row && offset + back * stride < TAPS {
                                let sums = &mut self.0[row - back][vector];
                                *sums = V::pin(V::mul_add(*sums, x, w[offset + back * stride]));
                            }
                        }
                    }
                    next = opaque(next.wrapping_byte_add(steps.tap_bytes));
                }
            });
        }
    }

    /// Starts each sum at its bias, or at 0.
    #[inline(always)]
    unsafe fn new<A: Math, const READING: usize>(start: Start<'_, A::Acc>, lane: usize) -> Self
    where
        V: Register<A>,
    {
        // SAFETY: every vector of the tile is in the sheet's bias, and a register may be all zeros.
        unsafe {
            let mut row = [V::zero(); VECTORS];
            if let Start::Bias(bias) = start {
                for vector in 0..VECTORS {
                    row[vector] = V::load(
                        bias.as_ptr()
                            .add(lane + if READING == STACKED { 0 } else { vector * V::LANES }),
                    );
                }
            }
            let mut tile = core::mem::zeroed::<[[V; VECTORS]; ROWS]>();
            unrolled!(index in 0..ROWS, 16 => { tile[index] = row });
            Self(tile)
        }
    }

    /// Adds the earlier sums, clamps and stores. Adding those last keeps the rounding of a long
    /// sum small.
    #[inline(always)]
    unsafe fn finish<A: Math, const READING: usize>(
        mut self,
        sheet: &Sheet<'_, A>,
        at: usize,
        lane: usize,
        mask: u16,
    ) where
        V: Register<A>,
    {
        let row_step = sheet.rows.steps[1];
        let vector_step = if READING == STACKED { sheet.lines.steps[1] } else { V::LANES };
        // SAFETY: every row and vector of the tile is in the sheet's output.
        unsafe {
            if const { A::RESCALES }
                && let Some(rescaling) = sheet.output.rescaling()
            {
                return V::rescale(self.0, rescaling, [lane, sheet.lanes - lane], [at, row_step]);
            }
            let mut output = sheet.output.sums.start().add(at);
            if let Start::Output = sheet.start {
                let mut earlier = output.cast_const();
                unrolled!(row in 0..ROWS, 16 => {
                    for vector in 0..VECTORS {
                        let from = earlier.add(vector * vector_step);
                        let sums = if masks::<A, V>(READING, VECTORS, vector) { V::load_some(from, mask) } else { V::load(from) };
                        self.0[row][vector] = V::add(self.0[row][vector], sums);
                    }
                    earlier = opaque(earlier.wrapping_add(row_step));
                });
            }
            if const { A::FLOAT }
                && let Some([low, high]) = sheet.clamp
            {
                unrolled!(row in 0..ROWS, 16 => {
                    for vector in 0..VECTORS {
                        self.0[row][vector] = V::clamp(self.0[row][vector], low, high);
                    }
                });
            }
            unrolled!(row in 0..ROWS, 16 => {
                for vector in 0..VECTORS {
                    let (sums, to) = (self.0[row][vector], output.add(vector * vector_step));
                    if masks::<A, V>(READING, VECTORS, vector) { V::store_some(sums, to, mask) } else { V::store(sums, to) }
                }
                output = opaque(output.wrapping_add(row_step)).cast_mut();
            });
        }
    }
}
