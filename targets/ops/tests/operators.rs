//! The operators against their definitions. `.ci/models` compares them with TensorFlow Lite Micro.

use fastrand::Rng;
use stridewise_ops::prelude::*;

/// TensorFlow Lite's fixed-point product by `real`, in exact arithmetic.
fn times(real: f64) -> impl Fn(i32) -> i32 {
    let shift = real.log2().floor() as i32 + 1;
    let fraction = (real * 2_f64.powi(31 - shift)).round() as i128;
    move |value| {
        let product = ((i128::from(value) << shift.max(0)) * fraction + (1 << 30)) >> 31;
        (product as f64 / 2_f64.powi(-shift.min(0))).round() as i32
    }
}

fn affine(random: &mut Rng) -> Affine {
    Affine::new(0.01 * 50_f32.powf(random.f32()), random.i32(-128..128))
}

#[test]
fn a_multiplier_rounds_twice() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..100_000 {
        let (value, real) =
            (random.i32(..) >> random.u32(4..30), 2_f64.powf(34.0 * random.f64() - 31.0));
        assert_eq!(Multiplier::new(real).apply(value), times(real)(value), "{value} by {real}");
    }
    for (real, expected) in [(0.0, 0), (1e-12, 0), (-0.5, -50), (1.0 - 1e-12, 100)] {
        assert_eq!(Multiplier::new(real).apply(100), expected, "by {real}");
    }
    assert!(Multiplier::new(1e30).apply(100) >= 1 << 30);
}

#[test]
fn the_quick_sum_of_bytes_is_the_exact_one_for_every_pair() {
    let random = &mut Rng::with_seed(2);
    let whole = |scale| Affine::new(scale, 0);
    // Half of the first's sums are ties, and the next two are on both sides of the estimate's limit.
    let mut cases = vec![[whole(1.0), whole(1.0), whole(2.0)]];
    cases.extend(
        [15.49, 15.51].map(|scale| {
            [Affine::new(scale, 127), Affine::new(scale, 127), Affine::new(1.0, -128)]
        }),
    );
    cases.extend((0..200).map(|_| [(); 3].map(|()| affine(random))));
    let (bytes, signs) = (Vec::from_iter(i8::MIN..=i8::MAX), [[1, 1], [1, 1], [1, -1], [-1, 1]]);
    for ([a, b, output], signs) in cases.into_iter().zip(signs.into_iter().cycle()) {
        let mut sums = bytes.repeat(256);
        let walk = Strided::new(0, &[(256, 1), (256, 0)]);
        Add::new([a, b], signs, output).forward(&walk, &bytes, &mut sums).unwrap();

        let common = 2.0 * f64::from(a.scale.max(b.scale));
        let terms = |of: Affine, sign: i8| -> Vec<_> {
            let term = times(f64::from(of.scale) / common);
            (-128..128).map(|byte| i32::from(sign) * term((byte - of.zero_point) << 20)).collect()
        };
        let (firsts, seconds) = (terms(a, signs[0]), terms(b, signs[1]));
        let finish = times(common / f64::from(1 << 20) / f64::from(output.scale));
        for (index, sum) in sums.into_iter().enumerate() {
            let expected = finish(firsts[index % 256] + seconds[index / 256]) + output.zero_point;
            assert_eq!(
                i32::from(sum),
                expected.clamp(-128, 127),
                "{a:?} {b:?} {output:?} at {index}"
            );
        }
    }
}

