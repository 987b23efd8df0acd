//! Builds `.tflite` files into the programs of `model/`, runs those, and compares their outputs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{slice, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bench::{Bench, Layer};
use crate::cargo::{self, Elves, Profile};
use crate::cores::{Core, M4};
use crate::{qemu, size};

const REPORT: &str = "model-report";
const PEER: &str = "TensorFlow Lite Micro";
/// How far a core's floats may be from the host's, as a share of the largest in their tensor.
const FLOAT_TOLERANCE: f32 = 1e-4;
/// The most that convolutions and pools may cost in a model, over the same layers alone.
const OVERHEAD: f64 = 1.05;

/// The outputs of a model for each case.
type Cases = Vec<Vec<Output>>;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    Integers(Vec<f32>),
    /// Of floats.
    Bits(Vec<u32>),
}

impl Output {
    fn values(&self) -> Vec<f32> {
        match self {
            Self::Integers(values) => values.clone(),
            Self::Bits(bits) => bits.iter().copied().map(f32::from_bits).collect(),
        }
    }

    /// How far it is from `wanted`, if that is within `tolerance`.
    fn compare(&self, wanted: &[f32], tolerance: f32) -> Result<f32> {
        let (got, mut farthest) = (self.values(), 0.0_f32);
        ensure!(
            got.len() == wanted.len(),
            "expected {} elements, but got {}",
            wanted.len(),
            got.len()
        );
        for (index, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
            let same = got == wanted || got.is_nan() && wanted.is_nan();
            let distance = if same { 0.0 } else { (got - wanted).abs() };
            ensure!(
                distance <= tolerance,
                "expected element {index} to be {wanted}, but got {got}"
            );
            farthest = farthest.max(distance);
        }
        Ok(farthest)
    }
}

/// What a model gives, and the bytes of its arena.
#[derive(Deserialize)]
struct Run {
    arena: u64,
    cases: Cases,
}

/// What each layer of a model takes on a core.
type Costs = Vec<LayerCost>;

/// All but the ticks are bytes.
#[derive(Deserialize)]
struct LayerCost {
    name: String,
    ram: u64,
    scratch: u64,
    flash: u64,
    ticks: u32,
}

/// What `answers.py` says of a model.
#[derive(Deserialize)]
struct Answers {
    /// For each output.
    tolerances: Vec<f32>,
    cases: Vec<Vec<Vec<f32>>>,
    /// TensorFlow Lite Micro's, which ours must be below.
    arena: Option<u64>,
    /// Layers to run alone, whose ids are the numbers of their operators.
    #[serde(default)]
    alone: Vec<Value>,
}

/// A model or a directory of them, and the tensor to stop at.
struct Source<'a>(PathBuf, Option<&'a str>);

impl Source<'_> {
    fn build(&self, cargo: &mut Command, place: &str) -> Result<Elves> {
        cargo
            .env("STRIDEWISE_MODEL", &self.0)
            .envs(self.1.map(|name| ("STRIDEWISE_STOP_AT", name)));
        cargo::executables(cargo, place)
    }

    fn on_host(&self) -> Result<Vec<Run>> {
        let mut cargo = cargo::host(&format!("{} --package model --bin {REPORT}", cargo::BUILD));
        let programs = self.build(&mut cargo, "the host")?;
        let output = Command::new(&programs[REPORT]).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "a model fails on the host");
        parse(&output.stdout)
    }

    fn on_core(&self, core: &Core) -> Result<(Vec<Run>, Vec<Costs>)> {
        let names: &[_] = if is_thorough(core) { &[REPORT, "model-proof"] } else { &[REPORT] };
        let elves = self.firmware(core, names)?;
        Ok((runs(core, &elves)?, costs(core, &elves)?))
    }

    fn firmware(&self, core: &Core, names: &[&str]) -> Result<Elves> {
        let bins: String = names.iter().map(|name| format!(" --bin {name}")).collect();
        let arguments = format!("{} {}{bins}", cargo::BUILD, cargo::FIRMWARES);
        self.build(&mut cargo::cross(slice::from_ref(core), Profile::Fast, &arguments)?, core.name)
    }
}

