//! Convolutions: whole, packed, in strips and streamed, and their gradients and quantization.

use core::array::from_fn;

use stridewise::{
    Algorithm, Conv, ConvElement, ConvGeometry, ConvPlan, Cpu, Layout, Pass, Quant, QuantBuffers,
    Requant, View, ViewMut, Weights,
};

use super::trial::{accepted, affordable, assert_close, len, noise};
use super::window::assert_consistent;
use super::{Draw, Source};

/// Scratch is a tile, whatever the sizes. Only a copied channel of the filter comes on top.
const MOST_SCRATCH: usize = 8 << 20;

/// The shape that has these sizes for the batch, the spatial axes and the features.
fn arrange(layout: Layout<4>, sizes: [usize; 4]) -> [usize; 4] {
    let spatial = |index| layout.spatial(index).unwrap();
    let axes = [layout.batch(), spatial(0), spatial(1), layout.feature()];
    from_fn(|axis| sizes[axes.iter().position(|&at| at == axis).unwrap()])
}

fn plan<T: ConvElement>(draw: &mut Draw<impl Source>) -> Option<ConvPlan<T, 4>> {
    let (mut input, mut filter, layouts) =
        (draw.sizes(), draw.sizes(), [(); 3].map(|_| draw.layout()));
    let (transposed, by_batch) = (draw.one_in(4), draw.one_in(8));
    let groups = if draw.one_in(2) { draw.size() } else { 1 };
    if !draw.one_in(32) {
        // The features match, and the groups divide what they cut.
        let (cut, channels) = (if by_batch { 0 } else { 3 }, input[3]);
        input[cut] = input[cut].wrapping_mul(groups);
        filter[3] = if transposed { input[3] } else { channels };
        filter[0] = filter[0].wrapping_mul(if transposed { 1 } else { groups });
    }
    let (stride, dilation, gaps) = (draw.steps::<2>(), draw.steps::<2>(), draw.steps::<2>());
    let (pairs, reverse) = (draw.pairs::<2>(), [draw.one_in(4), draw.one_in(4)]);
    let extra = draw.steps::<2>().map(|step| step.wrapping_sub(1));

    let new = if transposed { Conv::transposed } else { Conv::new };
    let mut conv =
        new(arrange(layouts[0], input), layouts[0], arrange(layouts[1], filter), layouts[1])
            .output_layout(layouts[2])
            .stride(draw.most_of(&stride))
            .dilation(draw.most_of(&dilation))
            .reverse(draw.most_of(&reverse))
            .algorithm(draw.pick(&[Algorithm::Auto, Algorithm::Direct, Algorithm::Winograd]))
            .scratch_goal(draw.pick(&[8 << 10, 0, 3000, usize::MAX]));
    let pairs = draw.most_of(&pairs);
    conv = conv.padding(draw.padding(pairs));
    conv = if by_batch { conv.batch_groups(groups) } else { conv.groups(groups) };
    conv = match (transposed != draw.one_in(64), draw.below(3)) {
        (_, 0) => conv,
        (false, _) => conv.input_dilation(&gaps),
        (true, 1) => conv.output_padding(&extra),
        (true, _) => {
            let mut shape = accepted(conv.geometry())?.output_shape();
            let axis = layouts[2].spatial(draw.below(2))?;
            shape[axis] = shape[axis].wrapping_add(extra[0]).wrapping_sub(draw.below(2));
            conv.output_shape(shape)
        }
    };

    let plan: ConvPlan<T, 4> = accepted(conv.try_plan())?;
    let geometry = plan.geometry();
    let lens = [plan.input_len(), plan.filter_len(), plan.output_len()];
    assert_eq!(lens, shapes(geometry).map(|shape| len(&shape)));
    let [input, filter, output] = shapes(geometry);
    assert_eq!(shapes(&geometry.grad_input()), [output, filter, input]);
    assert_eq!(shapes(&geometry.grad_filter()), [input, output, filter]);
    geometry.axes().iter().for_each(assert_consistent);
    assert!(plan.packed_scratch_len() <= MOST_SCRATCH);
    assert!(plan.scratch_len(Pass::All) <= MOST_SCRATCH + plan.filter_len());
    assert!(plan.packed_len() >= plan.filter_len() || lens.contains(&0));
    Some(plan)
}

fn shapes(geometry: &ConvGeometry<4>) -> [[usize; 4]; 3] {
    [geometry.input_shape(), geometry.filter_shape(), geometry.output_shape()]
}

