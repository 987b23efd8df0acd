//! What only this back end has: its buffers, its late errors, its graphs and its cache.

use std::{env, fs, process};

use stridewise::cuda::{Cuda, DeviceSlice, DeviceSliceMut};
use stridewise::{
    AvgPool, Conv, ConvElement, ConvPlan, Cpu, Element, Error, Layout, MaxPool, Pad, PadMode,
    Padding, Pass, Reference, Requant, Tensor, View, ViewMut, Weights, axpby, clamp_grad,
};

use crate::allocations;
use crate::layer::Result;

#[track_caller]
fn assert_fails<T>(result: std::result::Result<T, Error>, message: &str) {
    assert_eq!(result.err().map(|error| error.to_string()).as_deref(), Some(message));
}

fn noise(len: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.f32() - 0.5).collect()
}

fn conv<T: ConvElement>() -> Result<ConvPlan<T, 4>> {
    let conv = Conv::new([1, 6, 5, 16], Layout::NHWC, [8, 3, 3, 16], Layout::OHWI);
    Ok(conv.padding(Padding::Same).try_plan()?)
}

const HALVE: Requant =
    Requant { input_zero_point: 0, multipliers: &[1 << 30], shifts: &[0], output_zero_point: 0 };

pub fn a_bad_argmax_writes_nothing_and_fails_the_next_wait() -> Result {
    let (gpu, pool) = (&mut Cuda::new(0)?, MaxPool::new([4], [2]).try_plan::<f32>()?);
    let (grad, second) = (gpu.upload(&[1.0, 2.0, 4.0])?, gpu.upload(&[1.0; 4])?);
    let (mut first_out, mut second_out) = (gpu.upload(&[9.0; 4])?, gpu.upload(&[9.0; 3])?);
    for (indices, message) in [
        ([1_i64, 4, 2], "argmax value 4 is outside 0..4"),
        ([1, 1, -1], "argmax value -1 is outside 0..4"),
        ([1, 1 << 32 | 1, 2], "argmax value 4294967297 is outside 0..4"),
        ([3, 1, 2], "argmax value 3 is outside its own window"),
    ] {
        let argmax = gpu.upload(&indices)?;
        pool.grad_input_argmax(gpu, argmax.view([3]), grad.view([3]), first_out.view_mut([4]))?;
        assert_fails(gpu.wait(), message);
        pool.grad_grad_argmax(gpu, argmax.view([3]), second.view([4]), second_out.view_mut([3]))?;
        assert_fails(gpu.download(&second_out), message);
        assert_eq!(
            (gpu.download(&first_out)?, gpu.download(&second_out)?),
            (vec![9.0; 4], vec![9.0; 3])
        );
    }
    let argmax = gpu.upload(&[1_i64, 1, 2])?;
    pool.grad_input_argmax(gpu, argmax.view([3]), grad.view([3]), first_out.view_mut([4]))?;
    assert_eq!(gpu.download(&first_out)?, [0.0, 3.0, 4.0, 0.0]);
    Ok(())
}

pub fn sums_that_can_overflow_are_refused() -> Result {
    let (gpu, layout) = (&mut Cuda::new(0)?, Layout::CHANNELS_LAST);
    let plan = Conv::new([1, 2], layout, [2, 2], layout).try_plan::<i8>()?;
    let (input, filter) = (gpu.upload(&[2, 2])?, gpu.upload(&[1, 1, 3, -4])?);
    let mut output = gpu.upload(&[9; 2])?;
    let message = "the bias and weights of output channel 1 can overflow its sum";
    for (excess, expected) in [(1, [9, 9]), (0, [2, 127])] {
        let bias = gpu.upload(&[0, i32::MAX - 7 * 128 + excess])?;
        let weights = Weights::new(filter.view([2, 2]), Some(bias.view([2]))).requant(HALVE);
        plan.forward(gpu, input.view([1, 2]), weights, output.view_mut([1, 2]))?;
        if excess > 0 {
            assert_fails(gpu.wait(), message);
            assert_fails(gpu.pack(&plan, weights), message);
        }
        assert_eq!(gpu.download(&output)?, expected);
    }
    Ok(())
}

