//! Convolution. Every pass is one forward convolution, of the geometry that the plan derives.
//!
//! The kernels read a filter in any layout, so packed weights are a plain copy: the filter, the
//! bias, and for integers a multiplier for each channel.

mod depthwise;
mod gemm;
mod nest;
mod program;
mod tiling;

use bytemuck::{bytes_of, cast_slice};

use super::elementwise::Steps;
use super::memory::Address;
use super::runtime::Call;
use super::{Cuda, Device, DeviceBuffer, DeviceSlice, DeviceSliceMut, Plan};
use crate::backend::{Pass, Sealed};
use crate::conv::{
    ConvElement, ConvGeometry, ConvPlan, Ends, Kernels, Packed, Scaling, Storage, Weights,
};
use crate::element::Float;
use crate::error::Error;
use crate::window::Axis;
use program::{Convolution, Kinds, Room, Task, WriteScales};

/// The bytes of a channel's multiplier and shift.
const SCALE_SIZE: usize = 8;
/// What each part of packed weights is aligned to.
const ALIGN: usize = 16;

/// The buffers of the `Args` in `nest.cu`, other than the input and the output.
#[derive(Clone, Copy)]
struct Factors<'a> {
    filter: Address<'a>,
    bias: Address<'a>,
    scales: Address<'a>,
    gate: Address<'a>,
}

impl<'a> Factors<'a> {
    fn plain(filter: Address<'a>) -> Self {
        Self { filter, bias: Address::NULL, scales: Address::NULL, gate: Address::NULL }
    }

    fn of<T: ConvElement, const R: usize>(weights: &Weights<'a, T, R, Device>) -> Self {
        let bias = weights.bias.map_or(Address::NULL, |bias| bias.data.address());
        Self { bias, ..Self::plain(weights.filter.data.address()) }
    }

    fn packed<T: ConvElement, const R: usize>(
        layer: &'a Packed<T, R, impl Storage<Device>>,
    ) -> Self {
        let (filter, [bias, scales, _]) =
            (layer.buffer.bytes().address().add(layer.start), parts(&layer.plan));
        Self { bias: filter.add(bias), scales: filter.add(scales), ..Self::plain(filter) }
    }
}

/// Where the bias and the multipliers start in packed weights, and where those end.
fn parts<T: ConvElement, const R: usize>(plan: &ConvPlan<T, R>) -> [usize; 3] {
    let size =
        |len: usize, each: usize| len.saturating_mul(each).saturating_add(ALIGN - 1) & !(ALIGN - 1);
    let scale = if T::QUANTIZED_BITS.is_some() { SCALE_SIZE } else { 0 };
    let bias = size(plan.filter_len(), size_of::<T::Filter>());
    let scales = bias.saturating_add(size(plan.bias_len(), size_of::<T::Bias>()));
    [bias, scales, scales.saturating_add(size(plan.bias_len(), scale))]
}

fn job<T: ConvElement, const R: usize>(
    geometry: ConvGeometry<R>,
    task: Task,
) -> Result<Convolution<R>, Error> {
    Ok(Convolution { geometry, kinds: Kinds::of::<T>()?, task })
}

impl Cuda {
    /// The bytes that [`ConvPlan::pack`] needs on the device, at any alignment.
    pub fn packed_len<T: ConvElement, const R: usize>(&self, plan: &ConvPlan<T, R>) -> usize {
        parts(plan)[2].saturating_add(ALIGN - 1)
    }

