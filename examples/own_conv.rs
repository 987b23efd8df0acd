//! Checks a convolution of your own against the reference. This one has an off-by-one to find:
//!
//! ```sh
//! cargo run --example own_conv --features proptest
//! ```

use proptest::test_runner::{TestError, TestRunner};
use stridewise::proptest::{ConvCase, Convs, Tolerance, Values};

/// A 1-D convolution with channels last, a stride and padding.
fn convolve<const BUGGY: bool>(case: &ConvCase<f32, 3>) -> Vec<f32> {
    let ([batch, width, channels], [_, taps, _]) =
        (case.layer.input_shape, case.layer.filter_shape);
    let (stride, [before, after]) =
        (case.layer.stride[0], case.layer.padding[0].map(|n| n as usize));
    let places = (before + width + after + stride).saturating_sub(taps) / stride;
    // The bug: a padded row ends one pixel early.
    let end = before + width - usize::from(BUGGY && after > 0);

    let mut output = Vec::new();
    for sample in 0..batch {
        for start in (0..places).map(|place| place * stride) {
            for filter in case.filter.chunks(taps * channels) {
                let mut sum = 0.0;
                for at in start.max(before)..end.min(start + taps) {
                    let pixel =
                        &case.input[(sample * width + at - before) * channels..][..channels];
                    let weights = &filter[(at - start) * channels..];
                    sum += pixel.iter().zip(weights).map(|(x, w)| x * w).sum::<f32>();
                }
                output.push(sum);
            }
        }
    }
    output
}

/// In a test of your own, `proptest!` takes the place of the runner.
fn check(
    kernel: fn(&ConvCase<f32, 3>) -> Vec<f32>,
) -> Result<(), Box<TestError<ConvCase<f32, 3>>>> {
    let convs = Convs { stride: 1..=3, padding: 0..=2, ..Convs::PLAIN };
    TestRunner::deterministic()
        .run(&convs.cases(Values::Whole), |case| {
            Ok(case.output()?.compare(&kernel(&case), Tolerance::Equal)?)
        })
        .map_err(Box::new)
}

fn main() {
    for (name, result) in
        [("with the bug", check(convolve::<true>)), ("without it", check(convolve::<false>))]
    {
        match result {
            Ok(()) => println!("{name}: every case passes"),
            Err(failure) => println!("{name}: {failure}"),
        }
    }
}

#[test]
fn the_right_kernel_passes() {
    check(convolve::<false>).unwrap();
}

#[test]
fn the_bug_is_found_and_shrinks_to_one_product() {
    use stridewise::proptest::ConvLayer;

    let TestError::Fail(why, case) = *check(convolve::<true>).unwrap_err() else {
        panic!("no case")
    };
    assert_eq!(why.message(), "at [0, 0, 0] expected 1.0, but got 0.0 (1 of 2 elements differ)");

    // What is printed is the expression that makes the case.
    macro_rules! assert_prints {
        ($case:expr) => {
            let pasted: ConvCase<f32, 3> = $case;
            let squeeze = |text: &str| text.split_whitespace().collect::<String>();
            assert_eq!(squeeze(&format!("{case:?}")), squeeze(stringify!($case)));
            assert_eq!(format!("{pasted:?}"), format!("{case:?}"));
        };
    }
    assert_prints!(ConvCase {
        input: vec![1.0],
        filter: vec![1.0],
        ..ConvCase::zeros(ConvLayer {
            padding: vec![[0, 1]],
            ..ConvLayer::new([1, 1, 1], [1, 1, 1])
        })
    });
}
