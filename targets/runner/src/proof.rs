//! Links the firmwares of `proof/`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::slice;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, FIRMWARES, Profile};
use crate::cores::Core;

/// The firmwares that must be refused, and the reason that must be given.
const CONTROLS: [(&str, &str); 2] = [
    ("panics", "undefined symbol: a_panic_path_is_linked"),
    ("allocates", "no global memory allocator found"),
];

pub fn run(cores: &[Core], profile: Profile) -> Result<()> {
    let build = |cores, name| {
        cargo::cross(cores, profile, &format!("build --quiet {FIRMWARES} --bin {name}"))
    };
    let level = profile.opt_level();
    let mut cargo =
        build(cores, "entry_points")?.arg("--keep-going").stderr(Stdio::piped()).spawn()?;
    for line in BufReader::new(cargo.stderr.take().context("Cargo has no output")?).lines() {
        print_briefly(&line?);
    }
    ensure!(cargo.wait()?.success(), "the proof fails at opt-level {level}");
    for core in cores {
        let label = format!("{}, opt-level {level}", core.name);
        for (name, reason) in CONTROLS {
            let output = build(slice::from_ref(core), name)?.output()?;
            let said = String::from_utf8_lossy(&output.stderr);
            let refused = !output.status.success() && said.contains(reason);
            ensure!(refused, "{label}: the proof does not catch a firmware that {name}\n{said}");
        }
        println!("{label}: no entry point can panic or allocate; firmwares that do are refused");
    }
    Ok(())
}

/// Prints a line of Cargo's. In the linker's chain of calls, it keeps the target and the function.
fn print_briefly(line: &str) {
    match line.split_once(".o:(") {
        Some((object, function)) => {
            let target = object.rsplit('/').nth(3).unwrap_or_default();
            eprintln!("  {target}: {}", function.split(')').next().unwrap_or_default());
        }
        None if line.contains("= note:") => {}
        None => eprintln!("{line}"),
    }
}