    /// [Packs](ConvPlan::pack) `weights` into a new buffer.
    ///
    /// Float layers run as fast from their plain weights. Integer ones are spared the check of
    /// their sums and the upload of their multipliers on each call; packing them
    /// [waits](Self::wait) for that check.
    ///
    /// # Errors
    ///
    /// Those of [`ConvPlan::pack`], or too little memory.
    pub fn pack<T: ConvElement, const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        weights: Weights<'_, T, R, Device>,
    ) -> Result<Packed<T, R, DeviceBuffer<u8>>, Error> {
        let buffer = DeviceBuffer::uninitialized(&self.stream, self.packed_len(plan))?;
        plan.pack(self, weights, buffer)
    }

    fn convolve<T: ConvElement, const R: usize>(
        &mut self,
        job: &Convolution<R>,
        [input, output]: [Address<'_>; 2],
        Factors { filter, bias, scales, gate }: Factors<'_>,
        ends: Ends<T>,
    ) -> Result<(), Error> {
        let zero_points = [ends.input_zero_point, ends.output_zero_point];
        let clamp = ends.clamp.unwrap_or([T::LOWEST, T::HIGHEST]);
        let buffers = [input, filter, output, bias, scales, gate];
        self.run(job, Call::new(&buffers, &[bytes_of(&zero_points), bytes_of(&clamp)]))
    }

    /// Makes room for a call's multipliers behind its partial sums. Returns where they start and end.
    fn room_for_scales<const R: usize>(
        &mut self,
        job: &Convolution<R>,
    ) -> Result<[usize; 2], Error> {
        let start = self.compile(job)?.next_multiple_of(ALIGN);
        let end = start.saturating_add(job.geometry.bias_shape()[0].saturating_mul(SCALE_SIZE));
        Ok([start, self.compile(&Room(end))?])
    }

    /// Enqueues the check of integer weights, and returns the fault that it may raise.
    fn check_sums<T: ConvElement, const R: usize>(
        &mut self,
        geometry: ConvGeometry<R>,
        weights: &Weights<'_, T, R, Device>,
    ) -> Result<Address<'static>, Error> {
        let check = job::<T, R>(geometry, Task::CheckSums)?;
        self.convolve(&check, [Address::NULL; 2], Factors::of(weights), weights.ends())?;
        Ok(self.runtime.watch())
    }

    fn write_scales(
        &mut self,
        scaling: &Scaling<'_>,
        channels: usize,
        table: Address<'_>,
    ) -> Result<(), Error> {
        let mut scales = [[0; 2]; WriteScales::CAPACITY];
        for first in (0..channels).step_by(WriteScales::CAPACITY) {
            for (scale, channel) in scales.iter_mut().zip(first..channels) {
                *scale = scaling.fixed_point(channel).into();
            }
            let count = ((channels - first).min(WriteScales::CAPACITY) as u64).to_le_bytes();
            let buffers = [table.add(first * SCALE_SIZE)];
            self.run(
                &WriteScales,
                Call::new(&buffers, &[&count, cast_slice::<[i32; 2], u8>(&scales)]),
            )?;
        }
        Ok(())
    }

    fn forward<T: ConvElement, const R: usize>(
        &mut self,
        geometry: ConvGeometry<R>,
        tensors: [Address<'_>; 2],
        weights: &Weights<'_, T, R, Device>,
    ) -> Result<(), Error> {
        let (job, mut factors) = (job::<T, R>(geometry, Task::Convolve)?, Factors::of(weights));
        if T::QUANTIZED_BITS.is_some() && geometry.output.len() > 0 {
            let [start, _] = self.room_for_scales(&job)?;
            factors.scales = Address::raw(self.runtime.scratch()).add(start);
            factors.gate = self.check_sums(geometry, weights)?;
            self.write_scales(&weights.scaling, geometry.bias_shape()[0], factors.scales)?;
        }
        self.convolve(&job, tensors, factors, weights.ends())
    }
}

impl<T: ConvElement, const R: usize> Sealed<Cuda> for ConvPlan<T, R> {}

