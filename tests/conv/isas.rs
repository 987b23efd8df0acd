//! What differs between instruction sets: the shapes of tiles, and the dot products of `i8`.

use stridewise::proptest::ConvCase;
use stridewise::{Algorithm, Cpu, Isa, Layout};

use super::tester::{
    check_all, check_forward, forward_packed, fractions, in_both_orders, pack, plain, whole,
};
use crate::tools::{Rig, assert_same_bits, rng};

#[test]
fn the_fastest_instruction_set_is_chosen() {
    #[cfg(target_arch = "x86_64")]
    let fastest = {
        use std::arch::is_x86_feature_detected as has;
        let avx512 = has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        match (has!("avx2") && has!("fma"), avx512, has!("avx512vnni")) {
            (true, true, true) => Isa::Avx512Vnni,
            (true, true, false) => Isa::Avx512,
            (true, false, _) => Isa::Avx2,
            (false, ..) => Isa::Portable,
        }
    };
    #[cfg(target_arch = "aarch64")]
    let fastest =
        if std::arch::is_aarch64_feature_detected!("dotprod") { Isa::NeonDot } else { Isa::Neon };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let fastest = Isa::Portable;

    assert_eq!(Cpu::new(&mut []).isa(), fastest);
    for isa in Isa::available() {
        assert_eq!(Cpu::new(&mut []).limit_isa(isa).isa(), isa);
    }
}

#[test]
fn tiles_of_every_shape_equal_the_reference() {
    let rng = &mut rng("tiles");
    for rows in 1..=9 {
        // One to four registers of 2, 4, 8 and 16 lanes.
        for lanes in [2, 4, 6, 8, 12, 16, 24, 32, 48, 64] {
            let dense = plain([1, 1, rows + 1, 5], [lanes, 1, 2, 5], 1, 0);
            // Rows share their inputs with strides of 1 and 2, in up to three taps at a time.
            let depthwise =
                [(1, 3), (1, 4), (1, 5), (2, 3), (2, 4), (2, 5), (3, 2)].map(|(stride, taps)| {
                    let width = (rows - 1) * stride + taps;
                    plain([1, 1, width, lanes], [lanes, 1, taps, 1], stride, 0)
                });
            for layer in depthwise.iter().chain([&dense]) {
                check_forward::<f32, 4>(&whole(rng, layer));
                check_forward::<f64, 4>(&whole(rng, layer));
                check_forward::<i8, 4>(&whole(rng, layer));
                check_forward::<i16, 4>(&whole(rng, layer));
            }
        }
    }
}

/// Dot products have a tall tile for them, whose rows share their inputs.
#[test]
fn long_rows_of_few_features_equal_the_reference() {
    let rng = &mut rng("shared");
    for (width, features) in [(15, 16), (16, 16), (17, 5), (35, 16), (48, 9)] {
        for (channels, taps, stride) in
            [(3, 2, 1), (4, 3, 1), (16, 3, 1), (21, 4, 1), (8, 6, 2), (70, 3, 1)]
        {
            let input = [1, 4, (width - 1) * stride + taps, channels];
            check_forward::<i8, 4>(&whole(
                rng,
                &plain(input, [features, 3, taps, channels], stride, 0),
            ));
        }
    }
}

/// Registers with masks read and write them in place, up to the last element of a tensor.
#[test]
fn channels_that_fill_no_register_equal_the_reference() {
    let rng = &mut rng("masks");
    for channels in [9, 15, 17, 31, 41, 63] {
        for (per_group, stride) in [(1, 1), (1, 2), (channels, 1)] {
            let layer = plain([2, 5, 10, channels], [channels, 3, 3, per_group], stride, 1);
            check_all::<f32, 4>(&whole(rng, &layer));
            check_all::<f64, 4>(&whole(rng, &layer));
            check_forward::<i8, 4>(&whole(rng, &layer));
        }
    }
}

/// The squares are 4, 8 or 16 wide, and the last on each side overlaps the one before.
#[test]
fn transposed_copies_of_every_width_equal_the_reference() {
    let rng = &mut rng("transposes");
    for (width, channels) in [(5, 19), (8, 8), (11, 21), (16, 16), (37, 9), (19, 35)] {
        for per_group in [1, channels] {
            let layer = plain([1, 7, width, channels], [channels, 7, 5, per_group], 1, 2);
            check_all::<f32, 4>(&whole(rng, &layer.with_layouts([Layout::CHANNELS_FIRST; 3])));
        }
    }
}