/// Every shift, with sums from 0 to near the limit, over more channels than one launch uploads.
fn check_multipliers<T: ConvElement<Filter = i8>>(gpu: &mut Cuda) -> Result {
    const CHANNELS: usize = 63 * 64;
    let (layout, rng) = (Layout::CHANNELS_LAST, &mut fastrand::Rng::with_seed(0));
    let plan = Conv::new([1, 1], layout, [CHANNELS, 1], layout).try_plan::<T>()?;
    let shifts: Vec<_> = (0..CHANNELS as i32).map(|channel| channel % 63 - 31).collect();
    let multipliers: Vec<_> = (0..CHANNELS)
        .map(|at| [i32::MAX, 1 << 30, rng.i32(0..), rng.i32(0..1 << 17)][at % 4])
        .collect();
    let bits = 8 * size_of::<T::Bias>() as u32;
    let sum = |_| T::Bias::from_f64((rng.i64(..) >> (65 - bits + rng.u32(..bits - 1))) as f64);
    let (bias, filter): (Vec<_>, _) = ((0..CHANNELS).map(sum).collect(), [1; CHANNELS]);
    let requant = Requant {
        multipliers: &multipliers,
        shifts: &shifts,
        input_zero_point: 3,
        output_zero_point: -5,
    };

    let (input, mut expected) = ([T::from_f64(7.0)], vec![T::default(); CHANNELS]);
    let weights =
        Weights::new(View::new(&filter, [CHANNELS, 1]), Some(View::new(&bias, [CHANNELS])));
    let output = ViewMut::new(&mut expected, [1, CHANNELS]);
    plan.forward(&mut Reference, View::new(&input, [1, 1]), weights.requant(requant), output)?;

    let (input, filter, bias) = (gpu.upload(&input)?, gpu.upload(&filter)?, gpu.upload(&bias)?);
    let weights = Weights::new(filter.view([CHANNELS, 1]), Some(bias.view([CHANNELS])));
    let mut output = gpu.zeros(CHANNELS)?;
    plan.forward(
        gpu,
        input.view([1, 1]),
        weights.requant(requant),
        output.view_mut([1, CHANNELS]),
    )?;
    assert_eq!(gpu.download(&output)?, expected);
    Ok(())
}

pub fn extreme_multipliers_round_as_the_reference_does() -> Result {
    let gpu = &mut Cuda::new(0)?;
    check_multipliers::<i8>(gpu)?;
    check_multipliers::<i16>(gpu)
}

pub fn wrong_buffers_and_devices_are_errors() -> Result {
    let (gpu, other) = (&mut Cuda::new(0)?, Cuda::new(0)?);
    let (own, foreign, mut y) = (gpu.zeros::<f32>(3)?, other.zeros::<f32>(4)?, gpu.zeros(4)?);
    assert_fails(
        axpby(gpu, 1.0, own.view([4]), 1.0, y.view_mut([4])),
        "expected x length to be 4, but got 3",
    );
    let message = "a buffer or graph belongs to another stream than the back end's";
    assert_fails(axpby(gpu, 1.0, foreign.view([4]), 1.0, y.view_mut([4])), message);
    assert_fails(gpu.download(&foreign), message);
    assert_fails(gpu.write(&[0.0; 3], &mut y), "expected input length to be 4, but got 3");
    assert_fails(gpu.copy(&own, &mut y), "expected output length to be 3, but got 4");
    assert_fails(gpu.zeros::<u8>(1 << 46), "the GPU is out of memory");
    assert_fails(gpu.zeros::<f32>(usize::MAX), "the GPU is out of memory");
    assert_fails(Cuda::new(usize::MAX), "there is no CUDA device of that number");

    let vast = MaxPool::new([1 << 50], [1]).try_plan::<f32>()?;
    assert_fails(
        gpu.prepare(&vast, Pass::All),
        "the size of the input is too large for this target",
    );

    let plan = conv::<f32>()?;
    let filter = gpu.zeros(plan.filter_len())?;
    let (weights, short) =
        (Weights::new(filter.view(plan.filter_shape()), None), gpu.zeros::<u8>(9)?);
    assert_fails(
        plan.pack(gpu, weights, short),
        "expected at least 4655 bytes of packed weights, but got 9",
    );
    Ok(gpu.wait()?)
}

