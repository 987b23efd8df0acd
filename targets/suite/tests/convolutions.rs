//! The convolution kernels of each core against the reference, across the edges of their tiles,
//! blocks and passes, and on extreme values.
#![no_std]
#![no_main]

use core::array::from_fn;
use core::fmt::Debug;

use firmware::memory::Arena;
use stridewise::*;
use suite::Random;

/// Around each width of a panel and of a block.
const FEATURES: [usize; 14] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 33, 40, 70];
/// Around each depth of a kernel and of a pass, and past what 32 bits hold of `i16` products.
const CHANNELS: [usize; 18] = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 24, 31, 32, 65, 130, 288, 301, 600];
const MOST_PRODUCTS: usize = 120_000;

/// Values of `bits` bits: any, all the lowest, or a mix of the two extremes.
fn tensor<'a, T: Element>(
    random: &mut Random,
    arena: &mut Arena<'a>,
    len: usize,
    bits: u32,
) -> &'a [T] {
    let values = defmt::unwrap!(arena.take(len, random.below(4), 0));
    let (kind, highest) = (random.below(8), (1 << (bits - 1)) - 1);
    for value in &mut *values {
        let any = random.word() as i32 >> (32 - bits);
        *value = T::from_f64(f64::from(match kind {
            0 => !highest,
            1 => highest ^ any >> 31,
            _ => any,
        }));
    }
    values
}

#[derive(Clone, Copy)]
enum Kind {
    FullyConnected,
    Pointwise,
    Dense,
    /// Three wide with no stride, which Winograd's algorithm may take.
    ThreeWide,
    Depthwise,
    Transposed,
}

/// A layer of this kind, unless the sizes that were drawn make none.
fn draw<T: ConvElement, const R: usize>(random: &mut Random, kind: Kind) -> Option<ConvPlan<T, R>> {
    let (features, channels) = (random.pick(&FEATURES), random.pick(&CHANNELS));
    let (groups, features, channels) = match kind {
        Kind::Depthwise => {
            (features + 1, random.pick(&[1, 1, 1, 2, 3]), random.pick(&[1, 1, 1, 2]))
        }
        Kind::Dense | Kind::Transposed => (random.pick(&[1, 1, 1, 2, 3]), features, channels),
        Kind::ThreeWide => {
            (random.pick(&[1, 1, 2]), random.pick(&[12, 13, 19]), random.pick(&[12, 16, 36, 100]))
        }
        _ => (1, features, channels),
    };
    let (windowed, plain) =
        (!matches!(kind, Kind::FullyConnected | Kind::Pointwise), !random.one_in(4));
    let mut sizes = |choices: &[usize]| -> [usize; R] {
        let all = random.pick(choices);
        from_fn(|_| if plain { all } else { random.pick(choices) })
    };
    let (mut window, mut stride, mut dilation, mut gaps) = match windowed {
        true => (
            sizes(&[3, 3, 3, 1, 2, 5]),
            sizes(&[1, 1, 2, 3]),
            sizes(&[1, 1, 1, 1, 2, 9]),
            sizes(&[1, 1, 1, 1, 1, 2]),
        ),
        false => ([1; R], [1; R], [1; R], [1; R]),
    };
    let mut input: [usize; R] = match kind {
        Kind::FullyConnected => [1; R],
        _ => from_fn(|axis| {
            if axis == 0 {
                random.pick(&[1, 1, 2])
            } else {
                random.pick(&[1, 2, 3, 4, 5, 6, 7, 9, 14, 27, 50])
            }
        }),
    };
    let mut most_products = MOST_PRODUCTS;
    if let Kind::ThreeWide = kind {
        (window[R - 2], stride[R - 1], dilation[R - 1], gaps[R - 1]) = (3, 1, 1, 1);
        (input[R - 2], most_products) = (random.pick(&[4, 8, 9, 14, 27, 50]), 5 * MOST_PRODUCTS);
    }
    let transposed = matches!(kind, Kind::Transposed);
    input[R - 1] = groups * channels;
    (window[0], window[R - 1]) =
        if transposed { (features, groups * channels) } else { (groups * features, channels) };

    let mut layout = |usual| if random.one_in(6) { Layout::<R>::CHANNELS_FIRST } else { usual };
    let features_last = Layout::from_axes(R - 1, 0, &[1, 2, 3][..R - 2]);
    let usual = if matches!(kind, Kind::Depthwise) { features_last } else { Layout::CHANNELS_LAST };
    let layouts = [layout(Layout::CHANNELS_LAST), layout(usual), layout(Layout::CHANNELS_LAST)];
    let arrange = |sizes: [usize; R], layout: Layout<R>| {
        let mut shape = [0; R];
        (shape[layout.batch()], shape[layout.feature()]) = (sizes[0], sizes[R - 1]);
        (1..R - 1).for_each(|axis| shape[layout.spatial(axis - 1).unwrap()] = sizes[axis]);
        shape
    };
    let explicit: [[isize; 2]; R] = from_fn(|_| from_fn(|_| random.below(7) as isize - 1));
    let paddings =
        [Padding::Same, Padding::Same, Padding::Valid, Padding::Explicit(&explicit[2..])];
    let new = if transposed { Conv::transposed } else { Conv::new };
    let conv = new(arrange(input, layouts[0]), layouts[0], arrange(window, layouts[1]), layouts[1])
        .output_layout(layouts[2])
        .scratch_goal(random.pick(&[8 << 10, 8 << 10, 8 << 10, 5 << 10, 0]))
        .groups(groups)
        .stride(&stride[2..])
        .dilation(&dilation[2..])
        .padding(if windowed { random.pick(&paddings) } else { Padding::Valid });
    let plan: ConvPlan<T, R> =
        if transposed { conv } else { conv.input_dilation(&gaps[2..]) }.try_plan().ok()?;
    let products = plan.output_len().checked_mul(plan.filter_len() / plan.bias_len())?;
    (products <= most_products && plan.input_len().max(plan.output_len()) <= 20_000).then_some(plan)
}

