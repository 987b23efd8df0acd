//! Runs cases whose answers come from other frameworks, on the reference and on every instruction
//! set of this machine.
//!
//! ```text
//! STRIDEWISE_CASES=<dir> cargo test --release --test conformance -- --nocapture
//! ```
//!
//! Each line of each `*.jsonl` file in the directory is a case. Without the variable the cases are
//! those in `cases/`; `make_cases.py` draws more.

mod case;
pub mod layer;
mod self_check;

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use case::Case;
use layer::Result;

#[derive(Default)]
struct Report {
    passed: usize,
    failures: Vec<String>,
}

fn check_directory(directory: &Path) -> Result<Report> {
    let mut report = Report::default();
    for (place, line) in case::read_directory(directory)? {
        match check_line(&line) {
            Ok(()) => report.passed += 1,
            Err(error) => report.failures.push(format!("{place}: {error}")),
        }
    }
    Ok(report)
}

fn check_line(line: &str) -> Result {
    let case = Case::parse(line)?;
    panic::catch_unwind(AssertUnwindSafe(|| case.check())).unwrap_or(Err("panicked".into()))
}

#[test]
fn every_case_passes() -> Result {
    let Report { passed, failures } = check_directory(&case::directory())?;
    for failure in &failures {
        eprintln!("{failure}");
    }
    // The test harness may have left its own line unfinished.
    println!("\n{passed} passed, {} failed", failures.len());
    if failures.is_empty() { Ok(()) } else { Err("some cases failed".into()) }
}
