//! Runs the `embedded-test` suites: under QEMU, which starts anew for each test, or on a board.

use std::path::{self, Path};
use std::time::Duration;
use std::{fs, slice};

use anyhow::{Context, Result, ensure};
use defmt_decoder::{DecodeError, Table};
use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use crate::cargo::{self, Elves, Profile};
use crate::cores::{Core, families};
use crate::qemu;

const DEFAULT_SECONDS: u64 = 60;
/// The exit code of a test that panics or returns an error.
const ABORTED: i32 = 134;

/// `embedded-test` names a symbol with this as JSON. The symbol holds the test's address.
#[derive(Deserialize)]
struct Test {
    name: String,
    ignored: bool,
    should_panic: bool,
    timeout: Option<u64>,
}

/// Runs each test whose name contains `part`, on each core. A `part` that starts with `file::`
/// builds only that file.
pub fn emulated(cores: &[Core], part: &str) -> Result<()> {
    let file = part.split_once("::").map_or("*", |(file, _)| file);
    run_build(cores, &format!("--package suite --test {file}"), part)
}

/// Runs the suite of extreme parameters with overflow checks and debug assertions.
pub fn checked(cores: &[Core]) -> Result<()> {
    let mut selection = "--package suite --test parameters".to_owned();
    // Naming the packages spares a second build of all the others.
    for package in ["stridewise", "suite"] {
        for setting in ["overflow-checks=true", "debug-assertions=true"] {
            selection += &format!(" --config profile.release.package.{package}.{setting}");
        }
    }
    run_build(cores, &selection, "")
}

fn run_build(cores: &[Core], selection: &str, part: &str) -> Result<()> {
    // One build for several cores keeps every processor of the host busy.
    let arguments = format!("build --quiet {selection}");
    for family in families(cores) {
        cargo::succeed(&mut cargo::cross(family, Profile::Fast, &arguments)?)?;
    }
    let mut failed = 0;
    for core in cores {
        failed += run_suites(core, cargo::build(core, Profile::Fast, selection)?, part)?;
    }
    ensure!(failed == 0, "{failed} tests failed");
    Ok(())
}

/// Returns how many tests failed.
fn run_suites(core: &Core, elves: Elves, part: &str) -> Result<usize> {
    let (mut passed, mut failed) = (0, 0);
    for (suite, elf) in &elves {
        let bytes = fs::read(elf)?;
        let table = Table::parse(&bytes)?.context("the suite has no defmt table")?;
        for (test, address) in tests(&bytes)? {
            let name = format!("{suite}::{}", test.name);
            if test.ignored || !name.contains(part) {
                continue;
            }
            let (arguments, mut log) = (["run_addr", &address.to_string()], Vec::new());
            let timeout = Duration::from_secs(test.timeout.unwrap_or(DEFAULT_SECONDS));
            let expected = if test.should_panic { ABORTED } else { 0 };
            let (verdict, count) = match qemu::run(core.board, elf, &arguments, timeout, &mut log) {
                Ok(code) if code == expected => ("ok".to_owned(), &mut passed),
                Ok(code) => (format!("FAILED with exit code {code}"), &mut failed),
                Err(error) => (format!("FAILED: {error:#}"), &mut failed),
            };
            *count += 1;
            println!("{}: {name} ... {verdict}", core.name);
            print_log(&table, &log);
        }
    }
    println!("{}: {passed} passed, {failed} failed", core.name);
    ensure!(passed + failed > 0, "no test's name contains `{part}`");
    Ok(failed)
}

/// Hands the suites to probe-rs, linked for the `FLASH` and `RAM` regions of the file `memory`.
pub fn on_board(core: &Core, chip: &str, memory: &Path) -> Result<()> {
    let arguments = "test --features board --package suite --test *";
    let mut cargo = cargo::cross(slice::from_ref(core), Profile::Small, arguments)?;
    let triple = core.target.to_uppercase().replace(['-', '.'], "_");
    cargo.env(format!("CARGO_TARGET_{triple}_RUNNER"), "probe-rs run").env("PROBE_RS_CHIP", chip);
    cargo.env("STRIDEWISE_MEMORY", path::absolute(memory)?);
    cargo::succeed(&mut cargo)
        .context("the suites need probe-rs (cargo install probe-rs-tools) and a connected board")
}

fn tests(elf: &[u8]) -> Result<Vec<(Test, u32)>> {
    let file = object::File::parse(elf)?;
    let section = file.section_by_name(".embedded_test").context("the suite has no tests")?;
    let mut tests = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.section_index() == Some(section.index())) {
        if symbol.name()?.starts_with('{') {
            let address = section.data_range(symbol.address(), 4)?.context("no address")?;
            let test = serde_json::from_str(symbol.name()?)?;
            tests.push((test, u32::from_le_bytes(address.try_into()?)));
        }
    }
    Ok(tests)
}

/// Prints all but the harness's own remarks on a test that starts or succeeds.
fn print_log(table: &Table, log: &[u8]) {
    let mut decoder = table.new_stream_decoder();
    decoder.received(log);
    loop {
        match decoder.decode() {
            Ok(frame) => {
                let line = frame.display(false).to_string();
                if !line.contains("Running test") && !line.contains("exited with () or Ok") {
                    println!("    {line}");
                }
            }
            Err(DecodeError::Malformed) => println!("    (a frame is not defmt)"),
            Err(DecodeError::UnexpectedEof) => return,
        }
    }
}
