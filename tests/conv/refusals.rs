//! The full message of each refusal, and that a refused call writes nothing.

use stridewise::{
    Affine, Conv, ConvElement, ConvPlan, Cpu, Element, Error, Layout, Padding, Pass, Quant,
    QuantBuffers, Reference, Requant, View, ViewMut, Weights,
};

const CONV: Conv<4> = Conv::new([2, 5, 4, 6], Layout::NHWC, [4, 3, 2, 6], Layout::OHWI);
const UP: Conv<4> = Conv::transposed([2, 5, 4, 6], Layout::NHWC, [4, 3, 2, 6], Layout::OHWI);

#[track_caller]
fn refuses<const R: usize>(conv: Conv<R>, message: &str) {
    assert_eq!(conv.try_plan::<f32>().unwrap_err().to_string(), message);
}

/// Runs `call` with a roomy back end and an output of `len` elements, which must stay as it is.
#[track_caller]
fn refuses_call<T: Element, U>(
    len: usize,
    message: &str,
    call: impl FnOnce(&mut Cpu, &mut [T]) -> Result<U, Error>,
) {
    let (mut scratch, mut output) = (vec![0; 1 << 20], vec![T::from_f64(7.0); len]);
    let error = call(&mut Cpu::new(&mut scratch), &mut output).err().expect("a refusal");
    assert_eq!(error.to_string(), message);
    assert_eq!(output, vec![T::from_f64(7.0); len]);
}

fn zeros<T: Element, const R: usize>(shape: [usize; R]) -> View<'static, T, R> {
    View::new(vec![T::default(); shape.iter().product()].leak(), shape)
}

/// `weights` for [`CONV`] are refused by the CPU, the reference and packing alike.
#[track_caller]
fn refuses_weights<T: ConvElement>(weights: Weights<T, 4>, message: &str) {
    let plan = CONV.plan::<T>();
    let (input, shape) = (zeros(plan.input_shape()), plan.output_shape());
    refuses_call(72, message, |cpu, y| plan.forward(cpu, input, weights, ViewMut::new(y, shape)));
    refuses_call(72, message, |_, y| {
        plan.forward(&mut Reference, input, weights, ViewMut::new(y, shape))
    });
    refuses_call(plan.packed_len(), message, |cpu, bytes: &mut [u8]| {
        plan.pack(cpu, weights, bytes).map(drop)
    });
}

#[test]
fn a_bad_layout_says_whose_it_is() {
    let with = |input, filter| Conv::new([2, 5, 4, 6], input, [4, 3, 2, 6], filter);
    for (layout, fault) in [
        (Layout::parse("b00f"), "names an axis twice"),
        (Layout::parse("b01ff"), "names an axis twice"),
        (Layout::from_axes(0, 0, &[1, 2]), "names an axis twice"),
        (Layout::parse("b0f"), "leaves out an axis"),
        (Layout::from_axes(0, 3, &[1]), "leaves out an axis"),
        (Layout::parse("b02f"), "names an axis that the tensor does not have"),
        (Layout::parse("b0é"), "names an axis that the tensor does not have"),
        (Layout::from_axes(0, usize::MAX, &[1, 2]), "names an axis that the tensor does not have"),
    ] {
        refuses(with(layout, Layout::OHWI), &format!("the input layout {fault}"));
        refuses(with(Layout::NHWC, layout), &format!("the filter layout {fault}"));
        refuses(CONV.output_layout(layout), &format!("the output layout {fault}"));
    }
}

#[test]
fn zeros_and_wrong_counts_in_options() {
    refuses(CONV.stride(&[1, 0]), "stride must not be 0 on axis 1");
    refuses(UP.stride(&[1, 0]), "stride must not be 0 on axis 1");
    refuses(CONV.dilation(&[0, 1]), "dilation must not be 0 on axis 0");
    refuses(CONV.input_dilation(&[1, 0]), "input_dilation must not be 0 on axis 1");
    refuses(
        Conv::new([1, 5, 5, 1], Layout::NHWC, [1, 2, 0, 1], Layout::OHWI),
        "window must not be 0 on axis 1",
    );
    refuses(CONV.groups(0), "groups must not be 0");
    refuses(CONV.batch_groups(0), "batch_groups must not be 0");
    for (conv, option, got) in [
        (CONV.stride(&[1]), "stride", 1),
        (CONV.dilation(&[1; 4]), "dilation", 4),
        (CONV.input_dilation(&[]), "input_dilation", 0),
        (CONV.padding(Padding::Explicit(&[[0, 0]; 3])), "padding", 3),
        (CONV.reverse(&[true]), "reverse", 1),
        (UP.output_padding(&[1]), "output_padding", 1),
    ] {
        refuses(conv, &format!("expected the number of {option} entries to be 2, but got {got}"));
    }
}