#[test]
fn a_mean_takes_every_column() {
    let random = &mut Rng::with_seed(3);
    for shape @ [rows, count, columns] in [[1, 49, 1], [2, 3, 7], [3, 1, 8], [2, 5, 19]] {
        let input: Vec<_> = (0..rows * count * columns).map(|_| random.i8(..)).collect();
        let floats: Vec<_> = input.iter().copied().map(f32::from).collect();
        let (mut integers, mut means) = (vec![0; rows * columns], vec![0.0; rows * columns]);
        let mean = Mean::new(shape).quant(Affine::new(1.0, 10), Affine::new(2.0, -3));
        mean.forward_quantized(&input, &mut integers).unwrap();
        mean.forward(&floats, &mut means).unwrap();
        for index in 0..rows * columns {
            let first = index / columns * count * columns + index % columns;
            let expected =
                floats[first..].iter().step_by(columns).take(count).sum::<f32>() / count as f32;
            assert_eq!(means[index], expected);
            assert!((f32::from(integers[index]) - ((expected - 10.0) / 2.0 - 3.0)).abs() <= 0.75);
        }
    }
}

#[test]
fn a_refused_operator_writes_nothing() {
    let (input, mut output) = ([1_i8; 4], [9_i8; 4]);
    let resize = |rows| Resize { input_shape: [1, 2, 2, 1], rows, columns: &[0, 1] };
    let results = [
        Strided::new(0, &[(3, 1)]).copy(&input, &mut output),
        Strided::new(1, &[(4, 1)]).copy(&input, &mut output),
        Strided::new(2, &[(4, -1)]).copy(&input, &mut output),
        Strided::new(0, &[(2, isize::MAX), (2, isize::MIN)]).copy(&input, &mut output),
        Strided::new(0, &[(usize::MAX, 0), (2, 0)]).copy(&input, &mut output),
        concatenate(2, &[&input[..1], &input[..3]], &mut output),
        concatenate(0, &[&input], &mut output),
        concatenate(1, &[&input, &input], &mut output),
        resize(&[0, 2]).forward(&input, &mut output),
        resize(&[0]).forward(&input, &mut output),
        Mean::new([4, 0, 1]).forward_quantized(&[], &mut output),
        Mean::new([1, 2, 2]).forward_quantized(&input, &mut output),
        Mean::new([usize::MAX; 3]).forward_quantized(&input, &mut output),
        softmax_i8(3, &[1], &mut output),
        softmax_i8(0, &[1], &mut output),
        Rescale::new(Affine::new(1.0, 0), Affine::new(1.0, 0)).forward(&input[1..], &mut output),
    ];
    assert_eq!(results, [Err(Error::Length); 16]);
    assert_eq!(output, [9; 4]);
}

#[test]
fn an_arena_is_checked() {
    const LOW: Slot<[f32; 2]> = Slot::at(0);
    const MIDDLE: Slot<[f32; 2]> = Slot::at(4);
    const HIGH: Slot<[f32; 2]> = Slot::at(8);
    let arena = &mut Aligned([0; 20]);
    let message = |result: Result<(), Error>| result.unwrap_err().to_string();
    assert_eq!(
        message(check_arena(arena, 21)),
        "expected an arena of at least 21 bytes, but got 20"
    );
    assert_eq!(message(check_arena(&arena[1..], 4)), "the arena must be aligned to 4 bytes");
    assert_eq!(LOW.get(&arena[2..]), Err(Error::MisalignedArena));
    assert_eq!(HIGH.get_mut(&mut arena[..15]), Err(Error::ShortArena { needed: 16, got: 15 }));

    let (_, others) = MIDDLE.split(arena).unwrap();
    assert_eq!([others.get(LOW), others.get(HIGH)], [Err(Error::Overlap); 2]);
    assert_eq!(others.get(Slot::<[u8; 9]>::at(12)), Err(Error::ShortArena { needed: 21, got: 20 }));
    assert_eq!(with_scratch(arena, LOW, HIGH, MIDDLE), Err(Error::Overlap));
    assert!(with_scratch(arena, LOW, HIGH, Slot::<[u8; 0]>::at(8)).is_ok());
}

#[test]
fn scratch_takes_a_gap_only_if_it_fits() {
    assert_eq!(Slot::<[u8; 8]>::in_gap(4..12, 40).bytes(), 4..12);
    assert_eq!(Slot::<[u8; 9]>::in_gap(4..12, 40).bytes(), 40..49);
}
