//! Takes the tiles of a tensor to Winograd's components and back, along one or two axes at once.
//!
//! A register of each element goes through both axes before the next is loaded, so the tensor and
//! the components are each passed over once. The transforms themselves are the caller's.

mod floats;
mod integers;
mod line;

use core::marker::PhantomData;
use core::mem::MaybeUninit;

pub use floats::Floats;
pub use integers::{Longs, Shorts};

use super::generic::{Register, Routine};
use super::{Disjoint, Math, Simd, Stretch, hidden, native};
use line::{ALL, Line, Present};

/// Four bytes of a row: a float, a sum, or a pair of 16-bit integers.
pub type Word = u32;

/// The fewest words that are transformed at once.
pub const WORDS: usize = 8;

/// The components along one axis, and the most elements of a tile.
pub const POINTS: usize = 6;
/// The most outputs of a tile, whose window has at least two taps.
const MOST_OUTPUTS: usize = POINTS - 1;

/// A register with safe arithmetic.
pub trait Numbers<V> {
    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    unsafe fn new(register: V) -> Self;

    fn register(self) -> V;
}

/// Takes the `size` elements of a tile along one axis to its components, or the other way.
pub trait Transform<A: Math> {
    type Numbers<V: Register<A>>: Numbers<V> + Copy;

    fn apply<V: Register<A>>(
        size: usize,
        values: [Self::Numbers<V>; POINTS],
    ) -> [Self::Numbers<V>; POINTS];
}

/// Runs `T` on the elements of a line.
///
/// # Safety
///
/// The processor has `V`'s instruction set, and the line can be read.
#[inline(always)]
unsafe fn transform<A: Math, V: Register<A>, T: Transform<A>>(
    size: usize,
    line: Line,
) -> [V; POINTS] {
    // SAFETY: those are the caller's promises.
    unsafe {
        let mut registers = line.read::<V>();
        let mut values = [Numbers::new(registers[0]); POINTS];
        unrolled!(index in 0..POINTS => { values[index] = Numbers::new(registers[index]) });
        let values = T::apply::<V>(size, values);
        unrolled!(index in 0..POINTS => { registers[index] = values[index].register() });
        registers
    }
}

/// `count` tiles of `size` elements, each `advance` after the last, in `period` interleaved sets.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub count: usize,
    pub size: usize,
    pub advance: usize,
    pub period: usize,
}

impl Tiles {
    /// The elements that they cover.
    pub fn len(&self) -> usize {
        (self.count.saturating_sub(1) * self.advance + self.size) * self.period
    }
}

/// The tiles along one axis of a tensor. Elements outside it are read as zeros, and not written.
#[derive(Clone, Copy)]
pub struct Tiled {
    pub tiles: Tiles,
    /// How many elements of the first tiles lie before the tensor.
    pub lead: usize,
    /// How many elements the tensor has.
    pub len: usize,
    /// Between elements of the tensor, and between tiles in a component.
    pub steps: [usize; 2],
}

impl Tiled {
    /// An axis that is not folded.
    pub fn flat(Stretch { count, steps }: Stretch) -> Self {
        Self { tiles: Tiles { count, size: 1, advance: 1, period: 1 }, lead: 0, len: count, steps }
    }

    /// Visits each tile's first element and its place in a component, counted from `at`.
    #[inline(always)]
    fn each(&self, at: [usize; 2], mut visit: impl FnMut([usize; 2], Present)) {
        let Tiles { count, size, advance, period } = self.tiles;
        let (mut first, mut place, mut phase) = (self.lead.wrapping_neg(), at[1], 0);
        let whole = self.len.saturating_sub((size - 1) * period);
        for _ in 0..count * period {
            let present = if first < whole { ALL >> (POINTS - size) } else { self.present(first) };
            visit([at[0].wrapping_add(first.wrapping_mul(self.steps[0])), place], present);
            (first, place, phase) =
                (first.wrapping_add(1), place.wrapping_add(self.steps[1]), phase + 1);
            if phase == period {
                (first, phase) = (first.wrapping_add((advance - 1) * period), 0);
            }
        }
    }

