#![doc = include_str!("../../docs/cuda.md")]
#![allow(unsafe_code, reason = "the CUDA driver is a foreign library")]

mod compiler;
mod conv;
mod driver;
mod elementwise;
mod memory;
mod pad;
mod pool;
mod program;
mod runtime;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::vec::Vec;

pub use cudarc;
use cudarc::driver::{CudaGraph, CudaStream};

pub use memory::{Device, DeviceBuffer, DeviceSlice, DeviceSliceMut, SharedBuffer};

use crate::backend::{Pass, Sealed};
use crate::error::Error;
use program::Chip;
use runtime::Runtime;

/// The back end that enqueues kernels on one CUDA stream.
///
/// A call returns before its work is done. Its kernels are compiled for its shapes the first time
/// that it is made, or earlier by [`prepare`](Self::prepare). From then on it allocates nothing and
/// never waits. Repeating a call on the same GPU gives the same bits.
pub struct Cuda {
    stream: Arc<CudaStream>,
    chip: Chip,
    runtime: Runtime,
}

impl Cuda {
    /// A back end on a new stream of the GPU numbered `device`. A Jetson's is 0.
    ///
    /// # Errors
    ///
    /// No driver, no such device, or one that is too old.
    pub fn new(device: usize) -> Result<Self, Error> {
        Self::on_stream(driver::open(device)?)
    }

    /// A back end on the caller's stream.
    ///
    /// # Errors
    ///
    /// A device that is too old, or a failure of the driver.
    pub fn on_stream(stream: Arc<CudaStream>) -> Result<Self, Error> {
        let chip = driver::describe(stream.context())?;
        Ok(Self { runtime: Runtime::new(&stream, chip.capability)?, stream, chip })
    }

    /// Keeps compiled kernels in `folder`, which is made if need be. A later run that finds all its
    /// kernels there does not load NVRTC. The files are machine code, and are trusted as such.
    #[must_use]
    pub fn cache_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.runtime.compiler.cache = Some(folder.into());
        self
    }

    /// Lets dense `f32` convolutions use the tensor cores, from compute capability 8.0 on. Each
    /// factor then keeps 10 bits of its fraction (TF32); sums stay `f32`. It is off by default.
    #[must_use]
    pub fn allow_tf32(mut self, allow: bool) -> Self {
        self.chip.tf32 = allow;
        self
    }

    /// Chooses kernels as for a GPU of at most this compute capability, such as 72 for a Xavier,
    /// and with at most this many multiprocessors. The order of a float sum depends on both.
    #[must_use]
    pub fn limit(mut self, capability: u32, multiprocessors: usize) -> Self {
        self.chip.capability = self.chip.capability.min(capability);
        self.chip.multiprocessors = self.chip.multiprocessors.min(multiprocessors.max(1));
        self
    }

    /// The stream that the work goes to.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// What NVRTC said about the last kernel that it refused.
    pub fn compiler_log(&self) -> &str {
        &self.runtime.compiler.log
    }

    /// Compiles the kernels of `pass`, and returns the bytes of device scratch that it needs. The
    /// back end owns that scratch, and all plans share it. A convolution's gradients bring the
    /// element-wise steps with them.
    ///
    /// # Errors
    ///
    /// No NVRTC, a cache folder that cannot be written, or too little memory.
    pub fn prepare(&mut self, plan: &impl Plan, pass: Pass) -> Result<usize, Error> {
        let mut passes = [Pass::Forward, Pass::GradInput, Pass::GradFilter, Pass::GradGrad]
            .into_iter()
            .filter(|&each| pass == each || pass == Pass::All);
        passes.try_fold(0, |most, pass| Ok(plan.prepare(self, pass)?.max(most)))
    }

    /// Waits for all the work on the stream.
    ///
    /// # Errors
    ///
    /// A launch that failed, or a refusal that only the device could make: a bad saved argmax, or
    /// integer weights whose sum can overflow. From such a refusal until this returns it, no call
    /// that makes either check writes anything.
    pub fn wait(&mut self) -> Result<(), Error> {
        self.stream.synchronize()?;
        self.runtime.take_fault()
    }

    /// Records the calls that `work` makes as a CUDA graph, without running them. `work` must not
    /// wait, copy to or from the host, or make or drop a buffer.
    ///
    /// # Errors
    ///
    /// Those of `work`, or a failure of the driver.
    pub fn capture(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Graph, Error> {
        let stream = self.stream.clone();
        Ok(Graph { graph: driver::capture(&stream, || work(self))?, stream })
    }

    /// Enqueues the calls of `graph` again, on the same buffers.
    ///
    /// # Errors
    ///
    /// A graph of another stream, or a failure of the driver.
    ///
    /// # Safety
    ///
    /// A graph holds bare addresses. Each buffer that it was recorded with, and the back end that
    /// recorded it, still exists, and none is lent to the host.
    pub unsafe fn replay(&mut self, graph: &Graph) -> Result<(), Error> {
        driver::check_stream(&self.stream, &graph.stream)?;
        Ok(graph.graph.launch()?)
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cuda").field("chip", &self.chip).finish_non_exhaustive()
    }
}

/// Calls that [`Cuda::capture`] has recorded. Replaying them costs the host one launch.
pub struct Graph {
    graph: CudaGraph,
    stream: Arc<CudaStream>,
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").finish_non_exhaustive()
    }
}

/// A plan that [`Cuda::prepare`] takes: that of a convolution, a pool or a pad.
pub trait Plan: Sealed<Cuda> {
    /// Compiles one pass, and returns its scratch.
    #[doc(hidden)]
    fn prepare(&self, gpu: &mut Cuda, pass: Pass) -> Result<usize, Error>;
}

/// The largest power of two up to `most`, itself one, that divides `size`.
fn widest(size: usize, most: usize) -> usize {
    1 << (size | most.max(1)).trailing_zeros()
}

/// `items`, or `filler` alone if there are none: C++ has no empty arrays.
fn or_filler<T>(items: impl IntoIterator<Item = T>, filler: T) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    if items.is_empty() {
        items.push(filler);
    }
    items
}
