//! The tools that the other tests rest on.

use std::fmt::Debug;

use proptest::strategy::Strategy;
use proptest::test_runner::{TestCaseError, TestError, TestRunner};
use stridewise::proptest::{
    ConvCase, ConvLayer, Convs, Expected, Pads, PoolCase, PoolLayer, Pools, Tolerance, Values,
};
use stridewise::{Layout, PadMode};

use crate::tools::{Rig, for_all};

/// The case that a test shrinks to if it fails wherever `is_bad`, as it is printed.
fn smallest<V: Debug>(cases: impl Strategy<Value = V>, is_bad: impl Fn(&V) -> bool) -> String {
    let test = |case| if is_bad(&case) { Err(TestCaseError::fail("bad")) } else { Ok(()) };
    match TestRunner::deterministic().run(&cases, test) {
        Err(TestError::Fail(_, case)) => format!("{case:?}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_convolution_shrinks_to_the_options_that_matter() {
    let is_bad =
        |case: &ConvCase<i8, 4>| case.layer.stride[1] > 2 && case.layer.layouts[2] != Layout::NHWC;
    assert_eq!(
        smallest(Convs::ANY.cases(Values::Whole), is_bad),
        "ConvCase::zeros(ConvLayer { layouts: [\"bf01\", \"oi01\", \"bf01\"].map(Layout::parse), \
         stride: vec![1, 3], ..ConvLayer::new([1, 1, 1, 1], [1, 1, 1, 1]) })"
    );
}

#[test]
fn a_pool_shrinks_to_the_values_that_matter() {
    let is_bad =
        |case: &PoolCase<f32, 2>| case.layer.ceil && case.input.iter().any(|value| value.is_nan());
    assert_eq!(
        smallest(Pools { shape: [2, 2], ..Pools::ANY }.cases(Values::Special), is_bad),
        "PoolCase { input: vec![f32::NAN], \
         ..PoolCase::zeros(PoolLayer { ceil: true, ..PoolLayer::new([1, 1], [1, 1], [1, 1]) }) }"
    );
}

#[test]
fn a_pad_shrinks_to_the_least_size_that_fails() {
    assert_eq!(
        smallest(Pads::<2>::ANY.cases::<u8>(Values::Whole), |case| case.layer.input_shape[1] > 32
            && case.value > 2),
        "PadCase { value: 3, ..PadCase::zeros(PadLayer { input_shape: [1, 33], \
         padding: [[0, 0], [0, 0]], mode: PadMode::Constant(()) }) }"
    );
}

#[test]
fn layers_keep_to_their_limits() {
    let convs =
        Convs::<3> { size: 5..=6, window: 3..=3, stride: 2..=2, padding: 1..=2, ..Convs::PLAIN };
    for_all(200, convs.cases::<f32>(Values::Whole), |case, _| {
        let ConvLayer { input_shape, filter_shape, ref padding, .. } = case.layer;
        assert!((5..=6).contains(&input_shape[1]) && filter_shape[1] == 3);
        assert!(padding[0].iter().all(|amount| (1..=2).contains(amount)));
        let bare = ConvLayer {
            stride: vec![2],
            padding: padding.clone(),
            ..ConvLayer::new(input_shape, filter_shape)
        };
        assert_eq!((&case.layer, case.bias.len(), case.clamp), (&bare, 0, None));
    });
    for_all(200, Pools::<3> { window: 2..=2, ..Pools::PLAIN }.layers(), |&layer, _| {
        assert_eq!(layer, PoolLayer::new(layer.input_shape, [1, 2, 1], [1; 3]));
    });
    for_all(
        200,
        Pads { padding: [0, 3], modes: &[PadMode::Reflect], outputs: 40, ..Pads::ANY }.layers(),
        |layer, _| {
            assert!(
                layer.padding[0] == [0, 0] && layer.padding[1].iter().all(|&amount| amount <= 3)
            );
            assert!(layer.mode == PadMode::Reflect && layer.pad(()).plan().output_len() <= 40);
        },
    );
}

#[test]
fn limits_that_allow_no_layer_are_reported() {
    let convs = Convs::<3> { size: 1..=1, window: 5..=5, ..Convs::PLAIN };
    let reason = convs.layers().new_tree(&mut TestRunner::deterministic()).err().unwrap();
    assert_eq!(reason.message(), "these limits allow hardly any valid layer");
}

#[test]
fn special_values_include_each_kind() {
    let floats = Vec::from_iter((0..50).flat_map(|seed| Values::Special.tensor::<f32>(50, seed)));
    for special in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0] {
        assert!(floats.iter().any(|value| value.to_bits() == special.to_bits()), "{special}");
    }
    let integers = Vec::from_iter((0..50).flat_map(|seed| Values::Special.tensor::<i32>(50, seed)));
    assert!(integers.contains(&i32::MIN) && integers.contains(&i32::MAX));
}

#[test]
fn each_tolerance_reports_the_first_element_beyond_it() {
    let expected = Expected {
        shape: vec![2, 1, 3],
        values: vec![0.0, f32::NAN, 1.0, 1.0, 100.0, f32::INFINITY],
    };
    let report = |got: &[f32], tolerance| expected.compare(got, tolerance).unwrap_err().to_string();
    let got = [-0.0, -f32::NAN, 1.25, 2.0, 100.0, f32::MAX];
    for (tolerance, message) in [
        (Tolerance::Bits, "at [0, 0, 0] expected 0.0, but got -0.0 (5 of 6 elements differ)"),
        (Tolerance::Equal, "at [0, 0, 2] expected 1.0, but got 1.25 (3 of 6 elements differ)"),
        (
            Tolerance::Absolute(0.25),
            "at [1, 0, 0] expected 1.0, but got 2.0 (2 of 6 elements differ)",
        ),
        (
            Tolerance::Relative(0.01),
            "at [1, 0, 2] expected inf, but got 3.4028235e38 (1 of 6 elements differ)",
        ),
    ] {
        assert_eq!(report(&got, tolerance), message);
    }
    assert_eq!(report(&got[1..], Tolerance::Equal), "expected 6 elements, but got 5");
    let wide = Expected { shape: vec![], values: vec![i64::MAX] };
    assert!(wide.compare(&[i64::MAX - 1], Tolerance::Equal).is_err());
}

#[test]
#[should_panic = "a call allocated"]
fn a_rig_notices_an_allocation() {
    Rig::fastest().call(0, |_| Ok(std::hint::black_box(Box::new(1))));
}

#[test]
fn a_rig_puts_buffers_against_inaccessible_pages() {
    for (rig, len) in Rig::all().flat_map(|rig| [1, 1000, 1 << 14].map(|len| (rig, len))) {
        let buffer = rig.dirty::<u32>(len);
        let bytes = bytemuck::cast_slice::<u32, u8>(&buffer).as_ptr_range();
        let beyond = if rig.end == crate::tools::End::Back {
            bytes.end
        } else {
            bytes.start.wrapping_sub(1)
        };
        assert_eq!(region::query(beyond).unwrap().protection(), region::Protection::NONE);
    }
}
