//! `clamp_grad` and `axpby`.

use bytemuck::bytes_of;

use super::program::{Chip, Job, Kind, Launch, Program};
use super::runtime::Call;
use super::{Cuda, Device, DeviceSlice, DeviceSliceMut};
use crate::backend::Buffer;
use crate::element::Float;
use crate::elementwise::Kernels;
use crate::error::Error;

const THREADS: usize = 256;

/// Both steps, for tensors of any length.
#[derive(Hash)]
pub(super) struct Steps(pub Kind);

impl Job for Steps {
    fn program(&self, _: &Chip) -> Result<Program, Error> {
        let mut program = Program::new(u128::MAX);
        program.types(&[("T", self.0), ("Sum", self.0.widened())]);
        program.code(include_str!("kernels/elementwise.cu"));
        program.launches.extend(["clamp_grad", "axpby"].map(|step| Launch::new(step, 1, THREADS)));
        Ok(program)
    }
}

impl Cuda {
    fn update<T: Float>(
        &mut self,
        step: usize,
        x: DeviceSlice<'_, T>,
        y: DeviceSliceMut<'_, T>,
        scalars: [T; 2],
    ) -> Result<(), Error> {
        let (kind, len) = (Kind::of::<T>()?, x.elements());
        let call = Call {
            buffers: &[x.address(), y.address()],
            scalars: &[&(len as u64).to_le_bytes(), bytes_of(&scalars)],
            only: Some((step, len.div_ceil(THREADS * kind.per_vector()))),
        };
        self.run(&Steps(kind), call)
    }
}

impl<T> Kernels<T, Device> for Cuda {
    fn clamp_grad(
        &mut self,
        output: DeviceSlice<'_, T>,
        low: T,
        high: T,
        grad: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        self.update(0, output, grad, [low, high])
    }

    fn axpby(
        &mut self,
        a: T,
        x: DeviceSlice<'_, T>,
        b: T,
        y: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        self.update(1, x, y, [a, b])
    }
}