#[test]
fn groups_and_channels_that_do_not_fit() {
    refuses(CONV.groups(4), "groups (4) must divide the input channels (6)");
    refuses(CONV.groups(2), "expected filter shape to be [4,3,2,3], but got [4,3,2,6]");
    refuses(CONV.batch_groups(4), "batch_groups (4) must divide the batch (2)");
    refuses(
        CONV.groups(3).batch_groups(2),
        "groups (3) and batch_groups (2) must not both be above 1",
    );
    let narrow = [4, 3, 2, 2];
    let conv = Conv::new([2, 5, 4, 6], Layout::NHWC, narrow, Layout::OHWI);
    refuses(conv.groups(3), "groups (3) must divide the output channels (4)");
    let up = Conv::transposed([2, 5, 4, 6], Layout::NHWC, narrow, Layout::OHWI);
    refuses(up.groups(3), "expected filter shape to be [4,3,2,6], but got [4,3,2,2]");
}

#[test]
fn sizes_that_cannot_be() {
    let negative = "the output size is negative on axis 1 (input size 4, window reach 8, stride 2)";
    refuses(CONV.dilation(&[1, 7]).stride(&[1, 2]), negative);
    refuses(
        CONV.output_shape([2, 3, 3, 5]),
        "expected output shape to be [2,3,3,4], but got [2,3,3,5]",
    );
    refuses(
        UP.output_shape([2, 7, 9, 4]),
        "output size 9 on axis 1 does not convolve back to input size 4",
    );
    let cropped = UP.padding(Padding::Explicit(&[[4, 4], [0, 0]]));
    refuses(cropped, "padding of 8 in all on axis 0 is more than the padded size 7");

    let large = |what| format!("the size of the {what} is too large for this target");
    let huge = [2, usize::MAX / 2, 1, 6];
    refuses(Conv::new(huge, Layout::NHWC, [4, 3, 2, 6], Layout::OHWI), &large("input"));
    refuses(Conv::new([2, 5, 4, 6], Layout::NHWC, huge, Layout::OHWI), &large("filter"));
    refuses(CONV.padding(Padding::Explicit(&[[isize::MAX / 8, 0]; 2])), &large("output"));
    refuses(CONV.padding(Padding::Explicit(&[[isize::MIN, 0]; 2])), &large("padding"));
    refuses(UP.stride(&[usize::MAX, 1]), &large("output"));
}

#[test]
fn options_of_the_other_kind_of_convolution() {
    let unsupported = |what| format!("this operation, element type or back end takes no {what}");
    refuses(CONV.output_padding(&[1, 0]), &unsupported("output_padding"));
    refuses(UP.input_dilation(&[2, 1]), &unsupported("input_dilation"));
    refuses(UP.batch_groups(2), &unsupported("batch_groups"));
}

#[test]
#[should_panic = "stride must not be 0 on axis 0"]
fn plan_panics_with_the_same_message() {
    CONV.stride(&[0, 1]).plan::<f32>();
}

#[test]
fn tensors_of_another_shape_or_length() {
    const PLAN: ConvPlan<f32, 4> = CONV.plan();
    let (input, filter, output) = (PLAN.input_shape(), PLAN.filter_shape(), PLAN.output_shape());
    let (x, w, dy, weights) =
        (zeros(input), zeros(filter), zeros(output), Weights::new(zeros(filter), None));
    let (bad_x, bad_w) = (zeros([2, 4, 5, 6]), zeros([4, 2, 3, 6]));

    let message = "expected input shape to be [2,5,4,6], but got [2,4,5,6]";
    refuses_call(72, message, |cpu, y| PLAN.forward(cpu, bad_x, weights, ViewMut::new(y, output)));
    refuses_call(144, message, |cpu, dw| {
        PLAN.grad_filter(cpu, bad_x, dy, ViewMut::new(dw, filter))
    });
    refuses_call(72, message, |cpu, y| {
        PLAN.pack(cpu, weights, vec![0; PLAN.packed_len()])?.forward(
            cpu,
            bad_x,
            ViewMut::new(y, output),
        )
    });
    let message = "expected filter shape to be [4,3,2,6], but got [4,2,3,6]";
    refuses_weights::<f32>(Weights::new(bad_w, None), message);
    refuses_call(240, message, |cpu, dx| PLAN.grad_input(cpu, bad_w, dy, ViewMut::new(dx, input)));
    refuses_weights::<f32>(
        Weights::new(w, Some(zeros([5]))),
        "expected bias shape to be [4], but got [5]",
    );
    let message = "expected output shape to be [2,3,3,4], but got [4,3,3,2]";
    refuses_call(72, message, |cpu, y| {
        PLAN.forward(cpu, x, weights, ViewMut::new(y, [4, 3, 3, 2]))
    });
    let message = "expected grad_input shape to be [2,5,4,6], but got [2,4,5,6]";
    refuses_call(240, message, |cpu, dx| {
        PLAN.grad_input(cpu, w, dy, ViewMut::new(dx, bad_x.shape()))
    });
    let message = "expected grad_filter shape to be [4,3,2,6], but got [4,2,3,6]";
    refuses_call(144, message, |cpu, dw| {
        PLAN.grad_filter(cpu, x, dy, ViewMut::new(dw, bad_w.shape()))
    });
    let message = "expected grad_bias shape to be [4], but got [3]";
    refuses_call(3, message, |cpu, db| PLAN.grad_bias(cpu, dy, ViewMut::new(db, [3])));

    let message = "expected output length to be 72, but got 73";
    refuses_call(73, message, |cpu, y| PLAN.forward(cpu, x, weights, ViewMut::new(y, output)));
    let message = "expected filter length to be 144, but got 1";
    refuses_weights::<f32>(Weights::new(View::new(&[0.0], filter), None), message);
}

