//! Strips and streams give the bits of the whole call, with this target's tiles and kernels.
#![no_std]
#![no_main]

use firmware::memory::Arena;
use stridewise::*;
use suite as _;

const NWC: Layout<3> = Layout::CHANNELS_LAST;

/// Values that are not whole numbers where `T` has such, so that the order of a sum shows.
fn noise<'a, T: Element>(arena: &mut Arena<'a>, len: usize) -> &'a mut [T] {
    let values = defmt::unwrap!(arena.take(len, 0, 0));
    for (index, value) in (len as u32..).zip(&mut *values) {
        let hash = index.wrapping_mul(index).wrapping_mul(0x9E37_79B9) >> 16;
        *value = T::from_f64(f64::from(hash) / 327.7 - 100.0);
    }
    values
}

/// Pushes `input`, whose rows have `row` elements, in pieces of every size up to 9 rows.
fn check_stream<T: Element>(
    (cpu, arena): (&mut Cpu, &mut Arena),
    layer: impl Streamable<Element = T>,
    (mut input, row): (&[T], usize),
    mut expected: &[T],
) -> Result<(), Error> {
    let mut stream = Stream::<_, 256>::new(layer);
    for rows in (0..10).cycle() {
        let piece = defmt::unwrap!(input.split_off(..input.len().min(rows * row)));
        let arena = &mut arena.scope();
        let got = stream.push(cpu, piece, noise(arena, stream.output_len(piece.len())?))?;
        defmt::assert!(expected.split_off(..got.len()) == Some(got));
        if input.is_empty() {
            break;
        }
    }
    defmt::assert!(expected.is_empty());
    Ok(())
}

/// Convolves a signal of 6 channels whole, a row at a time and as a stream.
fn check_conv<T: ConvElement>(
    arena: &mut Arena,
    filter: [usize; 3],
    stride: usize,
) -> Result<(), Error> {
    let (arena, stride) = (&mut arena.scope(), [stride]);
    let plan = |rows| {
        let conv = Conv::new([1, rows, 6], NWC, filter, NWC).groups(6 / filter[2]);
        conv.stride(&stride).dilation(&[2]).padding(Padding::Causal).try_plan::<T>()
    };
    let (block, whole) = (plan(20)?, plan(100)?);
    let (input, expected) = (&*noise(arena, whole.input_len()), noise(arena, whole.output_len()));
    let mut weights = Weights::new(View::new(noise(arena, whole.filter_len()), filter), None);
    if T::QUANTIZED_BITS.is_some() {
        let (input, output) = (Affine::new(1.0, 3), Affine::new(200.0, -5));
        weights = weights.quant(Quant { input, filter_scales: &[1.0], output });
    }

    let cpu = &mut Cpu::new(noise(arena, whole.scratch_len(Pass::Forward)));
    let output = ViewMut::new(&mut *expected, whole.output_shape());
    whole.forward(cpu, View::new(input, whole.input_shape()), weights, output)?;

    let got = noise(arena, filter[0]);
    for (row, expected) in expected.chunks(filter[0]).enumerate() {
        let read = whole.input_rows(row..row + 1);
        let strip = View::new(&input[6 * read.start..6 * read.end], [1, read.len(), 6]);
        whole.forward_rows(
            cpu,
            row..row + 1,
            strip,
            weights,
            ViewMut::new(got, [1, 1, filter[0]]),
        )?;
        defmt::assert!(got == expected, "row {} of {}", row, whole);
    }

    let cpu = &mut Cpu::new(noise(arena, block.packed_scratch_len()));
    let layer = block.pack(cpu, weights, noise::<u8>(arena, block.packed_len()))?;
    defmt::debug!("{}", layer);
    check_stream((cpu, arena), &layer, (input, 6), expected)
}

fn check_convs<T: ConvElement>() -> Result<(), Error> {
    let arena = &mut Arena::free_ram();
    check_conv::<T>(arena, [8, 5, 6], 1)?;
    check_conv::<T>(arena, [5, 1, 6], 1)?;
    check_conv::<T>(arena, [6, 3, 1], 2)?;
    check_conv::<T>(arena, [4, 2, 3], 7)
}

#[embedded_test::tests]
mod tests {
    use super::*;

    #[test]
    fn i8_convolutions() -> Result<(), Error> {
        check_convs::<i8>()
    }

    #[test]
    fn i16_convolutions() -> Result<(), Error> {
        check_convs::<i16>()
    }

    #[test]
    fn f32_convolutions() -> Result<(), Error> {
        check_convs::<f32>()
    }

    #[test]
    fn a_moving_average() -> Result<(), Error> {
        let (arena, cpu) = (&mut Arena::free_ram(), &mut Cpu::new(&mut []));
        let plan = |rows| AvgPool::new([rows], [20]).padding(Padding::Causal).try_plan::<f32>();
        let (input, expected) = (&*noise(arena, 200), noise(arena, 200));
        plan(200)?.forward(cpu, View::new(input, [200]), ViewMut::new(expected, [200]))?;
        check_stream((cpu, arena), plan(40)?, (input, 1), expected)
    }
}