type Call<'a, T> = dyn FnMut(&mut Cpu, &mut [T]) -> Result<(), Error> + 'a;

/// Runs `call` with exactly `scratch` bytes, at any alignment, and compares what it writes with `wanted`.
#[inline(never)]
fn expect<T: Element>(
    (random, mut arena): (&mut Random, Arena),
    (plan, scratch, wanted): (&dyn Debug, usize, &[T]),
    call: &mut Call<'_, T>,
) -> Result<(), Error> {
    let scratch: &mut [u8] = defmt::unwrap!(arena.take(scratch, random.below(8), 0xFF));
    let got: &mut [T] = defmt::unwrap!(arena.take(wanted.len(), random.below(4), 0xFF));
    let result = call(&mut Cpu::new(scratch), got);
    let differs = |(got, wanted): (&T, &T)| {
        got != wanted && !(got.to_f64().is_nan() && wanted.to_f64().is_nan())
    };
    let wrong = got.iter().zip(wanted).position(differs);
    let (guarded, plan) = (arena.is_intact(), defmt::Debug2Format(plan));
    let values = wrong.map(|index| [got[index], wanted[index]].map(T::to_f64));
    defmt::assert!(
        result.is_ok() && wrong.is_none() && guarded,
        "{} at {}: {} of {}",
        result,
        wrong,
        values,
        plan
    );
    Ok(())
}

/// Checks the forward pass with plain and with packed weights, and returns the reference's output.
fn forward<'a, T: ConvElement, const R: usize>(
    (random, arena): (&mut Random, &mut Arena<'a>),
    plan: &ConvPlan<T, R>,
    input: &[T],
    weights: Weights<T, R>,
) -> Result<&'a [T], Error> {
    let (input, shape) = (View::new(input, plan.input_shape()), plan.output_shape());
    let wanted = defmt::unwrap!(arena.take(plan.output_len(), 0, 0));
    plan.forward(&mut Reference, input, weights, ViewMut::new(wanted, shape))?;
    expect(
        (random, arena.scope()),
        (plan, plan.scratch_len(Pass::Forward), wanted),
        &mut |cpu, got| plan.forward(cpu, input, weights, ViewMut::new(got, shape)),
    )?;
    let buffer: &mut [u8] = defmt::unwrap!(arena.take(plan.packed_len(), random.below(8), 0xFF));
    let layer = plan.pack(&mut Cpu::new(&mut []), weights, buffer)?;
    expect((random, arena.scope()), (plan, plan.packed_scratch_len(), wanted), &mut |cpu, got| {
        layer.forward(cpu, input, ViewMut::new(got, shape))
    })?;
    defmt::assert!(plan.packed_scratch_len() <= 8 << 10);
    let copied = (plan.filter_len() / plan.bias_len()).saturating_sub(4 << 10);
    defmt::assert!(plan.scratch_len(Pass::Forward) <= (8 << 10) + copied.next_multiple_of(8));
    let filter_bytes = plan.filter_len() * size_of::<T::Filter>();
    defmt::assert!(plan.packed_len() <= filter_bytes + 16 * plan.bias_len() + 256);
    Ok(wanted)
}