/// The proof and the layers alone take a build each, so one core has them.
fn is_thorough(core: &Core) -> bool {
    core.name == M4.name
}

fn parse<T: DeserializeOwned>(printed: &[u8]) -> Result<Vec<T>> {
    Ok(serde_json::Deserializer::from_slice(printed).into_iter().collect::<Result<_, _>>()?)
}

fn runs(core: &Core, elves: &Elves) -> Result<Vec<Run>> {
    parse(&qemu::output(core.board, &elves[REPORT], &[REPORT])?)
}

fn costs(core: &Core, elves: &Elves) -> Result<Vec<Costs>> {
    parse(&qemu::output(core.counting_board, &elves[REPORT], &[REPORT, "count"])?)
}

fn instructions(core: &Core, ticks: u32) -> u64 {
    (f64::from(ticks) / core.ticks_per_instruction).round() as u64
}

/// Runs one model on `core`, checks it against the host, and prints what it takes.
pub fn run(path: &Path, core: &Core, stop_at: Option<&str>) -> Result<()> {
    ensure!(path.is_file(), "{}: no such file", path.display());
    let source = Source(path::absolute(path)?, stop_at);
    let on_host = source.on_host()?;
    let elves = source.firmware(core, &[REPORT, "model-size", "size-empty"])?;
    let mut farthest = 0.0_f32;
    let Run { arena, cases } = runs(core, &elves)?.remove(0);
    for (got, wanted) in cases.iter().flatten().zip(on_host[0].cases.iter().flatten()) {
        let largest = wanted
            .values()
            .iter()
            .filter(|v| v.is_finite())
            .fold(0.0_f32, |most, v| most.max(v.abs()));
        let tolerance =
            if matches!(wanted, Output::Bits(_)) { FLOAT_TOLERANCE * largest } else { 0.0 };
        let distance = got.compare(&wanted.values(), tolerance);
        farthest =
            farthest.max(distance.with_context(|| format!("{} differs from the host", core.name))?);
    }

    let layers = costs(core, &elves)?.remove(0);
    let [model, empty] = ["model-size", "size-empty"].map(|name| size::total(core, &elves[name]));
    let size::Size { code, routines, constants, stack } = model?.less(empty?);
    println!("On {} at opt-level 3 with LTO, in QEMU. RAM and flash are in bytes.", core.name);
    println!(
        "{:16}{:>14}{:>10}{:>12}{:>10}",
        "layer", "instructions", "RAM", "in scratch", "flash"
    );
    let (mut total, mut weights) = (0, 0);
    for LayerCost { name, ram, scratch, flash, ticks } in layers {
        println!("{name:16}{:14}{ram:10}{scratch:12}{flash:10}", instructions(core, ticks));
        (total, weights) = (total + instructions(core, ticks), weights + flash);
    }
    let flash = code + routines + constants;
    println!("{:16}{:14}{stack:10}{:22}", "stack and code", "", flash.saturating_sub(weights));
    println!("{:16}{total:14}{:10}{flash:22}", "total", arena + stack);
    println!("The arena is {arena} bytes. The outputs are {} the host's.", nearness(farthest));
    Ok(())
}

fn nearness(distance: f32) -> String {
    if distance == 0.0 { "exactly".to_owned() } else { format!("within {:.1e} of", distance) }
}