    /// The elements that the tensor has of the tile from `first` on.
    #[inline(always)]
    fn present(&self, first: usize) -> Present {
        (0..self.tiles.size).rfold(0, |present, element| {
            2 * present + Present::from(first.wrapping_add(element * self.tiles.period) < self.len)
        })
    }

    /// Between the elements of one tile.
    #[inline(always)]
    fn step(&self) -> usize {
        self.steps[0].wrapping_mul(self.tiles.period)
    }
}

/// Tiles whose every element is `rows` of `len` contiguous words. Pairs of offsets and steps are
/// in the tensor and in the components.
#[derive(Clone, Copy)]
pub struct Folding {
    pub at: [usize; 2],
    pub axes: [Tiled; 2],
    pub rows: Stretch,
    pub len: usize,
    /// Between components. Those of the first axis are neighbours.
    pub component_step: usize,
}

impl Folding {
    /// Whether only the second axis is folded.
    #[inline(always)]
    pub fn is_flat(&self) -> bool {
        self.axes[0].tiles.size == 1
    }

    #[inline(always)]
    fn components(&self) -> usize {
        if self.is_flat() { POINTS } else { POINTS * POINTS }
    }

    /// Checks that it lies within a tensor and components of these lengths, in tiles of at `most` this size.
    fn check(&self, lens: [usize; 2], most: usize) -> Option<()> {
        let words = Stretch { count: self.len, steps: [1; 2] };
        let components = Stretch { count: self.components(), steps: [0, self.component_step] };
        let [a, b] = &self.axes;
        let elements = |axis: &Tiled| Stretch { count: axis.len, steps: axis.steps };
        let places = |axis: &Tiled| Stretch {
            count: axis.tiles.count * axis.tiles.period,
            steps: axis.steps,
        };
        if a.len > 0 && b.len > 0 {
            Stretch::check(&[elements(a), elements(b), self.rows, words], 0, self.at[0], lens[0])?;
        }
        Stretch::check(
            &[components, places(a), places(b), self.rows, words],
            1,
            self.at[1],
            lens[1],
        )?;
        // The elements of a flat axis are not tested one by one.
        let inside = a.lead == 0 && a.tiles.len() <= a.len && a.tiles.advance == 1;
        let sized = self.axes.iter().all(|axis| (1..=most).contains(&axis.tiles.size));
        (sized && (inside || !self.is_flat())).then_some(())
    }

    /// Visits each row of each tile.
    #[inline(always)]
    fn each_row(&self, mut visit: impl FnMut([usize; 2], [Present; 2])) {
        let [outer, inner] = &self.axes;
        outer.each(
            self.at,
            #[inline(always)]
            |at, down| {
                inner.each(
                    at,
                    #[inline(always)]
                    |at, across| {
                        for row in 0..self.rows.count {
                            visit(self.rows.stepped(at, hidden(row)), [down, across]);
                        }
                    },
                );
            },
        );
    }