/// Checks `count` layers of each kind. Most scales spread the outputs over their range.
fn integers<T: ConvElement<Filter = i8> + Quantized, const R: usize>(
    kinds: &[Kind],
    count: usize,
) -> Result<(), Error> {
    let (random, mut arena, bits) = (&mut Random(7), Arena::free_ram(), 8 * size_of::<T>() as u32);
    let (lowest, highest): (i32, i32) = (T::LOWEST.into(), T::HIGHEST.into());
    let (mut outputs, mut unclamped) = (0, 0);
    for &kind in kinds.iter().cycle().take(count * kinds.len()) {
        let arena = &mut arena.scope();
        let plan = loop {
            if let Some(plan) = draw::<T, R>(random, kind) {
                break plan;
            }
        };
        let (channels, taps) = (plan.bias_len(), plan.filter_len() / plan.bias_len());
        let (input, filter) = (
            tensor(random, arena, plan.input_len(), bits),
            tensor(random, arena, plan.filter_len(), 8),
        );
        let bias: &mut [T::Bias] = defmt::unwrap!(arena.take(channels, 0, 0));
        let [multipliers, shifts]: [&mut [i32]; 2] =
            from_fn(|_| defmt::unwrap!(arena.take(channels, 0, 0)));
        let wild = random.one_in(3);
        for channel in 0..channels {
            let (any, usual) = (random.word() as i32, -6 - taps.ilog2() as i32 / 2);
            let (mut offset, mut multiplier, mut shift) =
                (f64::from(any >> 16), any & i32::MAX | 1 << 30, usual);
            match if wild { random.below(8) } else { 7 } {
                // A dead channel of a trained network.
                0 => (offset, shift) = (f64::from(any >> 1), -23 - random.below(9) as i32),
                1 => {
                    (multiplier, shift) =
                        (multiplier >> random.below(32), random.below(16) as i32 - 4)
                }
                2 => {
                    (multiplier, shift) =
                        (random.pick(&[0, 1, 1 << 30, i32::MAX]), random.below(63) as i32 - 31)
                }
                // Many sums fall on a half.
                3 => multiplier = 1 << 30,
                4 if bits > 8 => (offset, shift) = (f64::from(any) * 512.0, -26),
                _ => {}
            }
            (bias[channel], multipliers[channel], shifts[channel]) =
                (Element::from_f64(offset), multiplier, shift);
        }
        let [input_zero_point, output_zero_point] =
            from_fn(|_| random.pick(&[0, 0, -11, 37, lowest, highest]));
        let requant = Requant { input_zero_point, multipliers, shifts, output_zero_point };
        let [low, high] = random
            .pick(&[
                [lowest, highest],
                [lowest, highest],
                [output_zero_point, highest],
                [output_zero_point, highest],
                [-50, 90],
                [5, 6],
            ])
            .map(T::saturate);
        let bias = (!random.one_in(8)).then(|| View::new(&*bias, plan.bias_shape()));
        let weights = Weights::new(View::new(filter, plan.filter_shape()), bias)
            .requant(requant)
            .clamp(low, high);
        let output = forward((random, arena), &plan, input, weights)?;
        outputs += output.len();
        unclamped += output.iter().filter(|&&value| low < value && value < high).count();
    }
    defmt::assert!(unclamped > outputs / 5, "{} of {}", unclamped, outputs);
    Ok(())
}

/// Small whole numbers have exact sums in any order.
fn floats(kinds: &[Kind], count: usize) -> Result<(), Error> {
    let (random, mut arena) = (&mut Random(11), Arena::free_ram());
    for &kind in kinds.iter().cycle().take(count * kinds.len()) {
        let arena = &mut arena.scope();
        let plan = loop {
            if let Some(plan) = draw::<f32, 4>(random, kind) {
                break plan;
            }
        };
        let [input, filter, grad, bias] =
            [plan.input_len(), plan.filter_len(), plan.output_len(), plan.bias_len()]
                .map(|len| tensor::<f32>(random, arena, len, 4));
        let (x, w) = (View::new(input, plan.input_shape()), View::new(filter, plan.filter_shape()));
        let [low, high] =
            random.pick(&[[f32::NEG_INFINITY, f32::INFINITY], [0.0, f32::INFINITY], [-20.0, 6.0]]);
        let weights = Weights::new(w, Some(View::new(bias, plan.bias_shape()))).clamp(low, high);
        let special: &mut [f32] = defmt::unwrap!(arena.take(input.len(), 0, 0));
        special.copy_from_slice(input);
        special[random.below(input.len())] = random.pick(&[0.0, 0.0, f32::NAN, f32::INFINITY]);
        forward((random, &mut arena.scope()), &plan, special, weights)?;
        // So have small multiples of the least subnormal number.
        special.iter_mut().zip(input).for_each(|(to, from)| *to = from * f32::from_bits(1));
        forward(
            (random, &mut arena.scope()),
            &plan,
            special,
            Weights::new(w, None).clamp(low, high),
        )?;

        let grad = View::new(grad, plan.output_shape());
        let wanted = defmt::unwrap!(arena.take(input.len(), 0, 0));
        plan.grad_input(&mut Reference, w, grad, ViewMut::new(wanted, x.shape()))?;
        expect(
            (random, arena.scope()),
            (&plan, plan.scratch_len(Pass::GradInput), wanted),
            &mut |cpu, got| plan.grad_input(cpu, w, grad, ViewMut::new(got, x.shape())),
        )?;
        let wanted = defmt::unwrap!(arena.take(filter.len(), 0, 0));
        plan.grad_filter(&mut Reference, x, grad, ViewMut::new(wanted, w.shape()))?;
        expect(
            (random, arena.scope()),
            (&plan, plan.scratch_len(Pass::GradFilter), wanted),
            &mut |cpu, got| plan.grad_filter(cpu, x, grad, ViewMut::new(got, w.shape())),
        )?;
        defmt::assert!(plan.scratch_len(Pass::All) <= 8 << 10);
    }
    Ok(())
}