/// Checks each model in `directory` against its answers, on the host and on `cores`.
pub fn check(directory: &Path, cores: &'static [Core]) -> Result<()> {
    let mut answers = BTreeMap::new();
    for entry in directory.read_dir().with_context(|| directory.display().to_string())? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "tflite") {
            let json = path.with_extension("json");
            let text = fs::read(&json).with_context(|| json.display().to_string())?;
            answers.insert(path, serde_json::from_slice::<Answers>(&text)?);
        }
    }
    ensure!(!answers.is_empty(), "{} has no model", directory.display());

    let mut failed = 0;
    let mut report = |place: &str, path: &Path, verdict: Result<String>| {
        failed += usize::from(verdict.is_err());
        let verdict = verdict.unwrap_or_else(|error| format!("FAILED: {error:#}"));
        println!("{place}: {}: {verdict}", path.file_stem().unwrap_or_default().display());
    };
    let source = Source(path::absolute(directory)?, None);
    // Cargo builds for one core at a time, but the host's build and QEMU can go on beside that.
    thread::scope(|scope| {
        let source = &source;
        let runs: Vec<_> =
            cores.iter().map(|core| scope.spawn(move || source.on_core(core))).collect();
        let on_host = source.on_host()?;
        for (index, (path, answers)) in answers.iter().enumerate() {
            report("host", path, answers.check_run(&on_host[index]));
        }
        for (core, run) in cores.iter().zip(runs) {
            let (runs, costs) = run.join().expect("a run has panicked")?;
            let bench = is_thorough(core).then(|| Bench::build(core, Profile::Fast)).transpose()?;
            for (index, (path, answers)) in answers.iter().enumerate() {
                let verdict = answers.check_run(&runs[index]).and_then(|outputs| {
                    Ok(outputs + &answers.check_costs(core, &costs[index], bench.as_ref())?)
                });
                report(core.name, path, verdict);
            }
        }
        anyhow::Ok(())
    })?;
    ensure!(failed == 0, "{failed} checks failed");
    Ok(())
}

impl Answers {
    fn check_run(&self, Run { arena, cases }: &Run) -> Result<String> {
        let complete = cases.iter().all(|outputs| outputs.len() == self.tolerances.len());
        ensure!(complete && cases.len() == self.cases.len(), "some outputs are missing");
        let mut farthest = 0.0_f32;
        for (case, (got, wanted)) in cases.iter().zip(&self.cases).enumerate() {
            for (index, &tolerance) in self.tolerances.iter().enumerate() {
                let distance = got[index].compare(&wanted[index], tolerance);
                farthest =
                    farthest.max(distance.with_context(|| format!("case {case}, output {index}"))?);
            }
        }
        let text = format!("{} {PEER}'s outputs; arena {arena}", nearness(farthest));
        let Some(limit) = self.arena else { return Ok(text) };
        ensure!(*arena < limit, "the arena has {arena} bytes, and {PEER}'s {limit}");
        Ok(format!("{text} against {limit}"))
    }

    fn check_costs(&self, core: &Core, layers: &Costs, bench: Option<&Bench>) -> Result<String> {
        let total: u64 = layers.iter().map(|layer| instructions(core, layer.ticks)).sum();
        let text = format!("; {total} instructions");
        let Some(bench) = bench.filter(|_| !self.alone.is_empty()) else { return Ok(text) };
        let (mut inside, mut alone) = (0.0, 0.0);
        for json in &self.alone {
            let layer = Layer {
                id: json["id"].as_str().context("no `id`")?.to_owned(),
                json: json.clone(),
            };
            // An operator may have become several steps.
            let steps = layers.iter().filter(|step| step.name.ends_with(&format!("_{}", layer.id)));
            let ticks = steps.map(|step| f64::from(step.ticks)).reduce(|sum, ticks| sum + ticks);
            inside += ticks.with_context(|| format!("no layer for operator {}", layer.id))?;
            alone += f64::from(bench.count(&layer)?);
        }
        let ratio =
            format!("convolutions and pools take {:.3} of what they do alone", inside / alone);
        ensure!(inside <= OVERHEAD * alone, ratio);
        Ok(format!("{text}; {ratio}"))
    }
}
