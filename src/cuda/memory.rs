//! Buffers on the device. Each belongs to one stream, which orders every use of it.

use core::marker::PhantomData;
use core::ops::Range;
use core::{fmt, ptr, slice};
use std::sync::Arc;
use std::vec;
use std::vec::Vec;

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut, result, sys};

use super::{Cuda, driver};
use crate::argument::{Rank, Read, Shaped, Write};
use crate::backend::{Buffer, Memory, Sealed};
use crate::conv::{Storage, StorageMut};
use crate::error::{Arg, CudaFault, Error};
use crate::tensor::{In, Out, Tensor};

/// The memory of a GPU, whose buffers are [`DeviceSlice`] and [`DeviceSliceMut`].
#[derive(Clone, Copy, Debug)]
pub enum Device {}

impl Sealed for Device {}

impl Memory for Device {
    type Ref<'a, T: 'a> = DeviceSlice<'a, T>;
    type Mut<'a, T: 'a> = DeviceSliceMut<'a, T>;

    fn reborrow<'a, 'b, T: 'a + 'b>(buffer: &'a DeviceSlice<'b, T>) -> DeviceSlice<'a, T> {
        *buffer
    }

    fn reborrow_mut<'a, 'b, T: 'a + 'b>(
        buffer: &'a mut DeviceSliceMut<'b, T>,
    ) -> DeviceSliceMut<'a, T> {
        DeviceSliceMut(buffer.0, PhantomData)
    }
}

/// Lets a call take each of these with no shape. The closures give its elements.
macro_rules! arguments {
    ($($read:ty, $write:ty: |$it:ident| $slice:expr, $slice_mut:expr;)*) => {$(
        impl<T: Pod> Read<T, Device> for $read {
            fn buffer(&self, _: Arg) -> Result<DeviceSlice<'_, T>, Error> {
                let $it = self;
                Ok($slice)
            }
        }

        impl<T: Pod> Write<T, Device> for $write {
            fn buffer(&mut self, _: Arg) -> Result<DeviceSliceMut<'_, T>, Error> {
                let $it = self;
                Ok($slice_mut)
            }
        }
    )*};
}

impl<T> Shaped for DeviceSlice<'_, T> {}

impl<T> Shaped for DeviceSliceMut<'_, T> {}

impl<T, const R: usize> Rank<R> for DeviceSlice<'_, T> {}

impl<T, const R: usize> Rank<R> for DeviceSliceMut<'_, T> {}

arguments! {
    DeviceSlice<'_, T>, DeviceSliceMut<'_, T>: |slice| *slice, Device::reborrow_mut(slice);
    &DeviceBuffer<T>, &mut DeviceBuffer<T>: |buffer| buffer.as_slice(), buffer.as_mut_slice();
    &SharedBuffer<T>, &mut SharedBuffer<T>: |shared| shared.0.as_slice(), shared.0.as_mut_slice();
}

/// A place on the device, and the stream that owns it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address<'a> {
    pub pointer: u64,
    owner: Option<&'a CudaStream>,
}

impl Address<'_> {
    pub const NULL: Self = Self::raw(0);

    /// A place in the back end's own memory.
    pub const fn raw(pointer: u64) -> Self {
        Self { pointer, owner: None }
    }

    pub fn add(self, bytes: usize) -> Self {
        Self { pointer: self.pointer + bytes as u64, ..self }
    }

    pub fn check(&self, stream: &CudaStream) -> Result<(), Error> {
        self.owner.map_or(Ok(()), |owner| driver::check_stream(stream, owner))
    }
}

/// Elements on the device, to read: the counterpart of `&[T]`.
pub struct DeviceSlice<'a, T> {
    pointer: u64,
    len: usize,
    stream: &'a CudaStream,
    elements: PhantomData<&'a [T]>,
}

/// Elements on the device, to write: the counterpart of `&mut [T]`.
#[derive(Debug)]
pub struct DeviceSliceMut<'a, T>(DeviceSlice<'a, T>, PhantomData<&'a mut [T]>);

impl<T> Clone for DeviceSlice<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DeviceSlice<'_, T> {}

impl<T> fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceSlice({} at {:#x})", self.len, self.pointer)
    }
}

impl<'a, T: Pod> DeviceSlice<'a, T> {
    /// Memory that another library has allocated, such as a camera's frame.
    ///
    /// # Safety
    ///
    /// `pointer` is aligned for `T`, and `len` elements there are valid on `stream` for `'a` and
    /// until the work that is given them has finished. Nothing else writes them meanwhile.
    pub unsafe fn from_raw(stream: &'a CudaStream, pointer: u64, len: usize) -> Self {
        Self { pointer, len, stream, elements: PhantomData }
    }

