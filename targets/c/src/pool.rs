//! Max and average pooling, and their gradients.

use stridewise::{AvgPool, AvgPoolPlan, MaxPool, MaxPoolPlan};

use crate::RANK;
use crate::axes::{self, Axes, MAX_RANK, PaddingMode};
use crate::call::{Call, Result, buffer, export};
use crate::plan::{Held, PoolPlan, sizes, tag};
use crate::status::Status;

/// Describes a pool. Its window spans every axis, so give that 1 on the batch and the channels.
/// The fields after `window` may be left 0.
#[repr(C)]
pub struct Pool {
    pub rank: isize,
    pub input_shape: [isize; MAX_RANK],
    pub window: [isize; MAX_RANK],
    /// 1 if all 0.
    pub stride: [isize; MAX_RANK],
    /// The distance between taps. 1 if all 0.
    pub dilation: [isize; MAX_RANK],
    /// Before and after.
    pub padding: [[isize; 2]; MAX_RANK],
    pub padding_mode: PaddingMode,
    /// Keeps a last window that overhangs the padding, as PyTorch's `ceil_mode` does.
    pub ceil: bool,
    /// For an average: whether padding counts, as zeros.
    pub count_padding: bool,
    /// For a maximum: an argmax is a flat index over the axes from this one on.
    pub argmax_from_axis: isize,
}

/// A [`Pool`]'s lists in [`RANK`].
struct Windows {
    axes: Axes,
    input_shape: [usize; RANK],
    window: [usize; RANK],
    stride: [usize; RANK],
    dilation: [usize; RANK],
    padding: [[isize; 2]; RANK],
}

impl Pool {
    #[inline(never)]
    fn windows(&self, call: &Call) -> Result<Windows> {
        let axes = Axes::before(call, self.rank, 0)?;
        Ok(Windows {
            axes,
            input_shape: axes.sizes(call, "input_shape", &self.input_shape, 1)?,
            window: axes.sizes(call, "window", &self.window, 1)?,
            stride: axes.distances(call, "stride", &self.stride)?,
            dilation: axes.distances(call, "dilation", &self.dilation)?,
            padding: axes.lift(&self.padding, [0; 2]),
        })
    }

    fn argmax_from_axis(&self, call: &Call, axes: Axes) -> Result<usize> {
        match usize::try_from(self.argmax_from_axis) {
            Ok(0) => Ok(0),
            Ok(axis) => Ok(axis + usize::from(axes.added)),
            Err(_) => Err(call.refuse("argmax_from_axis", Status::NegativeSize)),
        }
    }

    fn count_padding(&self, _: &Call, _: Axes) -> Result<bool> {
        Ok(self.count_padding)
    }
}

type Max<T> = MaxPoolPlan<T, RANK>;
type Avg<T> = AvgPoolPlan<T, RANK>;

impl<T> Held for Max<T> {
    type Holder = PoolPlan;
    const TAG: u32 = tag::<T>(b'm');
}

impl<T> Held for Avg<T> {
    type Holder = PoolPlan;
    const TAG: u32 = tag::<T>(b'a');
}

/// `$option` is the one that only this kind of pool has.
macro_rules! forward {
    (
        $builder:ident, $kind:ident, $option:ident, $doc:literal;
        $($type:ty: $plan:ident $forward:ident;)*
    ) => {
        export! {$(
            /// Checks `pool` and works out the output's shape.
            fn $plan[call](pool: *const Pool, plan: *mut PoolPlan) {
                let vacancy = call.reserve::<$kind<$type>>(plan)?;
                let pool = call.get("pool", pool)?;
                let windows = pool.windows(call)?;
                let plan = $builder::new(windows.input_shape, windows.window)
                    .stride(&windows.stride)
                    .dilation(&windows.dilation)
                    .padding(axes::padding(call, pool.padding_mode, &windows.padding)?)
                    .ceil(pool.ceil)
                    .$option(pool.$option(call, windows.axes)?)
                    .try_plan()
                    .map_err(|error| call.fail(&error, windows.axes))?;
                vacancy.fill(&sizes!(plan, windows.axes), &plan);
                Ok(())
            }

            #[doc = $doc]
            fn $forward[call](
                plan: *const PoolPlan,
                input: *const $type, input_len: usize,
                output: *mut $type, output_len: usize,
            ) {
                let (plan, cpu) = (&call.load::<$kind<$type>>(plan)?.value, &mut call.cpu()?);
                let output = call.write(buffer!(output, output_len), &plan.output_shape())?;
                let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
                call.finish(plan.forward(cpu, input, output))
            }
        )*}
    };
}

forward! {
    MaxPool, Max, argmax_from_axis,
    " Writes the winner of each window: its first NaN, or else its first maximum.";
    f32: sw_max_pool_plan_f32 sw_max_pool_forward_f32;
    i8: sw_max_pool_plan_i8 sw_max_pool_forward_i8;
    i16: sw_max_pool_plan_i16 sw_max_pool_forward_i16;
}

