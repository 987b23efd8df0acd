//! What the network needs of a back end besides its kernels: a place for tensors.

use bytemuck::Pod;
use stridewise::cuda::{self, Cuda, DeviceBuffer, DeviceSlice, DeviceSliceMut};
use stridewise::{Backend, ConvPlan, Error, Host, In, Memory, Out, StorageMut, Tensor, Threads};

pub trait Device: Backend<f32, Self::Memory> {
    type Memory: Memory;
    type Array<T: Pod>;
    type Packed: StorageMut<Self::Memory>;

    fn upload<T: Pod>(&mut self, values: Vec<T>) -> Result<Self::Array<T>, Error>;

    fn download(&mut self, array: &Self::Array<f32>) -> Result<Vec<f32>, Error>;

    fn room_to_pack(&mut self, plan: &ConvPlan<f32, 4>) -> Result<Self::Packed, Error>;

    fn read<T: Pod>(array: &Self::Array<T>) -> <Self::Memory as Memory>::Ref<'_, T>;

    fn write<T: Pod>(array: &mut Self::Array<T>) -> <Self::Memory as Memory>::Mut<'_, T>;
}

impl Device for Threads<'_> {
    type Memory = Host;
    type Array<T: Pod> = Vec<T>;
    type Packed = Vec<u8>;

    fn upload<T: Pod>(&mut self, values: Vec<T>) -> Result<Vec<T>, Error> {
        Ok(values)
    }

    fn download(&mut self, array: &Vec<f32>) -> Result<Vec<f32>, Error> {
        Ok(array.clone())
    }

    fn room_to_pack(&mut self, plan: &ConvPlan<f32, 4>) -> Result<Vec<u8>, Error> {
        Ok(vec![0; plan.packed_len()])
    }

    fn read<T: Pod>(array: &Vec<T>) -> &[T] {
        array
    }

    fn write<T: Pod>(array: &mut Vec<T>) -> &mut [T] {
        array
    }
}

impl Device for Cuda {
    type Memory = cuda::Device;
    type Array<T: Pod> = DeviceBuffer<T>;
    type Packed = DeviceBuffer<u8>;

    fn upload<T: Pod>(&mut self, values: Vec<T>) -> Result<DeviceBuffer<T>, Error> {
        Cuda::upload(self, &values)
    }

    fn download(&mut self, array: &DeviceBuffer<f32>) -> Result<Vec<f32>, Error> {
        Cuda::download(self, array)
    }

    fn room_to_pack(&mut self, plan: &ConvPlan<f32, 4>) -> Result<DeviceBuffer<u8>, Error> {
        self.zeros(self.packed_len(plan))
    }

    fn read<T: Pod>(array: &DeviceBuffer<T>) -> DeviceSlice<'_, T> {
        array.as_slice()
    }

    fn write<T: Pod>(array: &mut DeviceBuffer<T>) -> DeviceSliceMut<'_, T> {
        array.as_mut_slice()
    }
}

/// A tensor that owns its memory on a device.
pub struct Owned<D: Device, T: Pod = f32, const R: usize = 4> {
    pub array: D::Array<T>,
    pub shape: [usize; R],
}

impl<D: Device, T: Pod, const R: usize> Owned<D, T, R> {
    pub fn new(device: &mut D, values: Vec<T>, shape: [usize; R]) -> Result<Self, Error> {
        Ok(Self { array: device.upload(values)?, shape })
    }

    pub fn zeros(device: &mut D, shape: [usize; R]) -> Result<Self, Error> {
        Self::new(device, bytemuck::zeroed_vec(shape.iter().product()), shape)
    }

    pub fn view(&self) -> In<'_, D::Memory, T, R> {
        Tensor::new(D::read(&self.array), self.shape)
    }

    pub fn view_mut(&mut self) -> Out<'_, D::Memory, T, R> {
        Tensor::new(D::write(&mut self.array), self.shape)
    }
}
