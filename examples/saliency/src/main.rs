//! Classifies a photo with ResNet-18, and draws the gradient of a class's logit in its pixels.

mod checkpoint;
mod crop;
mod device;
mod hub;
mod layer;
mod photo;
mod report;
mod resnet;
mod stem;

use std::fs;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use rayon_core::ThreadPoolBuilder;
use stridewise::Threads;
use stridewise::cuda::Cuda;

use checkpoint::Checkpoint;
use device::Device;
use resnet::{CLASSES, ResNet};

/// Prints a photo's five likeliest ImageNet classes, and writes a PNG of the pixels that mattered.
#[derive(Parser)]
struct Options {
    /// A JPEG, PNG, WebP, TIFF, GIF or BMP file
    photo: PathBuf,
    /// Where to write the PNG
    #[arg(short, long, value_name = "FILE", default_value = "saliency.png")]
    output: PathBuf,
    /// Explain this class, and not the likeliest
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u16).range(..CLASSES as i64))]
    class: Option<u16>,
    /// A folder with the model.safetensors of timm/resnet18.a1_in1k [default: download it]
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// Use this many threads [default: one for each core]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Run on the first NVIDIA GPU
    #[arg(long, conflicts_with = "threads")]
    cuda: bool,
    /// Run both passes this many times, and print the quickest
    #[arg(long, value_name = "COUNT")]
    time: Option<NonZero<usize>>,
    /// Also write the input, the logits and the gradient, as safetensors in NHWC
    #[arg(long, value_name = "FILE")]
    tensors: Option<PathBuf>,
}

struct Explanation {
    logits: Vec<f32>,
    class: usize,
    gradient: Vec<f32>,
    /// Of the forward and the backward pass.
    times: [Duration; 2],
}

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("saliency: {error:#}");
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<()> {
    let photo = photo::open(&options.photo).with_context(|| cannot("read", &options.photo))?;
    for output in [&options.output].into_iter().chain(&options.tensors) {
        let same = output.canonicalize().ok() == Some(options.photo.canonicalize()?);
        ensure!(!same, "{}: it is the photo", cannot("write", output));
    }
    let crop = crop::middle(&photo);
    let input = photo::normalize(&crop);

    let Explanation { logits, class, gradient, times } = if options.cuda {
        let gpu = Cuda::new(0)?;
        explain(&mut gpu.cache_in(cache_folder()?.join("kernels")), options, &input)?
    } else {
        let pool =
            ThreadPoolBuilder::new().num_threads(options.threads.unwrap_or(0).into()).build()?;
        explain(&mut Threads::in_pool(&pool), options, &input)?
    };

    let write = |path: &Path, bytes| fs::write(path, bytes).with_context(|| cannot("write", path));
    write(&options.output, report::picture(&crop, &gradient)?)?;
    if let Some(path) = &options.tensors {
        write(path, report::tensors(&input, &logits, &gradient)?)?;
    }
    let out = &mut io::stdout();
    report::top_five(out, &logits)?;
    writeln!(out, "{} shows what mattered for: {}", options.output.display(), report::name(class))?;
    if options.time.is_some() {
        let [forward, backward] = times.map(|time| time.as_secs_f64() * 1e3);
        writeln!(out, "forward {forward:.2} ms, backward {backward:.2} ms")?;
    }
    Ok(())
}

fn explain<D: Device>(device: &mut D, options: &Options, input: &[f32]) -> Result<Explanation> {
    let path = match &options.model {
        Some(folder) => folder.join(hub::FILE),
        None => hub::fetch(&cache_folder()?)?,
    };
    let mut load = || ResNet::load(device, Checkpoint::parse(&fs::read(&path)?)?);
    let mut network = load().with_context(|| cannot("load", &path))?;

    let mut run = || {
        let start = Instant::now();
        let logits = network.forward(device, input)?;
        let forward = start.elapsed();
        let finite = logits.iter().all(|logit| logit.is_finite());
        ensure!(finite, "the weights in {} give logits that are not finite", path.display());
        let class = options.class.map_or_else(|| report::ranking(&logits)[0], usize::from);
        let start = Instant::now();
        let gradient = network.backward(device, class)?;
        Ok(Explanation { logits, class, gradient, times: [forward, start.elapsed()] })
    };
    let mut explanation = run()?;
    for _ in 1..options.time.map_or(1, NonZero::get) {
        let times = run()?.times;
        explanation.times = [0, 1].map(|pass| times[pass].min(explanation.times[pass]));
    }
    Ok(explanation)
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

fn cache_folder() -> Result<PathBuf> {
    Ok(dirs::cache_dir()
        .context("this user has no home folder to keep a cache in")?
        .join("stridewise"))
}