#[test]
fn tiles_along_pixels_equal_the_reference() {
    let rng = &mut rng("pixels");
    for (rows, width) in
        (1..=8).flat_map(|rows| (12..=44).step_by(4).map(move |width| (rows, width)))
    {
        let layer = plain([1, rows, width + 2, 5], [5, 1, 3, 1], 1, 0)
            .with_layouts([Layout::CHANNELS_FIRST; 3]);
        check_forward::<f32, 4>(&whole(rng, &layer));
        check_forward::<f64, 4>(&whole(rng, &layer));
    }
}

/// They are cut at their borders, read the output's gradient in place, and may have a tile of their own.
#[test]
fn narrow_filter_gradients_equal_the_reference() {
    let rng = &mut rng("narrow");
    for (size, window, stride) in [(9, 3, 1), (37, 3, 1), (16, 3, 2), (13, 5, 1)] {
        for [channels, features, per_group] in [[48, 48, 1], [20, 20, 1], [3, 32, 3], [1, 80, 1]] {
            let (input, filter) =
                ([2, size, size + 2, channels], [features, window, window, per_group]);
            for layer in in_both_orders(plain(input, filter, stride, window as isize / 2)) {
                check_all::<f32, 4>(&whole(rng, &layer));
                check_all::<f64, 4>(&whole(rng, &layer));
            }
        }
    }
}

/// The layers have padding, several strips of lanes, many runs of taps and several boxes of them.
#[test]
fn the_zero_point_counts_for_the_taps_that_are_read() {
    let rng = &mut rng("zero point");
    for layer in [
        plain([1, 3, 3, 7], [70, 3, 3, 7], 1, 3),
        plain([1, 11, 2, 6], [3, 11, 3, 6], 1, 1),
        plain([1, 3, 2, 601], [3, 3, 3, 601], 1, 1),
        plain([1, 2, 3, 9], [130, 1, 1, 9], 1, 0),
        plain([1, 1, 1, 601], [70, 1, 1, 601], 1, 0),
    ] {
        for zero_point in [-128, -1, 0, 127] {
            let (zero_points, multipliers, shifts) = ([zero_point, 0], vec![1 << 30], vec![-12]);
            check_forward::<i8, 4>(&ConvCase {
                zero_points,
                multipliers,
                shifts,
                ..whole(rng, &layer)
            });
        }
    }
}

#[test]
fn a_zero_point_whose_share_overflows_is_right() {
    // As unsigned bytes these inputs are 255, and the sum of their products wraps.
    let zeros = ConvCase::<i8, 4>::zeros(plain([1, 1, 1, 100_000], [1, 1, 1, 100_000], 1, 0));
    let (input, filter) = (vec![127; 100_000], vec![-128; 100_000]);
    let case = ConvCase { input, filter, zero_points: [20, 0], shifts: vec![-24], ..zeros };
    assert_eq!(check_forward(&case), [-41]);
}

#[test]
fn weights_that_one_instruction_set_packed_run_on_every_other() {
    let [small, large] = [3, 12].map(|size| plain([1, size, size, 17], [20, 3, 3, 17], 1, 1));
    let case = whole::<i8, 4>(&mut rng("packed"), &large);
    let (expected, plan) = (check_forward(&case), large.conv().plan());
    for (packer, rig) in
        Rig::each_isa().flat_map(|packer| Rig::each_isa().map(move |rig| (packer, rig)))
    {
        let layer = pack(packer, &small.conv().plan(), case.weights());
        let output = forward_packed(rig, &layer.with_plan(&plan).unwrap(), &case.input);
        assert_same_bits(&output, &expected, &(packer, rig));
        let layer =
            pack(packer, &large.conv().algorithm(Algorithm::Winograd).plan(), case.weights());
        assert_same_bits(&forward_packed(rig, &layer, &case.input), &expected, &(packer, rig));
    }
}

#[test]
fn every_instruction_set_packs_the_same_floats() {
    let rng = &mut rng("packed floats");
    for window in 2..=5 {
        let layer = plain([1, 12, 12, 17], [20, window, window, 17], 1, 1);
        let case = fractions::<f32, 4>(rng, &layer);
        let plan = layer.conv().algorithm(Algorithm::Winograd).plan();
        for rig in Rig::each_isa() {
            let run =
                |packer| forward_packed(rig, &pack(packer, &plan, case.weights()), &case.input);
            Rig::each_isa()
                .for_each(|packer| assert_same_bits(&run(packer), &run(rig), &(packer, rig)));
        }
    }
}