pub fn prepared_calls_allocate_nothing_and_replay_from_a_graph() -> Result {
    let (gpu, plan, bytes) = (&mut Cuda::new(0)?, conv::<f32>()?, conv::<i8>()?);
    let (input, filter, output) = (plan.input_shape(), plan.filter_shape(), plan.output_shape());
    let (x, start) = (gpu.upload(&noise(plan.input_len()))?, noise(plan.filter_len()));
    let (mut w, mut dw, mut y) =
        (gpu.upload(&start)?, gpu.zeros(start.len())?, gpu.zeros(plan.output_len())?);
    let (small_x, small_w) = (gpu.upload(&vec![1; x.len()])?, gpu.upload(&vec![1; w.len()])?);
    let mut small_y = gpu.zeros(y.len())?;
    gpu.prepare(&plan, Pass::All)?;
    assert!(gpu.prepare(&bytes, Pass::Forward)? >= 8 * bytes.bias_len());

    let mut step = |gpu: &mut Cuda| {
        plan.forward(gpu, x.view(input), Weights::new(w.view(filter), None), y.view_mut(output))?;
        plan.grad_filter(gpu, x.view(input), y.view(output), dw.view_mut(filter))?;
        axpby(gpu, -0.01, dw.view(filter), 1.0, w.view_mut(filter))?;
        let weights = Weights::new(small_w.view(filter), None).requant(HALVE);
        bytes.forward(gpu, small_x.view(input), weights, small_y.view_mut(output))
    };
    let before = allocations::so_far();
    step(gpu)?;
    step(gpu)?;
    assert_eq!(allocations::so_far(), before);
    let graph = gpu.capture(step)?;

    let (trained, sums) = (gpu.download(&w)?, gpu.download(&small_y)?);
    assert!(trained != start && sums[0] == 4 * 16 / 2);
    gpu.write(&start, &mut w)?;
    gpu.write(&vec![0; sums.len()], &mut small_y)?;
    // SAFETY: the buffers and the back end are all in scope.
    (0..2).try_for_each(|_| unsafe { gpu.replay(&graph) })?;
    assert_eq!((gpu.download(&w)?, gpu.download(&small_y)?), (trained, sums));
    Ok(())
}

pub fn unaligned_buffers_give_the_same_bits() -> Result {
    let (gpu, plan) = (&mut Cuda::new(0)?.limit(87, 1), conv::<f32>()?);
    let (input, filter, output) = (plan.input_shape(), plan.filter_shape(), plan.output_shape());
    let (values, len) = (noise(plan.filter_len()), plan.output_len());
    let mut run = |skip: usize| -> Result<_> {
        let source = gpu.upload(&[&vec![0.0; skip], &values[..]].concat())?;
        let part = |len| source.as_slice().get(skip..skip + len).ok_or("too short");
        let weights = Weights::new(
            Tensor::new(part(values.len())?, filter),
            Some(Tensor::new(part(8)?, [8])),
        );
        let (mut room, mut y) =
            (gpu.zeros::<u8>(skip + gpu.packed_len(&plan))?, gpu.zeros(skip + len)?);
        let (end, x) = (room.len(), Tensor::new(part(plan.input_len())?, input));
        let layer =
            plan.pack(gpu, weights, room.as_mut_slice().get(skip..end).ok_or("too short")?)?;
        layer.forward(
            gpu,
            x,
            Tensor::new(y.as_mut_slice().get(skip..skip + len).ok_or("too short")?, output),
        )?;
        Ok(gpu.download(&y)?.split_off(skip))
    };
    assert_eq!(run(0)?, run(1)?);
    Ok(())
}

