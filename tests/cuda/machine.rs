//! The GPU as a machine that layers run on, for the tests and the benchmark.

use std::cell::RefCell;
use std::num::NonZero;
use std::ops::DerefMut;
use std::sync::Mutex;
use std::{env, thread};

use bytemuck::Pod;
use stridewise::cuda::{Cuda, Device, DeviceBuffer, DeviceSlice, DeviceSliceMut};
use stridewise::{Backend, ConvElement, ConvPlan};

use crate::layer::tensor::{Bytes, Store, Value};
use crate::layer::{Machine, Result};

/// A back end that lives as long as the process.
#[derive(Clone, Copy)]
pub struct Gpu(pub &'static RefCell<Cuda>);

impl Gpu {
    /// The first GPU, as `set_up` leaves it. `STRIDEWISE_CACHE` names a folder for its kernels.
    pub fn new(set_up: impl FnOnce(Cuda) -> Cuda) -> Result<Self> {
        let cuda =
            env::var_os("STRIDEWISE_CACHE").into_iter().fold(set_up(Cuda::new(0)?), Cuda::cache_in);
        Ok(Self(Box::leak(Box::new(RefCell::new(cuda)))))
    }
}

impl Store for DeviceBuffer<u8> {
    type Memory = Device;

    fn cast<T: Pod>(&self) -> DeviceSlice<'_, T> {
        self.as_slice().cast().expect("a tensor holds whole elements")
    }

    fn cast_mut<T: Pod>(&mut self) -> DeviceSliceMut<'_, T> {
        self.as_mut_slice().cast().expect("a tensor holds whole elements")
    }
}

impl Machine for Gpu {
    type Store = DeviceBuffer<u8>;

    fn lend<T: Value>(self, _: &mut [u8]) -> impl DerefMut<Target: Backend<T, Device> + Sized> {
        self.0.borrow_mut()
    }

    fn packed_len<T: ConvElement, const R: usize>(self, plan: &ConvPlan<T, R>) -> usize {
        self.0.borrow().packed_len(plan)
    }

    fn upload(self, bytes: &Bytes) -> Result<DeviceBuffer<u8>> {
        Ok(self.0.borrow().upload(bytes)?)
    }

    fn download(self, store: &DeviceBuffer<u8>) -> Result<Bytes> {
        let mut bytes = Bytes::filled(0, store.len())?;
        self.0.borrow_mut().read(store, &mut bytes)?;
        Ok(bytes)
    }
}

/// Does `work` on each item, on every core, as most of it is compiling. Each thread has a `state`.
/// Prints every error, and fails if there was any.
pub fn in_parallel<T: Sync, S>(
    items: &[T],
    state: impl Fn() -> Result<S> + Sync,
    work: impl Fn(&S, &T) -> Result + Sync,
) -> Result {
    let (queue, failures) = (Mutex::new(items.iter()), Mutex::new(0));
    let next = || queue.lock().ok()?.next();
    let report = |result: Result| {
        if let (Err(error), Ok(mut failures)) = (result, failures.lock()) {
            eprintln!("{error}");
            *failures += 1;
        }
    };
    let drain = || {
        state().map(|state| std::iter::from_fn(next).for_each(|item| report(work(&state, item))))
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| report(drain()));
        }
    });
    match failures.into_inner()? {
        0 => Ok(()),
        failures => Err(format!("{failures} of {} failed", items.len()).into()),
    }
}