    /// Visits each `V` of each row, with its place in the row. The last overlaps the one before.
    #[inline(always)]
    fn each<V>(&self, mut visit: impl FnMut([usize; 2], [Present; 2], usize)) -> Option<()> {
        let last = self.len.checked_sub(words::<V>())?;
        self.each_row(
            #[inline(always)]
            |at, present| {
                let mut word = 0;
                loop {
                    visit([at[0].wrapping_add(word), at[1].wrapping_add(word)], present, word);
                    if word == last {
                        break;
                    }
                    word = last.min(word + words::<V>());
                }
            },
        );
        Some(())
    }

    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    #[inline(always)]
    unsafe fn spread_in<A: Math, V: Register<A>, T: Transform<A>>(
        &self,
        tensor: &[Word],
        components: &mut [Word],
    ) -> Option<()> {
        self.check([tensor.len(), components.len()], POINTS)?;
        let ([outer, inner], step) = (&self.axes, bytes(self.component_step));
        let (steps, components) =
            ([bytes(outer.step()), bytes(inner.step())], components.as_mut_ptr());
        let mut halfway = MaybeUninit::<[[V; POINTS]; POINTS]>::uninit();
        let halfway = halfway.as_mut_ptr().cast::<Word>();
        self.each::<V>(
            #[inline(always)]
            |[from, to], [down, across], _| {
                let (from, to) = (tensor.as_ptr().wrapping_add(from), components.wrapping_add(to));
                // SAFETY: `check` has passed for what is present in the tensor, and for the components.
                // The columns of `halfway` that are read have been written.
                unsafe {
                    if self.is_flat() {
                        let values =
                            transform::<A, V, T>(inner.tiles.size, Line(from, steps[1], across));
                        return Line(to, step, ALL).write(values);
                    }
                    let (mut from, mut to) =
                        (Line(from, steps[0], down), Line(to, POINTS * step, ALL));
                    for column in 0..inner.tiles.size {
                        if across >> column & 1 == 1 {
                            let values = transform::<A, V, T>(outer.tiles.size, from);
                            Line::column::<V>(halfway, column).write(values);
                        }
                        from.shift(steps[1]);
                    }
                    for row in 0..POINTS {
                        let from = Line::row::<V>(halfway, row, across);
                        to.write(transform::<A, V, T>(inner.tiles.size, from));
                        to.shift(step);
                    }
                }
            },
        )
    }

    /// Writes `tensor` from `components`. `settle` makes an output of a sum and its lanes of `bias`.
    ///
    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    #[inline(always)]
    unsafe fn gather<A: Math, V: Register<A>, T: Transform<A>>(
        &self,
        Gathered { components, bias, tensor }: Gathered<'_>,
        mut settle: impl FnMut(V, V) -> V,
    ) -> Option<()> {
        self.check([tensor.len(), components.len()], MOST_OUTPUTS)
            .filter(|()| self.len <= bias.len())?;
        let ([outer, inner], step) = (&self.axes, bytes(self.component_step));
        let steps = [bytes(outer.step()), bytes(inner.step())];
        let mut halfway = MaybeUninit::<[[V; POINTS]; POINTS]>::uninit();
        let halfway = halfway.as_mut_ptr().cast::<Word>();
        self.each::<V>(
            #[inline(always)]
            |[to, from], [down, across], word| {
                let (from, to) =
                    (components.as_ptr().wrapping_add(from), tensor.start().wrapping_add(to));
                // SAFETY: as in `spread_in`, and the bias has been checked too.
                unsafe {
                    let bias = bias.as_ptr().add(word).cast::<V>().read_unaligned();
                    if self.is_flat() {
                        let values = transform::<A, V, T>(inner.tiles.size, Line(from, step, ALL));
                        return Line(to, steps[1], across).write_with(
                            values,
                            #[inline(always)]
                            |sum| settle(sum, bias),
                        );
                    }
                    let (mut from, mut to) =
                        (Line(from, POINTS * step, ALL), Line(to, steps[0], down));
                    for row in 0..POINTS {
                        let values = transform::<A, V, T>(inner.tiles.size, from);
                        Line::row::<V>(halfway, row, ALL >> (POINTS - MOST_OUTPUTS)).write(values);
                        from.shift(step);
                    }
                    for column in 0..inner.tiles.size {
                        if across >> column & 1 == 1 {
                            let from = Line::column::<V>(halfway, column);
                            to.write_with(
                                transform::<A, V, T>(outer.tiles.size, from),
                                #[inline(always)]
                                |sum| settle(sum, bias),
                            );
                        }
                        to.shift(steps[1]);
                    }
                }
            },
        )
    }