pub fn element_wise_steps_give_the_cpus_bits() -> Result {
    fn check<T: stridewise::Float>(gpu: &mut Cuda, len: usize) -> Result {
        let values = |seed: usize| {
            noise(len + seed)[..len].iter().map(|&x| T::from_f64(x.into())).collect::<Vec<_>>()
        };
        let (x, mut y, cpu) = (values(0), values(1), &mut Cpu::new(&mut []));
        y.iter_mut().step_by(7).for_each(|y| *y = T::HIGHEST);
        let (on_x, mut on_y) = (gpu.upload(&x)?, gpu.upload(&y)?);
        for [a, b] in [[-0.25, 0.3], [0.1, 0.0]].map(|pair| pair.map(T::from_f64)) {
            axpby(cpu, a, View::new(&x, [len]), b, ViewMut::new(&mut y, [len]))?;
            axpby(gpu, a, on_x.view([len]), b, on_y.view_mut([len]))?;
            clamp_grad(
                cpu,
                View::new(&x, [len]),
                T::from_f64(-0.2),
                T::HIGHEST,
                ViewMut::new(&mut y, [len]),
            )?;
            clamp_grad(gpu, on_x.view([len]), T::from_f64(-0.2), T::HIGHEST, on_y.view_mut([len]))?;
            assert_eq!(gpu.download(&on_y)?, y);
        }
        Ok(())
    }
    let gpu = &mut Cuda::new(0)?;
    [0, 3, 4099].into_iter().try_for_each(|len| {
        check::<f32>(gpu, len)?;
        check::<f64>(gpu, len)?;
        check::<half::f16>(gpu, len)?;
        check::<half::bf16>(gpu, len)
    })
}

pub fn shared_and_foreign_buffers_need_no_copy() -> Result {
    let stream = Cuda::new(0)?.stream().clone();
    let gpu = &mut Cuda::on_stream(stream.clone())?;
    let (mut shared, mut foreign) = (gpu.shared::<f32>(3)?, stream.clone_htod(&[1.0_f32; 3])?);
    assert_eq!(shared.on_host(gpu)?, [0.0; 3]);
    shared.on_host(gpu)?.copy_from_slice(&[1.0, 2.0, 3.0]);
    axpby(gpu, 2.0, shared.view([3]), 1.0, Tensor::new(DeviceSliceMut::from(&mut foreign), [3]))?;
    axpby(gpu, 1.0, Tensor::new(DeviceSlice::from(&foreign), [3]), 10.0, shared.view_mut([3]))?;
    assert_eq!(shared.on_host(gpu)?, [13.0, 25.0, 37.0]);
    Ok(())
}

pub fn strips_equal_the_whole() -> Result {
    let (gpu, plan) = (&mut Cuda::new(0)?, conv::<f32>()?);
    let whole = |len| noise(len).iter().map(|x| (8.0 * x).round()).collect::<Vec<_>>();
    let (x, w) = (gpu.upload(&whole(plan.input_len()))?, gpu.upload(&whole(plan.filter_len()))?);
    let weights = Weights::new(w.view(plan.filter_shape()), None);
    let (mut y, mut strip) = (gpu.zeros(plan.output_len())?, gpu.zeros(2 * 5 * 8)?);
    plan.forward(gpu, x.view(plan.input_shape()), weights, y.view_mut(plan.output_shape()))?;
    let expected = gpu.download(&y)?.split_off(4 * 5 * 8);

    let rows =
        Tensor::new(x.as_slice().get(3 * 5 * 16..x.len()).ok_or("too short")?, [1, 3, 5, 16]);
    plan.forward_rows(gpu, 4..6, rows, weights, strip.view_mut([1, 2, 5, 8]))?;
    assert_eq!(gpu.download(&strip)?, expected);
    gpu.pack(&plan, weights)?.forward_rows(
        gpu,
        4..6,
        rows,
        y.as_mut_slice().get(0..80).map(|y| Tensor::new(y, [1, 2, 5, 8])).ok_or("too short")?,
    )?;
    assert_eq!(gpu.download(&y)?[..80], expected);
    Ok(())
}