    /// The elements in `range`, if there are that many.
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        let len = range.end.checked_sub(range.start).filter(|_| range.end <= self.len)?;
        Some(Self { pointer: self.pointer + (range.start * size_of::<T>()) as u64, len, ..self })
    }

    /// The same bytes as elements of type `U`, if they are whole and aligned ones.
    pub fn cast<U: Pod>(self) -> Option<DeviceSlice<'a, U>> {
        let Self { pointer, stream, .. } = self;
        let len = self.size().checked_div(size_of::<U>())?;
        (len * size_of::<U>() == self.size() && pointer.is_multiple_of(align_of::<U>() as u64))
            .then_some(DeviceSlice { pointer, len, stream, elements: PhantomData })
    }

    /// The address on the device, for a kernel of your own.
    pub fn pointer(self) -> u64 {
        self.pointer
    }

    fn size(self) -> usize {
        self.len * size_of::<T>()
    }

    pub(super) fn address(self) -> Address<'a> {
        Address { pointer: self.pointer, owner: Some(self.stream) }
    }

    /// Makes a call of the driver with the pointer and the stream, unless there are no bytes.
    fn enqueue(
        self,
        call: impl FnOnce(u64, sys::CUstream) -> Result<(), result::DriverError>,
    ) -> Result<(), Error> {
        self.stream.context().bind_to_thread()?;
        if self.size() == 0 { Ok(()) } else { Ok(call(self.pointer, self.stream.cu_stream())?) }
    }

    pub(super) fn copy_to_host(self, to: &mut [T]) -> Result<(), Error> {
        check_len(Arg::Output, self.len, to.len())?;
        // SAFETY: the lengths are equal, and the copy has ended before `to` is given back.
        self.enqueue(|from, stream| unsafe { result::memcpy_dtoh_async(to, from, stream) })?;
        Ok(self.stream.synchronize()?)
    }
}

impl<'a, T: Pod> DeviceSliceMut<'a, T> {
    /// As [`DeviceSlice::from_raw`].
    ///
    /// # Safety
    ///
    /// As there, and nothing else reads the elements either.
    pub unsafe fn from_raw(stream: &'a CudaStream, pointer: u64, len: usize) -> Self {
        Self::new(DeviceSlice { pointer, len, stream, elements: PhantomData })
    }

    fn new(slice: DeviceSlice<'a, T>) -> Self {
        Self(slice, PhantomData)
    }

    /// The same elements, to read.
    pub fn as_slice(&self) -> DeviceSlice<'_, T> {
        self.0
    }

    /// The elements in `range`, if there are that many.
    pub fn get(self, range: Range<usize>) -> Option<Self> {
        self.0.get(range).map(Self::new)
    }

    /// The same bytes as elements of type `U`, if they are whole and aligned ones.
    pub fn cast<U: Pod>(self) -> Option<DeviceSliceMut<'a, U>> {
        self.0.cast().map(DeviceSliceMut::new)
    }

    pub(super) fn address(&self) -> Address<'a> {
        self.0.address()
    }

    pub(super) fn clear(self) -> Result<(), Error> {
        // SAFETY: these are the slice's own bytes.
        self.0
            .enqueue(|to, stream| unsafe { result::memset_d8_async(to, 0, self.0.size(), stream) })
    }
}

impl DeviceSliceMut<'_, u8> {
    /// `len` elements from the byte `start` on, which the caller has made room for.
    pub(super) fn part<T: Pod>(
        &mut self,
        start: usize,
        len: usize,
    ) -> Result<DeviceSliceMut<'_, T>, Error> {
        let bytes = self.bytes_mut().get(start..start + len * size_of::<T>());
        bytes.and_then(DeviceSliceMut::cast).ok_or(Error::Internal)
    }
}

fn check_len(arg: Arg, expected: usize, got: usize) -> Result<(), Error> {
    if got == expected { Ok(()) } else { Err(Error::Length { arg, expected, got }) }
}

impl<T> Sealed for DeviceSlice<'_, T> {}

impl<T> Buffer for DeviceSlice<'_, T> {
    fn elements(&self) -> usize {
        self.len
    }
}

impl<T> Sealed for DeviceSliceMut<'_, T> {}

impl<T> Buffer for DeviceSliceMut<'_, T> {
    fn elements(&self) -> usize {
        self.0.len
    }
}

/// cudarc's buffer, on the stream that allocated it.
///
/// Work on the slice follows cudarc's earlier work, but cudarc does not track it: another stream
/// must [`join`](CudaStream::join) this one before it uses the buffer. Convert outside a capture.
impl<'a, T: Pod> From<&'a CudaSlice<T>> for DeviceSlice<'a, T> {
    fn from(buffer: &'a CudaSlice<T>) -> Self {
        let (stream, len) = (buffer.stream(), buffer.len());
        Self { pointer: buffer.device_ptr(stream).0, len, stream, elements: PhantomData }
    }
}