/// Checks a layer whose weights are packed at compile time.
macro_rules! check_const {
    ($type:ident, $bias:literal, $conv:expr $(, $requant:expr)?) => {{
        const PLAN: ConvPlan<$type, 4> = $conv.groups(3).padding(Padding::Same).plan();
        const FILTER: [<$type as ConvElement>::Filter; PLAN.filter_len()] = {
            let (mut filter, mut index) = ([0 as _; _], 0);
            while index < filter.len() {
                (filter[index], index) = ((index * index % 23) as i8 as _, index + 1);
            }
            filter
        };
        const WEIGHTS: Weights<$type, 4> = Weights::new(
            View::new(&FILTER, PLAN.filter_shape()),
            Some(View::new(&[$bias; PLAN.bias_len()], PLAN.bias_shape())),
        )$(.requant($requant))?;
        static LAYER: Packed<$type, 4, Aligned<{ PLAN.packed_len() }>> = PLAN.pack_const(WEIGHTS);
        |random: &mut Random, mut arena: Arena| {
            let input = tensor(random, &mut arena, PLAN.input_len(), 8);
            let wanted = forward((random, &mut arena), &PLAN, input, WEIGHTS)?;
            expect((random, arena), (&PLAN, PLAN.packed_scratch_len(), wanted), &mut |cpu, got| {
                LAYER.forward(cpu, View::new(input, PLAN.input_shape()), ViewMut::new(got, PLAN.output_shape()))
            })
        }
    }};
}

// The reference is slow on an emulated M0.
#[embedded_test::tests(default_timeout = 600)]
mod tests {
    use super::Kind::*;
    use super::*;

    #[test]
    fn i8_matrix_products() -> Result<(), Error> {
        integers::<i8, 4>(&[FullyConnected, Pointwise], 150)
    }

    #[test]
    fn i8_dense_layers() -> Result<(), Error> {
        integers::<i8, 4>(&[Dense, Transposed], 150)
    }

    #[test]
    fn i8_layers_that_are_three_wide() -> Result<(), Error> {
        integers::<i8, 4>(&[ThreeWide], 80)
    }

    #[test]
    fn i8_depthwise_layers() -> Result<(), Error> {
        integers::<i8, 4>(&[Depthwise], 200)
    }

    #[test]
    fn i8_layers_in_three_dimensions() -> Result<(), Error> {
        integers::<i8, 5>(&[Dense, Depthwise], 50)
    }

    #[test]
    fn i16_layers() -> Result<(), Error> {
        integers::<i16, 4>(&[FullyConnected, Pointwise, Dense, Depthwise, Transposed], 70)
    }

    #[test]
    fn f32_layers_and_their_gradients() -> Result<(), Error> {
        floats(&[FullyConnected, Pointwise, Dense, Depthwise, Transposed], 25)
    }

    #[test]
    fn weights_that_are_packed_at_compile_time() -> Result<(), Error> {
        const REQUANT: Requant = Requant {
            input_zero_point: -9,
            multipliers: &[1_234_567_890],
            shifts: &[-6],
            output_zero_point: 3,
        };
        const DENSE: Conv<4> = Conv::new([1, 5, 4, 6], Layout::NHWC, [3, 2, 2, 15], Layout::HWIO);
        const DEPTHWISE: Conv<4> =
            Conv::new([1, 5, 4, 3], Layout::NHWC, [6, 1, 3, 3], Layout::OIHW);
        let (random, mut arena) = (&mut Random(3), Arena::free_ram());
        check_const!(i8, 70, DENSE, REQUANT)(random, arena.scope())?;
        check_const!(i8, 70, DEPTHWISE, REQUANT)(random, arena.scope())?;
        check_const!(i16, -70, DENSE, REQUANT)(random, arena.scope())?;
        check_const!(f32, 1.0, DENSE)(random, arena.scope())?;
        check_const!(f32, 1.0, DEPTHWISE)(random, arena.scope())
    }
}