    /// The instruction set with the widest registers that a row fills.
    fn fit<A: Math>(&self, simd: Simd) -> Simd {
        let (wide, lanes) = A::fit(simd, self.len);
        if lanes <= self.len { wide } else { A::fit(simd, 1).0 }
    }

    /// Fills `components` from `tensor`, or returns `None` if it reaches outside either.
    pub fn spread<A: native::Registers, T: Transform<A>>(
        &self,
        simd: Simd,
        tensor: &[Word],
        components: &mut [Word],
    ) -> Option<()> {
        self.lengthened(tensor, components, &|folding, tensor, components| {
            native::dispatch(
                folding.fit::<A>(simd),
                Spreading::<T>(folding, tensor, components, PhantomData),
            )
        })
    }

    /// Calls `spread` on rows of at least [`WORDS`]. Shorter ones are padded, a tile at a time.
    fn lengthened(
        &self,
        tensor: &[Word],
        components: &mut [Word],
        spread: Spread<'_>,
    ) -> Option<()> {
        if self.len >= WORDS {
            return spread(self, tensor, components);
        }
        let alone = |axis: &Tiled, step| {
            let Tiles { size, .. } = axis.tiles;
            let tiles = Tiles { count: 1, size, advance: size, period: 1 };
            Tiled { tiles, lead: 0, len: size, steps: [step, 0] }
        };
        let [outer, inner] = &self.axes;
        let axes = [alone(outer, WORDS), alone(inner, POINTS * WORDS)];
        let tile =
            Self { at: [0; 2], axes, rows: Stretch::ONCE, len: WORDS, component_step: WORDS };
        let mut spread_tile = |[from, to]: [usize; 2], [down, across]: [Present; 2]| {
            let [mut padded, mut spread_out] = [[[0; WORDS]; POINTS * POINTS]; 2];
            for (index, words) in padded.iter_mut().enumerate() {
                let (column, row) = (index / POINTS, index % POINTS);
                if down >> row & across >> column & 1 == 1 {
                    let from = (from.wrapping_add(outer.step().wrapping_mul(row)))
                        .wrapping_add(inner.step().wrapping_mul(column));
                    copy(tensor.get(from..)?.get(..self.len)?, words);
                }
            }
            spread(&tile, padded.as_flattened(), spread_out.as_flattened_mut())?;
            for (index, words) in spread_out.iter().enumerate().take(self.components()) {
                copy(
                    words,
                    components.get_mut(to + index * self.component_step..)?.get_mut(..self.len)?,
                );
            }
            Some(())
        };
        let mut done = Some(());
        self.each_row(|at, present| done = done.and_then(|()| spread_tile(at, present)));
        done
    }
}

struct Spreading<'a, T>(&'a Folding, &'a [Word], &'a mut [Word], PhantomData<T>);

impl<A: Math, T: Transform<A>> Routine<A> for Spreading<'_, T> {
    #[inline(always)]
    unsafe fn run<V: Register<A>>(self) -> Option<()> {
        let Self(folding, tensor, components, _) = self;
        // SAFETY: the caller has the instruction set.
        unsafe {
            V::enable(
                #[inline(always)]
                move || folding.spread_in::<A, V, T>(tensor, components),
            )
        }
    }
}

type Spread<'a> = &'a dyn Fn(&Folding, &[Word], &mut [Word]) -> Option<()>;

/// The buffers of the way back from the components.
pub struct Gathered<'a> {
    pub components: &'a [Word],
    /// For each word of a row.
    pub bias: &'a [Word],
    pub tensor: Disjoint<'a, Word>,
}

#[inline(always)]
const fn bytes(words: usize) -> usize {
    words.wrapping_mul(size_of::<Word>())
}

const fn words<V>() -> usize {
    const { assert!(size_of::<V>() > 0 && size_of::<V>().is_multiple_of(size_of::<Word>())) };
    size_of::<V>() / size_of::<Word>()
}

fn copy(from: &[Word], to: &mut [Word]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}
