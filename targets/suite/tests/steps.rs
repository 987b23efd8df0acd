//! What lies between layers, and the elements and weights that the suite of layers leaves out.
#![no_std]
#![no_main]

use core::array;
use core::hint::black_box;

use firmware::memory::Arena;
use stridewise::*;
use suite as _;

const LEN: usize = 37;

/// Whole numbers in `-9..=9`, whose sums and products are exact.
fn numbers<T: Element, const N: usize>(seed: usize) -> [T; N] {
    black_box(array::from_fn(|index| T::from_f64(((index * 7 + seed) % 19) as f64 - 9.0)))
}

/// A copy of `values` between guards, at the least alignment.
fn guarded<'a, T: Element>(arena: &mut Arena<'a>, values: &[T]) -> &'a mut [T] {
    let copy = defmt::unwrap!(arena.take(values.len(), 1, 0));
    copy.copy_from_slice(values);
    copy
}

/// Asserts that `$call` leaves the same values in `$out` on both back ends, and changes some.
macro_rules! assert_agree {
    ($arena:expr, $start:expr, |$backend:ident, $out:ident| $call:expr) => {{
        let (fast, mut slow) = (guarded($arena, &$start), $start);
        let ($backend, $out) = (&mut Cpu::new(&mut []), &mut *fast);
        $call?;
        let ($backend, $out) = (&mut Reference, &mut slow[..]);
        $call?;
        defmt::assert!(fast == slow && fast != $start);
    }};
}

fn pools<T: PoolElement>(arena: &mut Arena) -> Result<(), Error> {
    let (shape, values) = ([4, 9], numbers::<T, 36>(1));
    let input = View::new(&values[..], shape);
    let max = MaxPool::new(shape, [3, 2]).padding(Padding::Same).try_plan()?;
    let avg = AvgPool::new(shape, [2, 1]).padding(Padding::Same).try_plan()?;
    assert_agree!(arena, values, |backend, out| max.forward(
        backend,
        input,
        ViewMut::new(out, shape)
    ));
    assert_agree!(arena, values, |backend, out| avg.forward(
        backend,
        input,
        ViewMut::new(out, shape)
    ));
    Ok(())
}

#[embedded_test::tests]
mod tests {
    use super::*;

    #[test]
    fn elementwise_steps_match_the_reference() -> Result<(), Error> {
        let (x, y) = (numbers::<f32, LEN>(0), numbers::<f32, LEN>(5));
        let (x, arena) = (View::new(&x[..], [LEN]), &mut Arena::free_ram());
        assert_agree!(arena, y, |backend, out| axpby(
            backend,
            0.5,
            x,
            -2.0,
            ViewMut::new(out, [LEN])
        ));
        assert_agree!(arena, y, |backend, out| clamp_grad(
            backend,
            x,
            0.0,
            6.0,
            ViewMut::new(out, [LEN])
        ));
        Ok(())
    }

    #[test]
    fn pools_of_other_elements_match_the_reference() -> Result<(), Error> {
        let arena = &mut Arena::free_ram();
        pools::<u8>(arena)?;
        pools::<i32>(arena)?;
        pools::<f64>(arena)
    }

    #[test]
    fn quantizing_rounds_and_saturates() -> Result<(), Error> {
        let (affine, arena) = (black_box(Affine::new(0.5, -3)), &mut Arena::free_ram());
        let (bytes, reals) = (guarded(arena, &[0_i8; 5]), guarded(arena, &[0.0; 5]));
        let input = black_box([0.25, -0.25, 1e9, -1e9, f32::NAN]);
        affine.quantize(View::new(&input, [5]), ViewMut::new(bytes, [5]))?;
        defmt::assert_eq!(*bytes, [-2, -4, 127, -128, -3]);
        affine.dequantize(View::new(bytes, [5]), ViewMut::new(reals, [5]))?;
        defmt::assert_eq!(*reals, [0.5, -0.5, 65.0, -62.5, 0.0]);
        Ok(())
    }

    #[test]
    fn weights_packed_into_flash_match_the_reference() -> Result<(), Error> {
        const PLAN: ConvPlan<i8, 4> =
            Conv::new([1, 4, 3, 5], Layout::NHWC, [7, 3, 3, 5], Layout::OHWI)
                .padding(Padding::Same)
                .plan();
        const FILTER: [i8; PLAN.filter_len()] = firmware::sized::ramp();
        const WEIGHTS: Weights<i8, 4> = Weights::new(View::new(&FILTER, PLAN.filter_shape()), None)
            .quant(Quant {
                input: Affine::new(1.0, 3),
                filter_scales: &[0.01],
                output: Affine::new(1.0, -5),
            });
        static LAYER: Packed<i8, 4, Aligned<{ PLAN.packed_len() }>> = PLAN.pack_const(WEIGHTS);

        let input = numbers::<i8, { PLAN.input_len() }>(2);
        let (input, shape) = (View::new(&input[..], PLAN.input_shape()), PLAN.output_shape());
        let (arena, mut slow) = (&mut Arena::free_ram(), [1; PLAN.output_len()]);
        let fast = guarded(arena, &[0; PLAN.output_len()]);
        let scratch = guarded(arena, &[0; PLAN.packed_scratch_len()]);
        LAYER.forward(&mut Cpu::new(scratch), input, ViewMut::new(fast, shape))?;
        PLAN.forward(&mut Reference, input, WEIGHTS, ViewMut::new(&mut slow, shape))?;
        defmt::assert_eq!(*fast, slow);
        Ok(())
    }
}