/// cudarc's buffer, with the same rules as for a [`DeviceSlice`].
impl<'a, T: Pod> From<&'a mut CudaSlice<T>> for DeviceSliceMut<'a, T> {
    fn from(buffer: &'a mut CudaSlice<T>) -> Self {
        // This orders the stream after any other that still reads the buffer.
        drop(buffer.device_ptr_mut(&buffer.stream().clone()));
        Self::new((&*buffer).into())
    }
}

/// Elements that the GPU owns. Dropping it waits for its stream.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    pointer: u64,
    len: usize,
    stream: Arc<CudaStream>,
    /// Where the host sees it, if it is a [`SharedBuffer`]'s, and else 0.
    host: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> DeviceBuffer<T> {
    fn allocate(stream: &Arc<CudaStream>, len: usize, shared: bool) -> Result<Self, Error> {
        const { assert!(align_of::<T>() <= 256, "the driver aligns buffers to 256 bytes") };
        let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| bytes <= isize::MAX as usize);
        let bytes = bytes.ok_or(CudaFault::OutOfMemory)?.max(1);
        stream.context().bind_to_thread()?;
        let mut buffer =
            Self { pointer: 0, len, stream: stream.clone(), host: 0, elements: PhantomData };
        // SAFETY: the buffer takes over what is allocated, and frees it when it is dropped.
        unsafe {
            if shared {
                let host = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
                buffer.host = host.expose_provenance();
                host.write_bytes(0, bytes);
                sys::cuMemHostGetDevicePointer_v2(&mut buffer.pointer, host, 0).result()?;
            } else {
                buffer.pointer = result::malloc_sync(bytes)?;
            }
        }
        Ok(buffer)
    }

    pub(super) fn uninitialized(stream: &Arc<CudaStream>, len: usize) -> Result<Self, Error> {
        Self::allocate(stream, len, false)
    }

    pub(super) fn zeros(stream: &Arc<CudaStream>, len: usize) -> Result<Self, Error> {
        let mut buffer = Self::uninitialized(stream, len)?;
        buffer.as_mut_slice().clear()?;
        Ok(buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All the elements, to read.
    pub fn as_slice(&self) -> DeviceSlice<'_, T> {
        let Self { pointer, len, ref stream, .. } = *self;
        DeviceSlice { pointer, len, stream, elements: PhantomData }
    }

    /// All the elements, to write.
    pub fn as_mut_slice(&mut self) -> DeviceSliceMut<'_, T> {
        DeviceSliceMut::new(self.as_slice())
    }

    /// The buffer as a tensor to read.
    pub fn view<const R: usize>(&self, shape: [usize; R]) -> In<'_, Device, T, R> {
        Tensor::new(self.as_slice(), shape)
    }

    /// The buffer as a tensor to write.
    pub fn view_mut<const R: usize>(&mut self, shape: [usize; R]) -> Out<'_, Device, T, R> {
        Tensor::new(self.as_mut_slice(), shape)
    }

    pub(super) fn address(&self) -> Address<'_> {
        self.as_slice().address()
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        // After a failure here the context is lost, and its memory with it.
        if self.stream.synchronize().is_ok() {
            // SAFETY: the memory came from the matching call, and the stream has finished with it.
            self.stream.context().record_err(unsafe {
                match self.host {
                    0 => result::free_sync(self.pointer),
                    host => result::free_host(ptr::with_exposed_provenance_mut(host)),
                }
            });
        }
    }
}

impl<'a, T: Pod> From<&'a DeviceBuffer<T>> for DeviceSlice<'a, T> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        buffer.as_slice()
    }
}

impl<'a, T: Pod> From<&'a mut DeviceBuffer<T>> for DeviceSliceMut<'a, T> {
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        buffer.as_mut_slice()
    }
}

/// Elements that the CPU and the GPU both reach with no copy: page-locked memory, mapped into the
/// device. On a Jetson that is the same RAM as any buffer's; a card reads it across its bus.
#[derive(Debug)]
pub struct SharedBuffer<T>(DeviceBuffer<T>);

