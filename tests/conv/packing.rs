//! Packed weights, at run time and at compile time, and under other plans.

use stridewise::proptest::{ConvLayer, Values};
use stridewise::{
    Affine, Algorithm, Aligned, Conv, ConvElement, Cpu, Layout, Quant, View, ViewMut, Weights,
};

use super::tester::{check_weights, convs, forward, forward_packed, fractions, pack, plain};
use crate::tools::{Rig, assert_refused, assert_same_bits, for_all, noise, rng};

const ROOM: usize = 1 << 16;

macro_rules! pack_const_is_right {
    ($name:ident, $type:ty, $quantized:literal) => {
        #[test]
        fn $name() {
            for_all(150, convs::<4>(6, 3, 20).cases::<$type>(Values::Whole), |case, rng| {
                let plan = case.layer.conv().plan::<$type>();
                if plan.packed_len() > ROOM {
                    return;
                }
                let scales = (0..plan.bias_len()).map(|_| (0.1 + rng.f32()) / 256.0);
                let (input, output) = (Affine::new(0.5, 3), Affine::new(2.0, -7));
                let quant = Quant { input, filter_scales: &Vec::from_iter(scales), output };
                let weights = if $quantized { case.weights().quant(quant) } else { case.weights() };
                let expected = check_weights(&plan, &case.input, weights);
                let layer = plan.pack_const::<ROOM>(weights);
                for rig in Rig::all() {
                    assert_same_bits(&forward_packed(rig, &layer, &case.input), &expected, &rig);
                }
            });
        }
    };
}

pack_const_is_right!(const_packing_is_right_for_i8, i8, true);
pack_const_is_right!(const_packing_is_right_for_i16, i16, true);
pack_const_is_right!(const_packing_is_right_for_f32, f32, false);
pack_const_is_right!(const_packing_is_right_for_f64, f64, false);
#[cfg(feature = "half")]
pack_const_is_right!(const_packing_is_right_for_f16, half::f16, false);

#[test]
fn const_packing_sums_directly_whatever_the_plan_says() {
    let layer = plain([1, 24, 24, 8], [16, 3, 3, 8], 1, 1);
    let (case, rig) = (fractions::<f32, 4>(&mut rng("const"), &layer), Rig::fastest());
    let packed = layer
        .conv()
        .algorithm(Algorithm::Winograd)
        .plan::<f32>()
        .pack_const::<ROOM>(case.weights());
    let expected = forward(rig, &layer.conv().plan(), &case.input, case.weights());
    assert_same_bits(&forward_packed(rig, &packed, &case.input), &expected, &layer);
}

#[test]
fn packing_changes_no_bit_of_a_rounded_result() {
    let layer = plain([1, 6, 6, 300], [20, 3, 3, 300], 1, 1);
    let (case, plan) = (fractions::<f32, 4>(&mut rng("rounded"), &layer), layer.conv().plan());
    for rig in Rig::all() {
        let packed = forward_packed(rig, &pack(rig, &plan, case.weights()), &case.input);
        assert_same_bits(&packed, &forward(rig, &plan, &case.input, case.weights()), &rig);
    }
}

#[test]
fn a_layer_in_aligned_bytes_may_move() {
    let plan = plain([1, 2], [1, 2], 1, 0).conv().plan::<f32>();
    let mut scratch = vec![0; plan.packed_scratch_len()];
    let cpu = &mut Cpu::new(&mut scratch);
    let weights = Weights::new(View::new(&[2.0, 3.0], [1, 2]), None);
    let moved = Box::new((0_u8, plan.pack(cpu, weights, Aligned([0; 512])).unwrap()));
    let mut output = [0.0];
    moved
        .1
        .forward(cpu, View::new(&[10.0, 1.0], [1, 2]), ViewMut::new(&mut output, [1, 1]))
        .unwrap();
    assert_eq!(output, [23.0]);
}

#[test]
fn packed_weights_serve_other_sizes() {
    fn check<T: ConvElement>() {
        for_all(150, convs::<4>(12, 4, 24).cases::<T>(Values::Fractions), |case, rng| {
            let (first, mut layer) = (case.layer.conv().plan::<T>(), ConvLayer::clone(&case.layer));
            let [layout, ..] = layer.layouts;
            layer.input_shape[layout.batch()] = rng.usize(..4) * layer.batch_groups;
            layer.input_shape[layout.spatial(rng.usize(..2)).unwrap()] = rng.usize(1..20);
            layer.stride[0] = rng.usize(1..4);
            let (Ok(second), 1..) = (layer.conv().try_plan::<T>(), first.output_len()) else {
                return;
            };
            let input = noise(rng, second.input_len());
            for rig in Rig::each_isa() {
                let packed = pack(rig, &first, case.weights());
                let got = forward_packed(rig, &packed.with_plan(&second).unwrap(), &input);
                assert_same_bits(&got, &forward(rig, &second, &input, case.weights()), &layer);
            }
        });
    }
    check::<f32>();
    check::<i8>();
}

/// With so few features, a stride of 1 fills the registers with pixels, and a stride of 2 does not.
#[test]
fn packed_weights_serve_another_stride_and_width() {
    let layers = [(32, 1), (32, 2), (5, 1)]
        .map(|(size, stride)| plain([1, size, size, 3], [4, 3, 3, 3], stride, 1));
    let (case, rig) = (fractions::<f32, 4>(&mut rng("stride"), &layers[0]), Rig::fastest());
    let plans = layers.map(|layer| layer.conv().plan::<f32>());
    for (packer, plan) in
        plans.iter().flat_map(|packer| plans.iter().map(move |plan| (packer, plan)))
    {
        let (packed, input) = (pack(rig, packer, case.weights()), &case.input[..plan.input_len()]);
        let got = forward_packed(rig, &packed.with_plan(plan).unwrap(), input);
        assert_same_bits(&got, &forward(rig, plan, input, case.weights()), plan);
    }
}

#[test]
fn packed_weights_refuse_a_plan_of_another_layout() {
    let conv = |input, layout, filter| Conv::new(input, layout, filter, Layout::OHWI);
    let plain = conv([1, 5, 5, 4], Layout::NHWC, [4, 4, 4, 4]);
    let (plan, filter) = (plain.plan::<f32>(), [0.0; 256]);
    let weights = Weights::new(View::new(&filter, [4; 4]), None);
    let layer = plan.pack(&mut Cpu::new(&mut []), weights, vec![0; plan.packed_len()]).unwrap();
    for other in [
        conv([1, 4, 5, 5], Layout::NCHW, [4; 4]),
        conv([1, 5, 5, 8], Layout::NHWC, [4; 4]).groups(2),
        Conv::new([1, 5, 5, 4], Layout::NHWC, [4; 4], Layout::HWIO),
        plain.reverse(&[false, true]),
    ] {
        let message = "the plan needs its weights packed in another layout";
        assert_refused(layer.with_plan(&other.plan()), message);
    }
    assert_refused(
        layer.with_plan(&conv([1, 5, 5, 4], Layout::NHWC, [4, 3, 3, 4]).plan()),
        "expected filter shape to be [4,4,4,4], but got [4,3,3,4]",
    );
}
