//! Where the lanes of a vector lie in a tensor.
//!
//! Vectors are plain arrays, which the compiler keeps in registers as long as their loops have
//! constant lengths and are inlined. Lanes are read and written one by one, through closures: an
//! array of small elements that is passed by value becomes an integer, and stays scalar.

use bytemuck::{bytes_of, try_cast, try_pod_read_unaligned};

use crate::arch::{Cell, HOSTED, nearest_span};
use crate::element::Element;

/// The lanes of a vector that has no better size: one AVX2 register of `f32`.
pub(super) const NARROW: usize = if HOSTED { 8 } else { 4 };

/// The most lanes in a loop that the compiler is sure to unroll. Firmware is often built for size.
pub(super) const UNROLLED: usize = if HOSTED { 16 } else { 1 };

/// Runs `$body` for each lane, in up to four loops of [`UNROLLED`] lanes.
macro_rules! for_lanes {
    ($lane:ident in $count:expr => $body:block) => {
        for_lanes!($lane in $count => $body, parts 0 1 2 3)
    };
    ($lane:ident in $count:expr => $body:block, parts $($part:literal)*) => {{$({
        const START: usize = super::lanes::UNROLLED.saturating_mul($part);
        if const { $count > START } {
            let end = const { crate::window::min($count, START + super::lanes::UNROLLED) };
            const_for!($lane in START..end => $body);
        }
    })*}};
}

pub(super) use for_lanes;

/// The places of `L` lanes, in rising order.
pub(super) trait Lanes<const L: usize>: Copy {
    /// How many neighbouring taps a load holds. Tap `t` of a lane is at `t·L + lane`.
    const TAPS: usize = 1;

    /// The distance of `lane` from the first.
    fn offset(self, lane: usize) -> usize;

    /// The distance of a step of the loop that the lanes lie along, which is `step` at run time.
    #[inline(always)]
    fn step(self, step: usize) -> usize {
        step
    }

    /// Gives the value of each lane, with the first at `at`.
    fn load<T: Element>(self, data: &[T], at: usize) -> Option<impl Fn(usize) -> T>;
}

/// Lanes that outputs can lie in.
pub(super) trait Store<const L: usize>: Lanes<L> {
    /// Writes the value of each lane, with the first at `at`.
    fn store<T: Element>(self, data: &mut [T], at: Cell, value: impl Fn(usize) -> T) -> Option<()>;
}

/// Lanes that are `STEP` elements apart. A store fills the gaps with copies.
#[derive(Clone, Copy)]
pub(super) struct Every<const STEP: usize>;

/// Lanes that are neighbours.
pub(super) const DENSE: Every<1> = Every;

impl<const L: usize, const STEP: usize> Lanes<L> for Every<STEP> {
    #[inline(always)]
    fn offset(self, lane: usize) -> usize {
        STEP * lane
    }

    #[inline(always)]
    fn step(self, _: usize) -> usize {
        STEP
    }

    #[inline(always)]
    fn load<T: Element>(self, data: &[T], at: usize) -> Option<impl Fn(usize) -> T> {
        let data = nearest_span(data, at, STEP * (L - 1) + 1)?;
        Some(
            #[inline(always)]
            move |lane| data.get(STEP * lane).copied().unwrap_or_default(),
        )
    }
}

impl<const L: usize, const STEP: usize> Store<L> for Every<STEP> {
    #[inline(always)]
    fn store<T: Element>(self, data: &mut [T], at: Cell, value: impl Fn(usize) -> T) -> Option<()> {
        let slots: &mut [[T; STEP]; L] =
            at.span_mut(data, STEP * L)?.as_chunks_mut().0.first_chunk_mut()?;
        for_lanes!(lane in L => {
            let value = value(lane);
            const_for!(copy in 0..STEP => { slots[lane][copy] = value });
        });
        Some(())
    }
}

/// Lanes two elements apart, whose loads hold two or three neighbouring taps.
#[derive(Clone, Copy)]
pub(super) struct Pairs<const TAPS: usize>;

