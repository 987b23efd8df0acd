//! The calls of the CUDA driver that are not about memory. CUDA 11.4 has them all.

use core::ffi::{CStr, c_void};
use core::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute::*, CUresult};
use cudarc::driver::{CudaContext, CudaGraph, CudaStream, DriverError, result};

use super::program::Chip;
use crate::error::{CudaFault, Error};

impl From<CudaFault> for Error {
    fn from(fault: CudaFault) -> Self {
        Self::Cuda { fault }
    }
}

impl From<DriverError> for Error {
    fn from(DriverError(code): DriverError) -> Self {
        match code {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => CudaFault::OutOfMemory.into(),
            CUresult::CUDA_ERROR_STUB_LIBRARY => CudaFault::NoDriver.into(),
            CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_INVALID_DEVICE => {
                CudaFault::NoDevice.into()
            }
            _ => Self::Driver { code: code as u32, name: name_of(code).unwrap_or("an error") },
        }
    }
}

fn name_of(code: CUresult) -> Option<&'static str> {
    let mut name = ptr::null();
    // SAFETY: the library is present, and where the call succeeds it points `name` at a constant.
    unsafe {
        sys::is_culib_present().then(|| sys::cuGetErrorName(code, &mut name))?.result().ok()?;
        CStr::from_ptr(name).to_str().ok()
    }
}

/// A new stream on a device. cudarc would panic without the library.
pub fn open(device: usize) -> Result<Arc<CudaStream>, Error> {
    // SAFETY: this only loads the driver's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(CudaFault::NoDriver.into());
    }
    i32::try_from(device).map_err(|_| CudaFault::NoDevice)?;
    Ok(CudaContext::new(device)?.new_stream()?)
}

pub fn describe(context: &CudaContext) -> Result<Chip, Error> {
    let (major, minor) = context.compute_capability()?;
    if major < 7 {
        return Err(CudaFault::OldDevice.into());
    }
    let size = |attribute| context.attribute(attribute).map(|value| value.max(1) as usize);
    Ok(Chip {
        capability: (10 * major + minor) as u32,
        multiprocessors: size(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        shared_memory: size(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        tf32: false,
    })
}

/// Refuses what belongs to `owner` on another stream, where nothing would order its uses.
pub fn check_stream(stream: &CudaStream, owner: &CudaStream) -> Result<(), Error> {
    if stream == owner { Ok(()) } else { Err(CudaFault::OtherStream.into()) }
}

pub fn capture(
    stream: &Arc<CudaStream>,
    work: impl FnOnce() -> Result<(), Error>,
) -> Result<CudaGraph, Error> {
    // This mode lets a call that was not prepared compile its kernels.
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    let worked = work();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags);
    worked?;
    graph?.ok_or(Error::Internal)
}

/// Machine code on the device.
pub struct Module {
    handle: sys::CUmodule,
    stream: Arc<CudaStream>,
}

/// An entry point of a [`Module`], which it must not outlive.
#[derive(Clone, Copy)]
pub struct Function(sys::CUfunction);

// SAFETY: the driver's handles serve any thread, and each use binds their context first.
unsafe impl Send for Module {}
// SAFETY: as for `Module`.
unsafe impl Send for Function {}

impl Module {
    /// Loads what the compiler made.
    pub fn load(stream: &Arc<CudaStream>, cubin: &[u8]) -> Result<Self, Error> {
        stream.context().bind_to_thread()?;
        // SAFETY: the image is NVRTC's, and one from the cache has passed its checksum.
        let handle = unsafe { result::module::load_data(cubin.as_ptr().cast()) }?;
        Ok(Self { handle, stream: stream.clone() })
    }

    /// The entry point `name`, allowed `shared` bytes of shared memory.
    pub fn function(&self, name: &CStr, shared: usize) -> Result<Function, Error> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded until it is dropped.
        unsafe {
            let function = result::module::get_function(self.handle, name.into())?;
            result::function::set_function_attribute(function, limit, shared as i32)?;
            Ok(Function(function))
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // After a failure here the context is lost, and its modules with it.
        if self.stream.synchronize().is_ok() {
            // SAFETY: the stream has finished every launch of this module.
            self.stream.context().record_err(unsafe { result::module::unload(self.handle) });
        }
    }
}

impl Function {
    /// Enqueues the kernel.
    ///
    /// # Safety
    ///
    /// `args` starts with the kernel's `Args`, whose buffers are as long as its constants say.
    pub unsafe fn launch(
        self,
        stream: &CudaStream,
        [blocks, threads, shared]: [u32; 3],
        args: &mut [u8],
    ) -> Result<(), Error> {
        let mut parameters = [args.as_mut_ptr().cast::<c_void>()];
        let (grid, block) = ((blocks, 1, 1), (threads, 1, 1));
        stream.context().bind_to_thread()?;
        // SAFETY: the caller vouches for the one parameter, which the driver copies at once.
        Ok(unsafe {
            result::launch_kernel(self.0, grid, block, shared, stream.cu_stream(), &mut parameters)
        }?)
    }
}