impl<T: ConvElement, const R: usize> Plan for ConvPlan<T, R> {
    fn prepare(&self, gpu: &mut Cuda, pass: Pass) -> Result<usize, Error> {
        let (conv, job) = (self.geometry, job::<T, R>);
        match (pass, T::QUANTIZED_BITS) {
            (Pass::Forward, None) => gpu.compile(&job(conv, Task::Convolve)?),
            (Pass::Forward, Some(_)) if self.output_len() > 0 => {
                gpu.compile(&job(conv, Task::CheckSums)?)?;
                gpu.compile(&WriteScales)?;
                Ok(gpu.room_for_scales(&job(conv, Task::Convolve)?)?[1])
            }
            (Pass::GradInput, None) => {
                gpu.compile(&Steps(Kinds::of::<T>()?.element))?;
                gpu.compile(&job(conv.grad_input(), Task::Convolve)?)
            }
            (Pass::GradFilter, None) => {
                gpu.compile(&Steps(Kinds::of::<T>()?.element))?;
                let bias = gpu.compile(&job(conv, Task::SumChannels)?)?;
                Ok(gpu.compile(&job(conv.grad_filter(), Task::Convolve)?)?.max(bias))
            }
            _ => Ok(0),
        }
    }
}

impl<T> Kernels<T, Device> for Cuda {
    fn conv_forward<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: DeviceSlice<'_, T>,
        weights: &Weights<'_, T, R, Device>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        self.forward(plan.geometry, [input.address(), output.address()], weights)
    }

    fn conv_packed_len<const R: usize>(&self, plan: &ConvPlan<T, R>) -> usize
    where
        T: ConvElement,
    {
        self.packed_len(plan)
    }

    fn conv_pack<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        weights: &Weights<'_, T, R, Device>,
        mut buffer: DeviceSliceMut<'_, u8>,
    ) -> Result<usize, Error>
    where
        T: ConvElement,
    {
        let address = buffer.address();
        address.check(&self.stream)?;
        let start = address.pointer.wrapping_neg() as usize % ALIGN;
        let [bias, scales, _] = parts(plan).map(|part| start + part);
        if T::QUANTIZED_BITS.is_some() {
            self.check_sums(plan.geometry, weights)?;
            self.wait()?;
            self.write_scales(&weights.scaling, plan.bias_len(), address.add(scales))?;
        }
        self.copy(weights.filter.data, buffer.part(start, plan.filter_len())?)?;
        let room = buffer.part(bias, plan.bias_len())?;
        match weights.bias {
            Some(bias) => self.copy(bias.data, room)?,
            None => room.clear()?,
        }
        Ok(start)
    }

    fn conv_packed<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage<Device>>,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        let job = job::<T, R>(layer.plan.geometry, Task::Convolve)?;
        self.convolve(&job, [input.address(), output.address()], Factors::packed(layer), layer.ends)
    }

    fn conv_forward_strip<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        strip: &Axis,
        input: DeviceSlice<'_, T>,
        weights: &Weights<'_, T, R, Device>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        let mut geometry = plan.geometry;
        geometry.narrow_to(strip);
        self.forward(geometry, [input.address(), output.address()], weights)
    }

    fn conv_packed_strip<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage<Device>>,
        strip: &Axis,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        let mut job = job::<T, R>(layer.plan.geometry, Task::Convolve)?;
        job.geometry.narrow_to(strip);
        self.convolve(&job, [input.address(), output.address()], Factors::packed(layer), layer.ends)
    }

    fn conv_grad_input<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        filter: DeviceSlice<'_, T>,
        grad_output: DeviceSlice<'_, T>,
        grad_input: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let job = job::<T, R>(plan.geometry.grad_input(), Task::Convolve)?;
        let tensors = [grad_output.address(), grad_input.address()];
        self.convolve(&job, tensors, Factors::plain(filter.address()), Ends::<T>::NONE)
    }

    fn conv_grad_filter<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: DeviceSlice<'_, T>,
        grad_output: DeviceSlice<'_, T>,
        grad_filter: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let job = job::<T, R>(plan.geometry.grad_filter(), Task::Convolve)?;
        let tensors = [input.address(), grad_filter.address()];
        self.convolve(&job, tensors, Factors::plain(grad_output.address()), Ends::<T>::NONE)
    }

    fn conv_grad_bias<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        grad_output: DeviceSlice<'_, T>,
        grad_bias: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let job = job::<T, R>(plan.geometry, Task::SumChannels)?;
        let tensors = [grad_output.address(), grad_bias.address()];
        self.convolve(&job, tensors, Factors::plain(Address::NULL), Ends::<T>::NONE)
    }
}
