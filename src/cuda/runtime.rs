//! The kernels that a back end has compiled, its scratch, and the launches themselves.

use core::any::type_name;
use core::hash::{Hash, Hasher};
use std::boxed::Box;
use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::vec::Vec;
use std::{format, vec};

use cudarc::driver::CudaStream;

use super::Cuda;
use super::compiler::Compiler;
use super::driver::{Function, Module};
use super::memory::{Address, DeviceBuffer};
use super::program::{Job, Program};
use crate::error::{Arg, Error};

/// The most bytes that a kernel's `Args` may have.
pub const MOST_ARGS: usize = 4096;

pub struct Runtime {
    pub compiler: Compiler,
    /// The index in `loaded` of each job that has been seen.
    known: HashMap<Box<[u8]>, usize>,
    loaded: Vec<Loaded>,
    /// The last is in use. The others were outgrown, but a graph may still name them.
    scratch: Vec<DeviceBuffer<u8>>,
    /// The `Fault` of `base.cu`.
    fault: DeviceBuffer<u64>,
    /// Whether any kernel that can raise the fault has been enqueued or captured.
    watching: bool,
    key: Key,
    args: Box<[u8; MOST_ARGS]>,
}

struct Loaded {
    /// Each with its blocks, threads and shared memory.
    launches: Vec<(Function, [u32; 3])>,
    scratch: usize,
    _module: Option<Module>,
}

/// Keeps all that a value would be hashed from, so that no two jobs collide.
struct Key(Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

/// The fields of a kernel's `Args` after the fault and the scratch.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub buffers: &'a [Address<'a>],
    /// The rest, laid end to end.
    pub scalars: &'a [&'a [u8]],
    /// The only launch to make, and its blocks, in place of all that the program lists.
    pub only: Option<(usize, usize)>,
}

impl<'a> Call<'a> {
    pub fn new(buffers: &'a [Address<'a>], scalars: &'a [&'a [u8]]) -> Self {
        Self { buffers, scalars, only: None }
    }
}

impl Runtime {
    pub fn new(stream: &Arc<CudaStream>, capability: u32) -> Result<Self, Error> {
        Ok(Self {
            compiler: Compiler { capability, cache: None, log: "".into() },
            known: HashMap::new(),
            loaded: vec![],
            scratch: vec![],
            fault: DeviceBuffer::zeros(stream, 3)?,
            watching: false,
            key: Key(vec![]),
            args: Box::new([0; _]),
        })
    }

    /// The address of the fault, for a call that may raise it.
    pub fn watch(&mut self) -> Address<'static> {
        self.watching = true;
        Address::raw(self.fault.address().pointer)
    }

    /// Returns the fault that a kernel has raised, if any, and lowers it.
    pub fn take_fault(&mut self) -> Result<(), Error> {
        let mut words = [0; 3];
        if self.watching {
            self.fault.as_slice().copy_to_host(&mut words)?;
        }
        let [kind, value, limit] = words;
        let error = match kind {
            0 => return Ok(()),
            1 => Error::Argmax { value: value as i64, len: limit as usize },
            2 => Error::ArgmaxWindow { value: value as i64 },
            _ => Error::SumOverflow { channel: value as usize },
        };
        self.fault.as_mut_slice().clear()?;
        Err(error)
    }

    fn load(
        &mut self,
        stream: &Arc<CudaStream>,
        program: &Program,
        aligned: bool,
    ) -> Result<usize, Error> {
        let (mut launches, mut module) = (vec![], None);
        if !program.launches.is_empty() {
            let cubin = self.compiler.cubin(&program.source(aligned))?;
            let module = module.insert(Module::load(stream, &cubin)?);
            for launch in &program.launches {
                let name = CString::new(format!("{}_kernel", launch.entry)).unwrap_or_default();
                let sizes = [grid(launch.blocks)?, launch.threads as u32, launch.shared as u32];
                launches.push((module.function(&name, launch.shared)?, sizes));
            }
        }
        if program.scratch > self.scratch.last().map_or(0, DeviceBuffer::len) {
            // Doubling keeps what is outgrown below what is in use.
            let len = program.scratch.checked_next_power_of_two().unwrap_or(usize::MAX);
            self.scratch.push(DeviceBuffer::uninitialized(stream, len)?);
        }
        self.loaded.push(Loaded { launches, scratch: program.scratch, _module: module });
        self.known.insert(self.key.0.as_slice().into(), self.loaded.len() - 1);
        Ok(self.loaded.len() - 1)
    }

    pub fn scratch(&self) -> u64 {
        self.scratch.last().map_or(0, |scratch| scratch.address().pointer)
    }

    fn launch(&mut self, stream: &CudaStream, loaded: usize, call: Call<'_>) -> Result<(), Error> {
        let own = [self.fault.address().pointer, self.scratch()];
        let pointers = own.into_iter().chain(call.buffers.iter().map(|buffer| buffer.pointer));
        let scalars = call.scalars.iter().copied().flatten().copied();
        let bytes = pointers.flat_map(u64::to_le_bytes).chain(scalars);
        self.args.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);

        let launches = &self.loaded.get(loaded).ok_or(Error::Internal)?.launches;
        for (index, &(function, mut sizes)) in launches.iter().enumerate() {
            match call.only {
                Some((only, blocks)) if only == index && blocks > 0 => sizes[0] = grid(blocks)?,
                Some(_) => continue,
                None => {}
            }
            // SAFETY: `args` is as long as any `Args`. The plan that the kernel was compiled for
            // has checked the length of each buffer, and `load` has made room in the scratch.
            unsafe { function.launch(stream, sizes, &mut *self.args) }?;
        }
        Ok(())
    }
}

fn grid(blocks: usize) -> Result<u32, Error> {
    Ok(i32::try_from(blocks).map_err(|_| Error::Overflow { arg: Arg::Output })? as u32)
}

impl Cuda {
    fn find<J: Job>(&mut self, job: &J, aligned: bool) -> Result<usize, Error> {
        let runtime = &mut self.runtime;
        runtime.key.0.clear();
        (type_name::<J>(), job, self.chip, aligned).hash(&mut runtime.key);
        match runtime.known.get(runtime.key.0.as_slice()) {
            Some(&loaded) => Ok(loaded),
            None => runtime.load(&self.stream, &job.program(&self.chip)?, aligned),
        }
    }

    /// Compiles `job` if it is new, and returns its bytes of scratch.
    pub(super) fn compile(&mut self, job: &impl Job) -> Result<usize, Error> {
        let loaded = self.find(job, true)?;
        Ok(self.runtime.loaded.get(loaded).map_or(0, |loaded| loaded.scratch))
    }

    /// Enqueues `job`, compiling it if it is new.
    pub(super) fn run(&mut self, job: &impl Job, call: Call<'_>) -> Result<(), Error> {
        call.buffers.iter().try_for_each(|buffer| buffer.check(&self.stream))?;
        let aligned = call.buffers.iter().all(|buffer| buffer.pointer.is_multiple_of(16));
        let loaded = self.find(job, aligned)?;
        self.runtime.launch(&self.stream, loaded, call)
    }
}