impl<const L: usize, const TAPS: usize> Lanes<L> for Pairs<TAPS> {
    const TAPS: usize = TAPS;

    #[inline(always)]
    fn offset(self, lane: usize) -> usize {
        2 * lane
    }

    #[inline(always)]
    fn step(self, _: usize) -> usize {
        2
    }

    #[inline(always)]
    fn load<T: Element>(self, data: &[T], at: usize) -> Option<impl Fn(usize) -> T> {
        let data = nearest_span(data, at, 2 * L + TAPS - 2)?;
        let first: &[[T; 2]; L] = data.as_chunks().0.first_chunk()?;
        let last: &[[T; 2]; L] = data.as_rchunks().1.first_chunk()?;
        Some(
            #[inline(always)]
            move |lane| pick(&if lane < 2 * L { first } else { last }[lane % L], lane >= L),
        )
    }
}

/// One of a pair. Loading the pair as one integer leads the compiler to whole vectors and shuffles.
#[inline(always)]
fn pick<T: Element>(pair: &[T; 2], second: bool) -> T {
    macro_rules! half_of {
        ($whole:ident, $half:ident) => {{
            let whole: $whole = try_pod_read_unaligned(bytes_of(pair)).unwrap_or_default();
            let high = second == cfg!(target_endian = "little");
            try_cast((if high { whole >> $half::BITS } else { whole }) as $half).unwrap_or_default()
        }};
    }
    match size_of::<T>() {
        1 => half_of!(u16, u8),
        2 => half_of!(u32, u16),
        4 => half_of!(u64, u32),
        _ => pair[usize::from(second)],
    }
}

/// Lanes at any distance. A store gives `width` neighbours the value of each.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    offsets: [usize; NARROW],
    width: usize,
}

impl Spread {
    /// Where a loop has fewer steps than lanes, the first lanes all take its first.
    #[inline]
    pub fn new(count: usize, step: usize, width: usize) -> Self {
        let spare = NARROW.saturating_sub(count);
        Self { offsets: core::array::from_fn(|lane| lane.saturating_sub(spare) * step), width }
    }
}

impl Lanes<NARROW> for Spread {
    #[inline(always)]
    fn offset(self, lane: usize) -> usize {
        self.offsets[lane % NARROW]
    }

    #[inline(always)]
    fn load<T: Element>(self, data: &[T], at: usize) -> Option<impl Fn(usize) -> T> {
        // The `min` changes nothing, but it lets one bounds check serve every lane.
        let [.., last] = self.offsets;
        let data = nearest_span(data, at, last.checked_add(1)?)?;
        Some(
            #[inline(always)]
            move |lane| data.get(self.offset(lane).min(last)).copied().unwrap_or_default(),
        )
    }
}

impl Store<NARROW> for Spread {
    #[inline(always)]
    fn store<T: Element>(self, data: &mut [T], at: Cell, value: impl Fn(usize) -> T) -> Option<()> {
        let (data, values) = (data.get_mut(at.offset()..)?, settle::<T, NARROW>(value));
        if self.width == 1 {
            for_lanes!(lane in NARROW => { *data.get_mut(self.offsets[lane])? = values[lane] });
            return Some(());
        }
        for (start, value) in self.offsets.into_iter().zip(values) {
            data.get_mut(start..)?.get_mut(..self.width)?.fill(value);
        }
        Some(())
    }
}

/// Writes the lanes to memory, for code that goes on to use them one by one.
///
/// The compiler finds vectors by working back from stores. Without one, it may keep the lanes apart
/// in the loop that computes them.
#[inline(always)]
pub(super) fn settle<T: Copy + Default, const L: usize>(value: impl Fn(usize) -> T) -> [T; L] {
    let mut room = [T::default(); L];
    for_lanes!(lane in L => { room[lane] = value(lane) });
    if HOSTED {
        core::hint::black_box(&mut room);
    }
    room
}

/// The values of `array` by lane.
#[inline(always)]
pub(super) fn lanes_of<T: Copy, const L: usize>(array: &[T; L]) -> impl Fn(usize) -> T + Copy {
    #[inline(always)]
    |lane| array[lane % L]
}