#[test]
fn an_output_gradient_of_another_size_is_explained() {
    let plan = CONV.stride(&[1, 2]).dilation(&[1, 3]).plan::<f32>();
    let (input, filter) = (plan.input_shape(), plan.filter_shape());
    for (shape, message) in [
        (
            [2, 3, 2, 4],
            "expected grad_output size to be 1 on axis 1, but got 2 (input size 4, filter size 2, stride 2, dilation 3)",
        ),
        ([4, 3, 1, 2], "expected grad_output shape to be [2,3,1,4], but got [4,3,1,2]"),
    ] {
        let dy = zeros(shape);
        refuses_call(240, message, |cpu, dx| {
            plan.grad_input(cpu, zeros(filter), dy, ViewMut::new(dx, input))
        });
        refuses_call(144, message, |cpu, dw| {
            plan.grad_filter(cpu, zeros(input), dy, ViewMut::new(dw, filter))
        });
        refuses_call(4, message, |cpu, db| plan.grad_bias(cpu, dy, ViewMut::new(db, [4])));
    }
}

#[test]
fn scratch_and_packed_weights_a_byte_short() {
    type Call<'a> = &'a dyn Fn(&mut Cpu, &mut [f32]) -> Result<(), Error>;
    let plan = CONV.plan::<f32>();
    let (input, filter, output) = (plan.input_shape(), plan.filter_shape(), plan.output_shape());
    let (x, w, dy, weights) =
        (zeros(input), zeros(filter), zeros(output), Weights::new(zeros(filter), None));
    let short = |needed: usize, of| {
        format!("expected at least {needed} bytes of {of}, but got {}", needed - 1)
    };
    let starve = |needed: usize, len, call: Call| {
        refuses_call(len, &short(needed, "scratch"), |_, out| {
            call(&mut Cpu::new(&mut vec![0; needed - 1]), out)
        });
    };
    starve(plan.scratch_len(Pass::Forward), 72, &|cpu, y| {
        plan.forward(cpu, x, weights, ViewMut::new(y, output))
    });
    starve(plan.scratch_len(Pass::GradInput), 240, &|cpu, dx| {
        plan.grad_input(cpu, w, dy, ViewMut::new(dx, input))
    });
    starve(plan.scratch_len(Pass::GradFilter), 144, &|cpu, dw| {
        plan.grad_filter(cpu, x, dy, ViewMut::new(dw, filter))
    });
    let needed = plan.packed_len();
    let layer = plan.pack(&mut Cpu::new(&mut []), weights, vec![0; needed]).unwrap();
    starve(plan.packed_scratch_len(), 72, &|cpu, y| layer.forward(cpu, x, ViewMut::new(y, output)));

    let message = short(needed, "packed weights");
    refuses_call(needed - 1, &message, |cpu, bytes: &mut [u8]| {
        plan.pack(cpu, weights, bytes).map(drop)
    });
    let message = "Reference takes no packed weights: give the plain ones to the plan";
    refuses_call(72, message, |_, y| layer.forward(&mut Reference, x, ViewMut::new(y, output)));
}