/// A strip, which may be small where the whole is huge, and then the whole in every way.
fn forward<T: ConvElement, S: Source>(
    draw: &mut Draw<S>,
    plan: &ConvPlan<T, 4>,
    weights: Weights<T, 4>,
) -> Option<()> {
    let (geometry, scratch_len) = (plan.geometry(), plan.scratch_len(Pass::Forward));
    let of_input = (plan.input_shape(), geometry.input_layout().spatial(0)?);
    let of_output = (plan.output_shape(), geometry.output_layout().spatial(0)?);
    let rows = draw.rows(geometry.axes()[0].output());
    let (shape, taps) =
        (plan.output_strip_shape(rows.clone()), plan.filter_len() / plan.bias_len().max(1));
    affordable(&shape, taps)?;
    let input = draw.strip(of_input, plan.input_rows(rows.clone()), &noise)?;
    let input = View::new(&input, plan.input_strip_shape(rows.clone()));
    let strip = agree!(draw, scratch_len, shape, |backend, output| {
        plan.forward_rows(backend, rows.clone(), input, weights, output)
    });

    let shape = plan.output_shape();
    affordable(&shape, taps)?;
    let values = draw.tensor(&plan.input_shape())?;
    let input = View::new(&values, plan.input_shape());
    let whole = agree!(draw, scratch_len, shape, |backend, output| {
        plan.forward(backend, input, weights, output)
    })?;
    if let Some(strip) = strip {
        assert_close(&strip, &draw.strip(of_output, rows, &|at| whole[at])?);
    }

    let mut buffer = draw.source.buffer::<u8>(plan.packed_len(), 0xFF);
    let layer = plan.pack(&mut Cpu::new(&mut []), weights, &mut *buffer).unwrap();
    let on_cpu = &mut |cpu: &mut Cpu, output: ViewMut<T, 4>| layer.forward(cpu, input, output);
    draw.agree(plan.packed_scratch_len(), shape, on_cpu, &mut |reference, output| {
        plan.forward(reference, input, weights, output)
    })?;
    let row = len(&of_input.0[of_input.1 + 1..]);
    draw.stream((&layer, plan.packed_scratch_len()), (&values, row), &whole);
    Some(())
}

pub fn float(draw: &mut Draw<impl Source>) -> Option<()> {
    let plan = plan::<f32>(draw)?;
    let (filter, bias) = (draw.tensor(&plan.filter_shape())?, draw.tensor(&plan.bias_shape()));
    let filter = View::new(&filter, plan.filter_shape());
    let mut weights =
        Weights::new(filter, bias.as_deref().map(|it| View::new(it, plan.bias_shape())));
    if draw.one_in(4) {
        weights = weights.clamp(-draw.float(), draw.float());
    }
    forward(draw, &plan, weights)?;

    let (input, grad) = (draw.tensor(&plan.input_shape())?, draw.tensor(&plan.output_shape())?);
    let (input, grad) =
        (View::new(&input, plan.input_shape()), View::new(&grad, plan.output_shape()));
    agree!(draw, plan.scratch_len(Pass::GradInput), input.shape(), |backend, out| {
        plan.grad_input(backend, filter, grad, out)
    })?;
    agree!(draw, plan.scratch_len(Pass::GradFilter), filter.shape(), |backend, out| {
        plan.grad_filter(backend, input, grad, out)
    })?;
    agree!(draw, 0, plan.bias_shape(), |backend, out| plan.grad_bias(backend, grad, out)).map(drop)
}

pub fn integer(draw: &mut Draw<impl Source>) -> Option<()> {
    let plan = plan::<i8>(draw)?;
    let (filter_shape, bias_shape) = (plan.filter_shape(), plan.bias_shape());
    let (input, output) = (draw.affine(), draw.affine());
    let (mut filter, mut bias) = (draw.tensor(&filter_shape)?, draw.tensor(&bias_shape));
    if let Some([first, ..]) = bias.as_deref_mut() {
        *first = draw.integer();
    }
    if draw.one_in(4) {
        let (mut trained, mut scales) = (draw.tensor(&filter_shape)?, draw.tensor(&bias_shape)?);
        let (mut offsets, mut bias) = (draw.tensor(&bias_shape)?, bias?);
        for values in [&mut trained, &mut offsets] {
            let factor = draw.float();
            values.iter_mut().for_each(|value: &mut f32| *value *= factor);
        }
        let offsets = Some(View::new(&offsets, bias_shape));
        let trained = Weights::new(View::new(&trained, filter_shape), offsets);
        let into =
            QuantBuffers { filter: &mut filter, bias: &mut bias, filter_scales: &mut scales };
        let weights = accepted(plan.quantize(trained, input, output, into))?;
        return forward(draw, &plan, weights);
    }

    let bias = bias.as_deref().map(|bias| View::new(bias, bias_shape));
    let weights = Weights::new(View::new(&filter, filter_shape), bias);
    let (filter_scales, multipliers) = (&[draw.float()], &[draw.word() as i32 & i32::MAX]);
    let (input_zero_point, output_zero_point) = (input.zero_point, output.zero_point);
    let shifts = &[draw.integer() / 4];
    let weights = match draw.one_in(2) {
        false => weights.quant(Quant { input, filter_scales, output }),
        true => {
            weights.requant(Requant { input_zero_point, multipliers, shifts, output_zero_point })
        }
    };
    let (low, high) = draw.pick(&[(i8::MIN, i8::MAX), (i8::MIN, i8::MAX), (-9, 60), (3, 3)]);
    forward(draw, &plan, weights.clamp(low, high))
}
