use stridewise::{Pad, PadMode, Pass, Summand};

use super::description::{Mode, PadOptions};
use super::tensor::Value;
use super::{Call, Kernel, Layer, Machine, Result, lift};

pub fn kernel<T: Value + Summand, E: Machine, const R: usize>(
    layer: &Layer,
    options: &PadOptions,
    call: Call,
    engine: E,
) -> Result<Kernel<'static, E::Store>> {
    let input = lift::<_, R>(&layer.input_shape, 1)?;
    let padding = layer.per_axis("padding", &options.padding, [0, 0])?;
    let plan = Pad::new(input, padding, mode::<T>(options)?).try_plan()?;
    Ok(Kernel::<E::Store>::new(
        &plan.output_shape(),
        plan.scratch_len(Pass::All),
        move |scratch, reads, writes| {
            let backend = &mut *engine.lend(scratch);
            let (from, to) = (reads[0].view()?, writes[0].view_mut()?);
            Ok(match call {
                Call::Forward => plan.forward(backend, from, to),
                _ => plan.grad_input(backend, from, to),
            }?)
        },
    ))
}

#[inline(never)]
fn mode<T: Value>(options: &PadOptions) -> Result<PadMode<T>> {
    Ok(match (options.mode, &options.value) {
        (Mode::Constant, None) => PadMode::Constant(T::default()),
        (Mode::Constant, Some(value)) => PadMode::Constant(T::parse(value)?),
        (_, Some(_)) => return Err("only constant padding takes a `value`".into()),
        (Mode::Edge, None) => PadMode::Edge,
        (Mode::Reflect, None) => PadMode::Reflect,
        (Mode::Symmetric, None) => PadMode::Symmetric,
        (Mode::Wrap, None) => PadMode::Wrap,
    })
}
