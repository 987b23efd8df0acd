//! The pooling and padding kernels of each core, bit for bit, across the edges of their blocks.
#![no_std]
#![no_main]

use core::array::from_fn;

use bytemuck::{Pod, cast_slice};
use firmware::memory::Arena;
use stridewise::{
    AvgPool, Cpu, Element, Error, MaxPool, Pad, PadMode, Padding, PoolElement, Reference, View,
    ViewMut,
};
use suite::Random;

/// Around each width of a block, and enough for every stage to take a share.
const CHANNELS: [usize; 16] = [1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 17, 28, 32, 33, 64, 119];

#[derive(Clone, Copy, defmt::Format)]
struct Pool {
    input: [usize; 4],
    window: [usize; 4],
    stride: [usize; 4],
    dilation: [usize; 4],
    /// Whether the padding is `Same`, and whether a mean counts it.
    padded: [bool; 2],
    /// How many elements past an aligned address the input and the output start.
    offsets: [usize; 2],
}

impl Pool {
    const fn new(input: [usize; 4], window: [usize; 4]) -> Self {
        Self {
            input,
            window,
            stride: window,
            dilation: [1; 4],
            padded: [false; 2],
            offsets: [0; 2],
        }
    }
}

/// Half of all pairs are aligned.
fn offsets(random: &mut Random) -> [usize; 2] {
    if random.below(2) == 0 { [0; 2] } else { from_fn(|_| random.below(4)) }
}

fn random_pool(random: &mut Random, channels: usize) -> Pool {
    let any = [1 + random.below(4), 1 + random.below(5)];
    let [rows, columns] = random.pick(&[[2, 2], [3, 3], any]);
    let dilation = [1, random.pick(&[1, 1, 2]), random.pick(&[1, 1, 1, 2]), 1];
    let height = rows * dilation[1] + random.below(3);
    let width = columns * dilation[2] + random.below(4);
    let mut pool = Pool {
        input: [random.pick(&[1, 1, 1, 3]), height, width, channels],
        window: [1, rows, columns, 1],
        stride: [1, 1 + random.below(3), 1 + random.below(3), 1],
        dilation,
        padded: from_fn(|_| random.below(2) == 0),
        offsets: offsets(random),
    };
    if random.below(8) == 0 {
        // The channels come first.
        for sizes in [&mut pool.input, &mut pool.window, &mut pool.stride, &mut pool.dilation] {
            sizes[1..].rotate_right(1);
        }
    }
    pool
}

type Write<'a, T> = &'a dyn Fn(&mut [T]) -> Result<(), Error>;

/// Whether both write the same bits to `len` elements, and nothing beside them.
fn agree<T: Pod>(arena: &mut Arena, len: usize, offset: usize, writers: [Write<T>; 2]) -> bool {
    let [ours, theirs] = writers.map(|write| {
        let output = arena.take(len, offset, 0x5A).unwrap();
        write(output).unwrap();
        cast_slice::<T, u8>(output)
    });
    ours == theirs && arena.is_intact()
}

/// Defines `$name`, which compares one kind of pool with the reference.
macro_rules! checker {
    ($name:ident: $builder:ident $(.$option:ident)?) => {
        fn $name<T: PoolElement>(mut arena: Arena, pool: Pool, mut value: impl FnMut(usize) -> T) {
            let plan = $builder::new(pool.input, pool.window)
                .stride(&pool.stride)
                .dilation(&pool.dilation)
                .padding(if pool.padded[0] { Padding::Same } else { Padding::Valid })
                $(.$option(pool.padded[1]))?
                .plan::<T>();
            let input = arena.take(plan.input_len(), pool.offsets[0], 0).unwrap();
            input.iter_mut().enumerate().for_each(|(at, element)| *element = value(at));
            let (input, shape) = (View::new(input, pool.input), plan.output_shape());
            let writers: [Write<T>; 2] = [
                &|output| plan.forward(&mut Cpu::new(&mut []), input, ViewMut::new(output, shape)),
                &|output| plan.forward(&mut Reference, input, ViewMut::new(output, shape)),
            ];
            let agrees = agree(&mut arena, plan.output_len(), pool.offsets[1], writers);
            defmt::assert!(agrees, "{}", pool);
        }
    };
}

checker!(check_max: MaxPool);
checker!(check_mean: AvgPool.count_padding);

/// Calls `check` on random pools of each number of channels.
fn sweep(mut check: impl FnMut(Arena, Pool, &mut Random)) {
    let (mut arena, random) = (Arena::free_ram(), &mut Random(1));
    for channels in CHANNELS {
        for _ in 0..24 {
            check(arena.scope(), random_pool(random, channels), random);
        }
    }
}

/// Half of the values are extreme.
fn integers<T: PoolElement>(cast: fn(u32) -> T) {
    sweep(|mut arena, pool, random| {
        let mut value = |_| {
            let any = cast(random.word());
            random.pick(&[T::LOWEST, T::HIGHEST, any, any])
        };
        check_max(arena.scope(), pool, &mut value);
        check_mean(arena, pool, value);
    });
}

