//! Times a list of layers through the public API.
//!
//! ```text
//! STRIDEWISE_LAYERS=<file> cargo bench --bench layers --all-features [-- <part of an id or family>]
//! ```
//!
//! It prints the id, the pass and the quickest time in microseconds, separated by tabs: the format
//! that `peers/time_layers.py --against` reads. The default file is `host.jsonl`.
//! `STRIDEWISE_ISA` (such as `portable` or `avx2`) caps the instruction set. `STRIDEWISE_DTYPE` (such
//! as `f32`) compiles and times that type alone, which builds far sooner while a kernel is tuned.
//! `STRIDEWISE_THREADS` (such as `2`) times `Threads` on a pool of that size; it needs `std`.
//!
//! A line has the keys of a conformance case, with `dtype`, the shapes `input` and `filter`, and a
//! list of `passes` in place of tensors. An integer convolution gets scales if it has none.
//!
//! | Pass | What is timed |
//! |---|---|
//! | `forward` | the layer; a convolution has a bias, and its weights are packed beforehand |
//! | `forward_unpacked` | a convolution in one call, packing included |
//! | `grad_input`, `grad_filter`, `grad_bias` | everything, packing included |
//! | `argmax` | max pooling that also writes `u32` indices |
//! | `grad_grad` | max pooling's second gradient, from the original input |
//! | `grad_with_argmax`, `grad_grad_with_argmax` | max pooling's gradients, from saved indices |

#[path = "../tests/conformance/layer/mod.rs"]
mod layer;
#[path = "../tests/conformance/line.rs"]
mod line;

use std::hint::black_box;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, iter};

use stridewise::Isa;

use layer::tensor::{Bytes, Tensor, Value, with_dtype};
use layer::{Call, Engine, Kernel, Layer, Result};
use line::Line;

const TIME_PER_PASS: Duration = Duration::from_millis(100);
const FEWEST_SAMPLES: usize = 5;
/// Quicker calls are timed in batches, so that reading the clock does not count.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(10);

/// A call with all its buffers.
struct Job<'a> {
    kernel: Kernel<'a>,
    scratch: Bytes,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl<'a> Job<'a> {
    fn new(layer: &'a Layer, call: Call, engine: impl Engine) -> Result<Self> {
        let kernel = layer.kernel::<u32, _>(call, engine, 0)?;
        let [inputs, outputs] = line::operands(layer, call, &kernel, engine, line::randomize)?;
        Ok(Self { scratch: Bytes::filled(0, kernel.scratch_len)?, inputs, outputs, kernel })
    }

    fn run(&mut self, times: u32) -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..times {
            (self.kernel.run)(&mut self.scratch, &self.inputs, black_box(&mut self.outputs))?;
        }
        Ok(start.elapsed())
    }

    fn quickest_microseconds(&mut self) -> Result<f64> {
        self.run(1)?;
        let (start, mut batch, mut samples) = (Instant::now(), 1, Vec::new());
        while samples.len() < FEWEST_SAMPLES || start.elapsed() < TIME_PER_PASS {
            match self.run(batch)? {
                time if time < SHORTEST_SAMPLE => batch *= 2,
                time => samples.push(time.as_secs_f64() * 1e6 / f64::from(batch)),
            }
        }
        Ok(samples.into_iter().fold(f64::INFINITY, f64::min))
    }
}

/// The fastest instruction set of this machine that `STRIDEWISE_ISA` allows.
fn instruction_set() -> Result<Isa> {
    let Some(name) = env::var_os("STRIDEWISE_ISA") else {
        return Ok(Isa::available().last().unwrap_or(Isa::Portable));
    };
    let names = Isa::available().map(|isa| format!("{isa:?}").to_lowercase()).collect::<Vec<_>>();
    let found = iter::zip(Isa::available(), &names).find(|(_, own)| name.eq_ignore_ascii_case(own));
    let unknown = || format!("STRIDEWISE_ISA is {name:?}, but this machine runs {names:?}");
    Ok(found.ok_or_else(unknown)?.0)
}

fn time_line(text: &str, filter: &str, engine: impl Engine) -> Result<usize> {
    let line: Line = serde_json::from_str(text)?;
    let wanted = line.id.contains(filter) || line.family.contains(filter);
    if !wanted || !with_dtype!(line.dtype, any, T => T::BUILT)? {
        return Ok(0);
    }
    fastrand::seed(0);
    let layer = line.layer(line::randomize)?;
    for &call in &line.passes {
        let time = Job::new(&layer, call, engine).and_then(|mut job| job.quickest_microseconds());
        let time = time.map_err(|error| format!("{} {call}: {error}", line.id))?;
        writeln!(io::stdout(), "{}\t{call}\t{time:.3}", line.id)?;
    }
    Ok(line.passes.len())
}

fn time_file(filter: &str, engine: impl Engine) -> Result {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/host.jsonl");
    let path = env::var_os("STRIDEWISE_LAYERS").map_or_else(own, PathBuf::from);
    let mut timed = 0;
    for (place, text) in layer::read_lines(&path)? {
        timed += time_line(&text, filter, engine).map_err(|error| format!("{place}: {error}"))?;
    }
    if timed == 0 {
        return Err(format!("{} has no layer that matches {filter:?}", path.display()).into());
    }
    Ok(())
}

fn time_as_asked(filter: &str) -> Result {
    let isa = instruction_set()?;
    eprintln!("instruction set: {isa}");
    match env::var("STRIDEWISE_THREADS") {
        Err(env::VarError::NotPresent) => time_file(filter, isa),
        #[cfg(feature = "std")]
        count => time_file(filter, threads::engine(&count?, isa)?),
        #[cfg(not(feature = "std"))]
        _ => Err("STRIDEWISE_THREADS needs the `std` feature".into()),
    }
}

#[cfg(feature = "std")]
mod threads {
    use std::cell::RefCell;
    use std::num::NonZero;
    use std::ops::DerefMut;

    use stridewise::{Backend, Isa, Threads};

    use super::{Engine, Result, Value};

    /// One back end for all calls, so that it keeps its scratch.
    pub fn engine(count: &str, isa: Isa) -> Result<impl Engine + use<>> {
        let count: NonZero<usize> =
            count.parse().map_err(|error| format!("STRIDEWISE_THREADS is {count:?}: {error}"))?;
        rayon_core::ThreadPoolBuilder::new().num_threads(count.get()).build_global()?;
        eprintln!("threads: {count}");
        Ok(&*Box::leak(Box::new(RefCell::new(Threads::new().limit_isa(isa)))))
    }

    impl Engine for &'static RefCell<Threads<'static>> {
        fn backend<T: Value>(self, _: &mut [u8]) -> impl DerefMut<Target: Backend<T> + Sized> {
            self.borrow_mut()
        }
    }
}

fn main() -> ExitCode {
    // Only `cargo bench` passes this flag: `cargo test --all-targets` times nothing.
    if !env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let filter = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    match time_as_asked(&filter.unwrap_or_default()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