impl<T: Pod> SharedBuffer<T> {
    /// The buffer as a tensor for the GPU to read.
    pub fn view<const R: usize>(&self, shape: [usize; R]) -> In<'_, Device, T, R> {
        self.0.view(shape)
    }

    /// The buffer as a tensor for the GPU to write.
    pub fn view_mut<const R: usize>(&mut self, shape: [usize; R]) -> Out<'_, Device, T, R> {
        self.0.view_mut(shape)
    }

    /// [Waits](Cuda::wait) for the GPU, and lends the elements to the CPU.
    ///
    /// # Errors
    ///
    /// Those of the wait, or a back end on another stream.
    pub fn on_host<'a>(&'a mut self, gpu: &'a mut Cuda) -> Result<&'a mut [T], Error> {
        self.0.address().check(&gpu.stream)?;
        gpu.wait()?;
        let start = ptr::with_exposed_provenance_mut(self.0.host);
        // SAFETY: the elements were zeroed, and the stream is idle. The borrow of `self` keeps calls
        // off them, and the contract of `replay` graphs.
        Ok(unsafe { slice::from_raw_parts_mut(start, self.0.len) })
    }
}

/// Buffers and copies. Each of these fails where the driver does, or where memory runs out.
impl Cuda {
    /// A buffer of `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>, Error> {
        DeviceBuffer::zeros(&self.stream, len)
    }

    /// A buffer of `len` zeros that the CPU can reach too.
    pub fn shared<T: Pod>(&self, len: usize) -> Result<SharedBuffer<T>, Error> {
        DeviceBuffer::allocate(&self.stream, len, true).map(SharedBuffer)
    }

    /// A buffer that holds a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T>, Error> {
        let mut buffer = DeviceBuffer::uninitialized(&self.stream, values.len())?;
        self.write(values, &mut buffer)?;
        Ok(buffer)
    }

    /// Copies `from` to a buffer of the same length, and waits for that.
    pub fn write<'a, T: Pod>(
        &self,
        from: &[T],
        to: impl Into<DeviceSliceMut<'a, T>>,
    ) -> Result<(), Error> {
        let to = self.own(to.into().0)?;
        check_len(Arg::Input, to.len, from.len())?;
        // SAFETY: the lengths are equal, and the copy has ended before `from` is given back.
        to.enqueue(|to, stream| unsafe { result::memcpy_htod_async(to, from, stream) })?;
        Ok(self.stream.synchronize()?)
    }

    /// [Waits](Self::wait), and copies `from` to a slice of the same length.
    pub fn read<'a, T: Pod>(
        &mut self,
        from: impl Into<DeviceSlice<'a, T>>,
        to: &mut [T],
    ) -> Result<(), Error> {
        let from = self.own(from.into())?;
        self.wait()?;
        from.copy_to_host(to)
    }

    /// [Waits](Self::wait), and returns a copy of `from`.
    pub fn download<'a, T: Pod>(
        &mut self,
        from: impl Into<DeviceSlice<'a, T>>,
    ) -> Result<Vec<T>, Error> {
        let from = from.into();
        let mut values = vec![T::zeroed(); from.len];
        self.read(from, &mut values)?;
        Ok(values)
    }

    /// Enqueues a copy between two buffers of the same length.
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        from: impl Into<DeviceSlice<'a, T>>,
        to: impl Into<DeviceSliceMut<'b, T>>,
    ) -> Result<(), Error> {
        let (from, to) = (self.own(from.into())?, self.own(to.into().0)?);
        check_len(Arg::Output, from.len, to.len)?;
        // SAFETY: the lengths are equal, and the stream orders the copy before either is freed.
        to.enqueue(|to, stream| unsafe {
            result::memcpy_dtod_async(to, from.pointer, from.size(), stream)
        })
    }

    fn own<'a, T: Pod>(&self, slice: DeviceSlice<'a, T>) -> Result<DeviceSlice<'a, T>, Error> {
        slice.address().check(&self.stream).map(|()| slice)
    }
}

impl Sealed<Device> for DeviceBuffer<u8> {}

impl Storage<Device> for DeviceBuffer<u8> {
    fn bytes(&self) -> DeviceSlice<'_, u8> {
        self.as_slice()
    }
}

impl StorageMut<Device> for DeviceBuffer<u8> {
    fn bytes_mut(&mut self) -> DeviceSliceMut<'_, u8> {
        self.as_mut_slice()
    }
}

impl Sealed<Device> for DeviceSlice<'_, u8> {}

impl Storage<Device> for DeviceSlice<'_, u8> {
    fn bytes(&self) -> DeviceSlice<'_, u8> {
        *self
    }
}

impl Sealed<Device> for DeviceSliceMut<'_, u8> {}

impl Storage<Device> for DeviceSliceMut<'_, u8> {
    fn bytes(&self) -> DeviceSlice<'_, u8> {
        self.0
    }
}

impl StorageMut<Device> for DeviceSliceMut<'_, u8> {
    fn bytes_mut(&mut self) -> DeviceSliceMut<'_, u8> {
        Self::new(self.0)
    }
}