export! {
    /// Writes the winner of each window, and its index in the input.
    fn sw_max_pool_forward_argmax_f32[call](
        plan: *const PoolPlan,
        input: *const f32, input_len: usize,
        output: *mut f32, output_len: usize,
        argmax: *mut u32, argmax_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Max<f32>>(plan)?.value, &mut call.cpu()?);
        let output = call.write(buffer!(output, output_len), &plan.output_shape())?;
        let argmax = call.write(buffer!(argmax, argmax_len), &plan.output_shape())?;
        let input = call.read(buffer!(input, input_len), &plan.input_shape())?;
        call.finish(plan.forward_argmax(cpu, input, output, argmax))
    }

    /// The gradient of the input: each of `grad_output` goes to its window's winner in
    /// `orig_input`. The values of `orig_output` are not used.
    fn sw_max_pool_grad_input_f32[call](
        plan: *const PoolPlan,
        orig_input: *const f32, orig_input_len: usize,
        orig_output: *const f32, orig_output_len: usize,
        grad_output: *const f32, grad_output_len: usize,
        grad_input: *mut f32, grad_input_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Max<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_input = call.write(buffer!(grad_input, grad_input_len), &plan.input_shape())?;
        let orig_input = call.read(buffer!(orig_input, orig_input_len), &plan.input_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        let orig_output = call.read(buffer!(orig_output, orig_output_len), &plan.output_shape())?;
        call.finish(plan.grad_input(cpu, orig_input, orig_output, grad_output, grad_input))
    }

    /// The gradient of the input, from saved winners.
    fn sw_max_pool_grad_input_argmax_f32[call](
        plan: *const PoolPlan,
        argmax: *const u32, argmax_len: usize,
        grad_output: *const f32, grad_output_len: usize,
        grad_input: *mut f32, grad_input_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Max<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_input = call.write(buffer!(grad_input, grad_input_len), &plan.input_shape())?;
        let argmax = call.read(buffer!(argmax, argmax_len), &plan.output_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_input_argmax(cpu, argmax, grad_output, grad_input))
    }

    /// The second gradient: `grad_grad_input`, shaped like the input, read at each window's winner.
    /// The values of `orig_output` are not used.
    fn sw_max_pool_grad_grad_f32[call](
        plan: *const PoolPlan,
        orig_input: *const f32, orig_input_len: usize,
        orig_output: *const f32, orig_output_len: usize,
        grad_grad_input: *const f32, grad_grad_input_len: usize,
        grad_grad_output: *mut f32, grad_grad_output_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Max<f32>>(plan)?.value, &mut call.cpu()?);
        let target = buffer!(grad_grad_output, grad_grad_output_len);
        let target = call.write(target, &plan.output_shape())?;
        let orig_input = call.read(buffer!(orig_input, orig_input_len), &plan.input_shape())?;
        let orig_output = call.read(buffer!(orig_output, orig_output_len), &plan.output_shape())?;
        let source = call.read(buffer!(grad_grad_input, grad_grad_input_len), &plan.input_shape())?;
        call.finish(plan.grad_grad(cpu, orig_input, orig_output, source, target))
    }

    /// The second gradient, from saved winners.
    fn sw_max_pool_grad_grad_argmax_f32[call](
        plan: *const PoolPlan,
        argmax: *const u32, argmax_len: usize,
        grad_grad_input: *const f32, grad_grad_input_len: usize,
        grad_grad_output: *mut f32, grad_grad_output_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Max<f32>>(plan)?.value, &mut call.cpu()?);
        let target = buffer!(grad_grad_output, grad_grad_output_len);
        let target = call.write(target, &plan.output_shape())?;
        let argmax = call.read(buffer!(argmax, argmax_len), &plan.output_shape())?;
        let source = call.read(buffer!(grad_grad_input, grad_grad_input_len), &plan.input_shape())?;
        call.finish(plan.grad_grad_argmax(cpu, argmax, source, target))
    }
}

forward! {
    AvgPool, Avg, count_padding,
    " Writes the mean of each window. Integers round halves away from zero.";
    f32: sw_avg_pool_plan_f32 sw_avg_pool_forward_f32;
    i8: sw_avg_pool_plan_i8 sw_avg_pool_forward_i8;
    i16: sw_avg_pool_plan_i16 sw_avg_pool_forward_i16;
}

export! {
    /// The gradient of the input: each of `grad_output` is shared out over its window.
    fn sw_avg_pool_grad_input_f32[call](
        plan: *const PoolPlan,
        grad_output: *const f32, grad_output_len: usize,
        grad_input: *mut f32, grad_input_len: usize,
    ) {
        let (plan, cpu) = (&call.load::<Avg<f32>>(plan)?.value, &mut call.cpu()?);
        let grad_input = call.write(buffer!(grad_input, grad_input_len), &plan.input_shape())?;
        let grad_output = call.read(buffer!(grad_output, grad_output_len), &plan.output_shape())?;
        call.finish(plan.grad_input(cpu, grad_output, grad_input))
    }
}
