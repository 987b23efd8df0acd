//! Where the instructions of one measured call go: by function, then by address.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};

use crate::bench::{self, Bench};
use crate::cargo::{self, Profile};
use crate::cores::Core;

/// How often the instruction at each address ran.
type Counts = HashMap<u64, u64>;

struct Function<'a> {
    name: &'a str,
    total: u64,
    /// The instructions that ran, each with its count.
    lines: Vec<(u64, &'a str)>,
}

pub fn run(core: &'static Core, path: &Path, id: &str) -> Result<()> {
    let layers = bench::read(path)?;
    let named = |id: &str| layers.iter().find(|layer| layer.id == id);
    let layer = named(id).or_else(|| named(id.rsplit_once('/')?.0));
    let layer = layer.with_context(|| format!("{} has no layer `{id}`", path.display()))?;

    let bench = Bench::build(core, Profile::Fast)?;
    let log = bench.elf.with_file_name("profile.jsonl");
    let costs = bench.measure_with(&plugin(&bench.elf, &log)?, layer, bench.passes())?;
    let log = fs::read_to_string(log)?;
    let pass = costs.iter().zip(log.lines()).find(|(cost, _)| cost.id(layer) == id);
    let counts = serde_json::from_str(pass.with_context(|| format!("no pass `{id}`"))?.1)?;

    let listing = disassemble(core, &bench.elf)?;
    let (functions, mut out) = (functions(&listing, &counts), io::stdout().lock());
    let all: u64 = counts.values().sum();
    writeln!(out, "{all:10} instructions, of which about 20 read the counter")?;
    for Function { name, total, .. } in &functions {
        writeln!(out, "{total:10} {:5.1}% {name}", 100.0 * *total as f64 / all as f64)?;
    }
    for Function { name, lines, .. } in &functions {
        writeln!(out, "\n{name}")?;
        lines.iter().try_for_each(|(count, line)| writeln!(out, "{count:10} {line}"))?;
    }
    Ok(())
}

/// Builds the plugin, and gives the option that has it write the counts of each pass to `log`.
fn plugin(elf: &Path, log: &Path) -> Result<String> {
    let library = elf.with_file_name("profile.so");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&library);
    let built = cc.arg(cargo::workspace().join("runner/src/profile.c")).status();
    ensure!(built.context("install a C compiler")?.success(), "the plugin does not build");

    let bytes = fs::read(elf)?;
    let file = object::File::parse(&*bytes)?;
    // The low bit of a Thumb function's address is set.
    let address = |part| {
        let symbol = file.symbols().find(|s| s.name().is_ok_and(|name| name.contains(part)));
        symbol.map(|symbol| symbol.address() & !1).with_context(|| format!("no symbol `{part}`"))
    };
    // The firmware makes the call in `elapsed`, and next makes it again in `peak_stack`.
    let (clear, dump) = (address("counter7elapsed")?, address("memory10peak_stack")?);
    Ok(format!("-plugin {},clear={clear},dump={dump},log={}", library.display(), log.display()))
}

fn disassemble(core: &Core, elf: &Path) -> Result<String> {
    let mut objdump = Command::new("llvm-objdump");
    objdump.args(["--disassemble", "--demangle", "--no-show-raw-insn"]).arg(elf);
    objdump.args((core.name == "m55").then_some("--mcpu=cortex-m55"));
    let output = objdump.output().context("install llvm-objdump (Debian: apt-get install llvm)")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The functions of a `listing` that ran, the costliest first.
fn functions<'a>(listing: &'a str, counts: &Counts) -> Vec<Function<'a>> {
    let count = |line: &str| {
        let address = u64::from_str_radix(line.split_once(':')?.0.trim(), 16).ok()?;
        counts.get(&address).copied()
    };
    let function = |text: &'a str| {
        let (title, body) = text.split_once(">:\n")?;
        let ran = |line: &'a str| Some((count(line)?, line.split(" <").next()?));
        let lines: Vec<_> = body.lines().filter_map(ran).collect();
        let total = lines.iter().map(|(count, _)| count).sum();
        (total > 0).then_some(Function { name: title.split_once('<')?.1, total, lines })
    };
    let mut functions: Vec<_> = listing.split("\n\n").filter_map(function).collect();
    functions.sort_by_key(|function| Reverse(function.total));
    functions
}