/// An inverse errs most on the largest sums, and shows it on those whose means lie nearest to a
/// half. Each channel has one of those, or the very largest, above or below 0.
fn hardest_means<T: PoolElement>(cast: fn(i32) -> T, highest: i32) {
    let mut arena = Arena::free_ram();
    let limits = [180, 181, 182, 254, 255, 256, 257, 1000, 4097];
    let lines = (1..=34).chain(limits).map(|count| ([1, count], 31));
    for ([rows, columns], channels) in
        lines.chain([([2, 2], 63), ([3, 3], 63), ([16, 16], 32), ([1, 16_383], 8), ([2, 8192], 8)])
    {
        let count: usize = rows * columns;
        let value = |at: usize| {
            let (tap, channel) = (at / channels, at % channels);
            let lowered =
                [0, (count / 2).saturating_sub(1), count / 2, count / 2 + 1][channel / 2 % 4];
            let less = i32::from(tap < lowered);
            cast(if channel % 2 == 0 { highest - less } else { -highest - 1 + less })
        };
        let pool = Pool::new([1, rows, columns, channels], [1, rows, columns, 1]);
        check_mean(arena.scope(), pool, value);
        // A number of channels that keeps every tap aligned.
        let pool = Pool { input: [1, rows, columns, channels.next_multiple_of(4)], ..pool };
        let width = pool.input[3];
        check_mean(arena.scope(), pool, |at| value(at / width * channels + at % width % channels));
    }
}

fn pads<T: Pod>(cast: fn(u32) -> T) {
    let (mut arena, random) = (Arena::free_ram(), &mut Random(1));
    for width in (1..=70).chain([127, 128, 129, 200]) {
        for _ in 0..6 {
            let mut arena = arena.scope();
            let shape =
                [1 + random.below(2), 1 + random.below(3), width, random.pick(&[1, 1, 3, 4])];
            let padding = [8, 2, 2, 4].map(|odds| match random.below(odds) {
                0 => from_fn(|_| random.pick(&[0, 1, 2, 5])),
                _ => [0; 2],
            });
            let constant = PadMode::Constant(cast(random.word()));
            let mode = random.pick(&[constant, constant, PadMode::Edge, PadMode::Wrap]);
            let (plan, offsets) = (Pad::new(shape, padding, mode).plan(), offsets(random));
            let input = arena.take(plan.input_len(), offsets[0], 0).unwrap();
            input.fill_with(|| cast(random.word()));
            let (input, padded) = (View::new(input, shape), plan.output_shape());
            let writers: [Write<T>; 2] = [
                &|output| plan.forward(&mut Cpu::new(&mut []), input, ViewMut::new(output, padded)),
                &|output| plan.forward(&mut Reference, input, ViewMut::new(output, padded)),
            ];
            let agrees = agree(&mut arena, plan.output_len(), offsets[1], writers);
            defmt::assert!(agrees, "{} by {} at {}", shape, padding, offsets);
        }
    }
}

#[embedded_test::tests]
mod tests {
    use super::*;

    #[test]
    fn i8_pools_match_the_reference() {
        integers(|bits| bits as i8);
    }

    #[test]
    fn i16_pools_match_the_reference() {
        integers(|bits| bits as i16);
    }

    #[test]
    fn a_step_that_is_never_taken_may_be_huge() {
        let (mut arena, huge) = (Arena::free_ram(), [1, usize::MAX, usize::MAX / 3, 1]);
        let lone = |side| Pool { stride: huge, ..Pool::new([2, 3, 3, 40], [1, side, side, 1]) };
        for pool in [lone(2), lone(3), Pool { dilation: huge, ..lone(1) }] {
            check_max(arena.scope(), pool, |at| (at * 37) as i16);
            check_mean(arena.scope(), pool, |at| (at * 37) as i8);
        }
    }

    #[test]
    fn i8_means_round_exactly() {
        hardest_means(|value| value as i8, i8::MAX.into());
    }

    #[test]
    fn i16_means_round_exactly() {
        hardest_means(|value| value as i16, i16::MAX.into());
    }

    #[test]
    fn f32_maxima_match_the_reference() {
        sweep(|arena, pool, random| {
            check_max(arena, pool, |_| random.word() as i32 as f32);
        });
    }

    #[test]
    fn f32_maxima_keep_the_first_zero_or_nan_and_see_subnormals() {
        let (zeros, tiny) =
            ([0.0, -0.0, -1.0, f32::LOWEST], [1, 2, 3, 0x8000_0001].map(f32::from_bits));
        let nans = [0x7FC0_0001, 0xFFC0_0002, 0x7FC0_0003, 0x7F80_0000].map(f32::from_bits);
        sweep(|arena, pool, random| {
            // A kernel must notice even one such value.
            let (special, odds) = (random.pick(&[zeros, tiny, nans]), random.pick(&[1, 3, 200]));
            check_max(arena, pool, |_| {
                let values = if random.below(odds) == 0 { &special } else { &zeros };
                random.pick(values)
            });
        });
    }

    /// The sums are exact, so the reference's wider ones give the same bits.
    #[test]
    fn f32_means_match_the_reference_down_to_subnormals() {
        sweep(|arena, pool, random| {
            let unit = random.pick(&[1.0, 1.0, f32::MIN_POSITIVE, f32::from_bits(1)]);
            check_mean(arena, pool, |_| f32::from(random.word() as i8) * unit);
        });
    }

    #[test]
    fn pads_match_the_reference() {
        pads(|bits| bits as i8);
    }

    #[test]
    fn pads_of_halves_match_the_reference() {
        pads(|bits| bits as i16);
    }

    #[test]
    fn pads_of_words_match_the_reference() {
        pads(|bits| bits);
    }

    #[test]
    fn pads_of_odd_elements_match_the_reference() {
        pads(|bits| [bits as u8, (bits >> 8) as u8, (bits >> 16) as u8]);
    }
}