#[test]
fn bad_clamps_and_quantization() {
    let unit = Affine::new(1.0, 0);
    let quant = Quant { input: unit, filter_scales: &[1.0], output: unit };
    let ready =
        Requant { input_zero_point: 0, multipliers: &[1], shifts: &[0], output_zero_point: 0 };
    let floats = Weights::<f32, 4>::new(zeros([4, 3, 2, 6]), None);
    let (bytes, words) = (
        Weights::<i8, 4>::new(zeros([4, 3, 2, 6]), None),
        Weights::<i16, 4>::new(zeros([4, 3, 2, 6]), None),
    );

    for [low, high] in [[1.0, 0.0], [f32::NAN, 0.0]] {
        refuses_weights(
            floats.clamp(low, high),
            "the clamp's lower bound must be at most its upper bound",
        );
    }
    refuses_weights(floats.quant(quant), "this operation, element type or back end takes no quant");
    refuses_weights(bytes, "integer weights need quant or requant");
    for scale in [0.0, -1.0, f32::INFINITY, f32::NAN] {
        let (bad, filter_scales) = (Affine::new(scale, 0), vec![1.0, 1.0, 1.0, scale].leak());
        refuses_weights(
            bytes.quant(Quant { input: bad, ..quant }),
            "the input scale must be finite and positive",
        );
        refuses_weights(
            bytes.quant(Quant { output: bad, ..quant }),
            "the output scale must be finite and positive",
        );
        refuses_weights(
            bytes.quant(Quant { filter_scales, ..quant }),
            "the filter scale must be finite and positive",
        );
    }
    let message = "the input zero point 128 is outside the element type";
    refuses_weights(bytes.quant(Quant { input: Affine::new(1.0, 128), ..quant }), message);
    let message = "the output zero point -32769 is outside the element type";
    refuses_weights(words.requant(Requant { output_zero_point: -32769, ..ready }), message);
    let message = "expected the number of filter_scales entries to be 4, but got 2";
    refuses_weights(bytes.quant(Quant { filter_scales: &[1.0; 2], ..quant }), message);
    let message = "expected the number of shifts entries to be 4, but got 1";
    refuses_weights(bytes.requant(Requant { multipliers: &[1; 4], ..ready }), message);
    let message =
        "expected a multiplier of at least 0 and a shift in -31..=31 for channel 0, but got";
    refuses_weights(
        bytes.requant(Requant { multipliers: &[-1], ..ready }),
        &format!("{message} -1 and 0"),
    );
    refuses_weights(
        bytes.requant(Requant { shifts: &[32], ..ready }),
        &format!("{message} 1 and 32"),
    );

    // Each channel's 36 weights of -128 meet inputs that are up to 128 from the zero point.
    let (filter, reach) = (View::new(&[-128; 144], [4, 3, 2, 6]), 36 * 128 * 128);
    let message = "the bias and weights of output channel 2 can overflow its sum";
    let bias = [0, i32::MAX - reach, reach - i32::MAX - 1, 0];
    refuses_weights::<i8>(Weights::new(filter, Some(View::new(&bias, [4]))).quant(quant), message);
    refuses_weights::<i16>(
        Weights::new(filter, Some(View::new(&[0, 0, i64::MAX - 9, 0], [4]))).quant(quant),
        message,
    );
}

#[test]
fn bad_conversions_to_and_from_integers() {
    let unit = Affine::new(1.0, 0);
    refuses_call(2, "the output scale must be finite and positive", |_, out: &mut [i8]| {
        Affine::new(0.0, 0).quantize(zeros([2]), ViewMut::new(out, [2]))
    });
    refuses_call(2, "the input zero point -1 is outside the element type", |_, out| {
        Affine::new(1.0, -1).dequantize(zeros::<u8, 1>([2]), ViewMut::new(out, [2]))
    });
    refuses_call(2, "expected output shape to be [1,2], but got [2,1]", |_, out: &mut [i8]| {
        unit.quantize(zeros([1, 2]), ViewMut::new(out, [2, 1]))
    });
    let error = Affine::from_range::<i8>(0.0, f32::NAN).unwrap_err();
    assert_eq!(error.to_string(), "the range holds a value that is not finite");

    let quantize = |weights, filter: &mut [i8]| {
        let into = QuantBuffers { filter, bias: &mut [0; 4], filter_scales: &mut [0.0; 4] };
        CONV.plan::<i8>().quantize(weights, unit, unit, into).map(drop)
    };
    let trained =
        Weights::new(zeros([4, 3, 2, 6]), Some(View::new(&[0.0, 0.0, 0.0, f32::NAN], [4])));
    refuses_call(144, "the bias holds a value that is not finite", |_, filter| {
        quantize(trained, filter)
    });
    refuses_call(143, "expected filter length to be 144, but got 143", |_, filter| {
        quantize(trained, filter)
    });
}