pub fn huge_windows_and_strides_answer_at_once() -> Result {
    const HUGE: usize = 1 << 50;
    let gpu = &mut Cuda::new(0)?;
    let (x, mut y) = (gpu.upload(&[1.0, 8.0, 3.0])?, gpu.zeros::<f32>(3)?);
    let mean = AvgPool::new([3], [HUGE]).padding(Padding::Same).try_plan()?;
    mean.forward(gpu, x.view([3]), y.view_mut([3]))?;
    assert_eq!(gpu.download(&y)?, [4.0; 3]);
    let max = MaxPool::new([3], [HUGE]).padding(Padding::Same).try_plan()?;
    max.grad_input(gpu, x.view([3]), x.view([3]), x.view([3]), y.view_mut([3]))?;
    assert_eq!(gpu.download(&y)?, [0.0, 12.0, 0.0]);

    // Only the middle one of three far-apart windows reads the input.
    let (layout, padding) = (Layout::CHANNELS_LAST, [[HUGE as isize; 2]]);
    let far = Conv::new([1, 3, 1], layout, [1, 3, 1], layout).stride(&[HUGE]);
    let (far, shape) = (far.padding(Padding::Explicit(&padding)).try_plan()?, [1, 3, 1]);
    far.forward(gpu, x.view(shape), Weights::new(x.view(shape), None), y.view_mut(shape))?;
    assert_eq!(gpu.download(&y)?, [0.0, 74.0, 0.0]);
    far.grad_input(gpu, x.view(shape), x.view(shape), y.view_mut(shape))?;
    assert_eq!(gpu.download(&y)?, [8.0, 64.0, 24.0]);
    Ok(())
}

pub fn any_plain_element_is_padded() -> Result {
    let gpu = &mut Cuda::new(0)?;
    let (pixels, mut padded) = (gpu.upload(&[[1_u8, 2, 3], [4, 5, 6]])?, gpu.zeros(3)?);
    let plan = Pad::new([2], [[1, 0]], PadMode::Constant([7, 8, 9])).try_plan()?;
    plan.forward(gpu, pixels.view([2]), padded.view_mut([3]))?;
    assert_eq!(gpu.download(&padded)?, [[7, 8, 9], [1, 2, 3], [4, 5, 6]]);
    Ok(())
}

pub fn the_cache_is_used_and_mended() -> Result {
    let folder = env::temp_dir().join(format!("stridewise-cache-{}", process::id()));
    let plan = Pad::new([2], [[1, 0]], PadMode::<f32>::Edge).try_plan()?;
    let prepare = |folder| Cuda::new(0)?.cache_in(folder).prepare(&plan, Pass::Forward);
    prepare(&folder)?;
    let file = fs::read_dir(&folder)?.next().ok_or("nothing was cached")??.path();
    let (bytes, written) = (fs::read(&file)?, fs::metadata(&file)?.modified()?);
    prepare(&folder)?;
    assert_eq!(fs::metadata(&file)?.modified()?, written);
    fs::write(&file, &bytes[..bytes.len() / 2])?;
    prepare(&folder)?;
    assert_eq!(fs::read(&file)?.len(), bytes.len());
    assert_fails(prepare(&file), "the folder of compiled kernels cannot be written");
    Ok(fs::remove_dir_all(folder)?)
}
