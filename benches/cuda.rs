//! Times a list of layers on a GPU, at batch 1 and 32. `peers/time_cuda.py` runs it beside PyTorch.
//!
//! ```text
//! STRIDEWISE_LAYERS=<file> cargo bench --bench cuda --features cuda,half [-- <part of an id or family>]
//! ```
//!
//! It prints the id, the batch, the precision, the pass and the time in microseconds, separated by
//! tabs. The list and the passes are those of `layers.rs`. An `f32` convolution is also timed in
//! `f16` and, unless it is depthwise, with TF32.

#[expect(dead_code, reason = "the host's back ends are not timed here")]
#[path = "../tests/conformance/layer/mod.rs"]
mod layer;
#[path = "../tests/conformance/line.rs"]
mod line;
#[path = "../tests/cuda/machine.rs"]
mod machine;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::RwLock;

use stridewise::cuda::cudarc::driver::sys::{
    CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode,
};

use layer::tensor::{Dtype, Tensor};
use layer::{Call, Machine, Result};
use line::Line;
use machine::{Gpu, in_parallel};

const BATCHES: [usize; 2] = [1, 32];
/// The calls in a graph, so that launching it does not count.
const CALLS: usize = 20;
const REPLAYS: usize = 5;

struct Trial {
    line: Line,
    batch: usize,
    tf32: bool,
    call: Call,
}

/// Every precision, batch and pass of a line.
fn trials(line: &Line) -> Vec<Trial> {
    let mut precisions = vec![(line.dtype, false)];
    if let (Dtype::F32, Some(filter)) = (line.dtype, &line.filter) {
        precisions.push((Dtype::F16, false));
        let groups = line.keys.get("groups").and_then(|groups| groups.as_u64()).unwrap_or(1);
        if groups == 1 || !filter.contains(&1) {
            precisions.push((Dtype::F32, true));
        }
    }
    let layout = line.keys.get("input_layout").and_then(|layout| layout.as_str());
    let batch_axis = layout.and_then(|layout| layout.find('b')).unwrap_or(0);
    let mut trials = Vec::new();
    for (batch, &(dtype, tf32)) in
        BATCHES.into_iter().flat_map(|batch| precisions.iter().map(move |each| (batch, each)))
    {
        let mut line = Line { dtype, ..line.clone() };
        line.input.iter_mut().skip(batch_axis).take(1).for_each(|size| *size = batch);
        trials.extend(line.passes.iter().map(|&call| Trial {
            line: line.clone(),
            batch,
            tf32,
            call,
        }));
    }
    trials
}

/// The quickest replay of a graph of `CALLS` calls, in microseconds a call.
fn microseconds(gpu: Gpu, mut call: impl FnMut() -> Result) -> Result<f32> {
    let stream = gpu.0.borrow().stream().clone();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
    (0..CALLS).try_for_each(|_| call())?;
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.ok_or("nothing was captured")?;
    let mark = || stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
    let mut marks = Vec::new();
    for _ in 0..=REPLAYS {
        graph.launch()?;
        marks.push(mark()?);
    }
    gpu.0.borrow_mut().wait()?;
    let mut times = marks.windows(2).map(|pair| pair[0].elapsed_ms(&pair[1]));
    Ok(times.try_fold(f32::INFINITY, |least, time| time.map(|time| time.min(least)))? * 1e3
        / CALLS as f32)
}

/// Runs a trial once. Given `turns`, it then waits to have the GPU to itself, and is timed.
fn run(Trial { line, batch, tf32, call }: &Trial, gpu: Gpu, turns: Option<&RwLock<()>>) -> Result {
    let setting_up = turns.map(RwLock::read);
    let layer = line.layer(line::randomize)?;
    let mut kernel = layer.kernel::<u32, _>(*call, gpu, 0)?;
    let place =
        |tensors: Vec<Tensor>| tensors.iter().map(|one| gpu.place(one)).collect::<Result<Vec<_>>>();
    let [reads, writes] = line::operands(&layer, *call, &kernel, gpu, line::randomize)?.map(place);
    let (reads, mut writes) = (reads?, writes?);
    (kernel.run)(&mut [], &reads, &mut writes)?;
    gpu.0.borrow_mut().wait()?;
    drop(setting_up);

    let Some(_alone) = turns.map(RwLock::write) else { return Ok(()) };
    let time = microseconds(gpu, || (kernel.run)(&mut [], &reads, &mut writes))?;
    let precision = if *tf32 { "tf32".into() } else { line.dtype.to_string() };
    println!("{}\t{batch}\t{precision}\t{call}\t{time:.2}", line.id);
    drop((kernel, reads, writes));
    Ok(())
}

fn time_file(filter: &str) -> Result {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/host.jsonl");
    let path = env::var_os("STRIDEWISE_LAYERS").map_or_else(own, PathBuf::from);
    let mut all = Vec::new();
    for (place, text) in layer::read_lines(&path)? {
        let line: Line =
            serde_json::from_str(&text).map_err(|error| format!("{place}: {error}"))?;
        if line.id.contains(filter) || line.family.contains(filter) {
            all.extend(trials(&line));
        }
    }
    if all.is_empty() {
        return Err(format!("{} has no layer that matches {filter:?}", path.display()).into());
    }
    eprintln!("GPU: {}", Gpu::new(|cuda| cuda)?.0.borrow().stream().context().name()?);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels");
    let gpu = |tf32| Gpu::new(|cuda| cuda.cache_in(&cache).allow_tf32(tf32));
    // The first round fills the cache, so that no thread of the second waits for a compiler.
    [None, Some(&RwLock::new(()))].into_iter().try_for_each(|turns| {
        in_parallel(
            &all,
            || Ok([gpu(false)?, gpu(true)?]),
            |gpus, trial| {
                run(trial, gpus[usize::from(trial.tf32)], turns)
                    .map_err(|error| format!("{} {}: {error}", trial.line.id, trial.call).into())
            },
        )
    })
}

fn main() -> ExitCode {
    // Only `cargo bench` passes this flag: `cargo test --all-targets` times nothing.
    if !env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let filter = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    match time_file(&filter.unwrap_or_default()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
