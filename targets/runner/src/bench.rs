//! Runs a list of layers on the `bench` firmware, which reads each from its command line.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::cargo::{self, Profile};
use crate::cores::Core;
use crate::qemu;

pub struct Layer {
    pub id: String,
    pub json: Value,
}

impl Layer {
    fn argument(&self) -> String {
        // A space would end the argument. Only a name can hold one.
        self.json.to_string().replace(' ', "_")
    }
}

/// What one pass of a layer took. The stack, scratch and packed weights are in bytes.
#[derive(Deserialize)]
pub struct Cost {
    pub pass: String,
    ticks: u32,
    pub stack: u64,
    pub scratch: u64,
    packed: u64,
    /// Of the output.
    hash: u32,
}

impl Cost {
    pub fn id(&self, layer: &Layer) -> String {
        match self.pass.as_str() {
            "forward" => layer.id.clone(),
            pass => format!("{}/{pass}", layer.id),
        }
    }
}

pub fn read(path: &Path) -> Result<Vec<Layer>> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let parse = |line| -> Result<_> {
        let json: Value = serde_json::from_str(line)?;
        Ok(Layer { id: json["id"].as_str().context("no `id`")?.to_owned(), json })
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines
        .map(|(line, at)| parse(line).with_context(|| format!("{}:{at}", path.display())))
        .collect()
}

pub struct Bench {
    core: &'static Core,
    pub elf: PathBuf,
}

impl Bench {
    pub fn build(core: &'static Core, profile: Profile) -> Result<Self> {
        Ok(Self { core, elf: cargo::build_one(core, profile, "bin", "bench")? })
    }

    /// Runs the `passes` of a layer, which are `forward`, `training` or `all`, and checks them on
    /// the reference.
    pub fn measure(&self, layer: &Layer, passes: &str) -> Result<Vec<Cost>> {
        self.measure_with("", layer, passes)
    }

    /// As [`measure`](Self::measure), with more `options` for QEMU.
    ///
    /// The emulated reference takes hundreds of times as long as a pass. So the hashes of outputs
    /// that agreed with it are kept beside the ELF, and only an output that has changed is checked.
    pub fn measure_with(&self, options: &str, layer: &Layer, passes: &str) -> Result<Vec<Cost>> {
        let line = layer.argument();
        let checked = self.elf.with_file_name("checked");
        fs::create_dir_all(&checked)?;
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((passes, &line));
        let checked = checked.join(key.to_string());

        let known = fs::read_to_string(&checked).unwrap_or("none".to_owned());
        let board = format!("{} {options}", self.core.counting_board);
        let printed = qemu::output(&board, &self.elf, &["bench", passes, &line, &known])?;
        let costs = serde_json::Deserializer::from_slice(&printed).into_iter();
        let costs: Vec<Cost> = costs.collect::<Result<_, _>>()?;
        let hashes: Vec<_> = costs.iter().map(|cost| cost.hash.to_string()).collect();
        fs::write(checked, hashes.join(","))?;
        Ok(costs)
    }

    /// The ticks of a forward pass, whose output is not checked.
    pub fn count(&self, layer: &Layer) -> Result<u32> {
        let arguments = ["bench", "forward", &layer.argument(), "any"];
        let printed = qemu::output(self.core.counting_board, &self.elf, &arguments)?;
        Ok(serde_json::from_slice::<Cost>(&printed)?.ticks)
    }

    /// The passes that [`run`] prints. The M0's gradients would only count soft floats.
    pub fn passes(&self) -> &'static str {
        if self.core.name == "m0" { "forward" } else { "training" }
    }
}

/// Prints a line for each pass of each layer whose id contains `part`.
pub fn run(core: &'static Core, path: &Path, part: &str) -> Result<()> {
    let mut layers = read(path)?;
    layers.retain(|layer| layer.id.contains(part));
    ensure!(!layers.is_empty(), "{} has no layer to run", path.display());
    let bench = Bench::build(core, Profile::Fast)?;
    let mut failed = 0;
    for layer in &layers {
        let costs = bench.measure(layer, bench.passes()).unwrap_or_else(|error| {
            eprintln!("{}: {error:#}", layer.id);
            failed += 1;
            Vec::new()
        });
        for cost @ Cost { ticks, scratch, packed, .. } in &costs {
            let instructions = (f64::from(*ticks) / core.ticks_per_instruction).round();
            writeln!(io::stdout(), "{}\t{instructions}\t{scratch}\t{packed}", cost.id(layer))?;
        }
    }
    ensure!(failed == 0, "{failed} of {} layers failed", layers.len());
    Ok(())
}
