//! Names the instructions of a Cortex-M, which stable Rust has no `target_feature` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(thumb1, dsp, helium)");
    let has = |feature| env::var_os(format!("CARGO_FEATURE_{feature}")).is_some();
    let target = env::var("TARGET").unwrap_or_default();
    let name = match target.split_once("-none-") {
        Some(("thumbv6m" | "thumbv8m.base", _)) => "thumb1",
        Some(("thumbv7em", _)) => "dsp",
        Some(("thumbv8m.main", _)) if has("HELIUM") => "helium",
        Some(("thumbv8m.main", _)) if has("DSP") => "dsp",
        _ => return,
    };
    println!("cargo::rustc-cfg={name}");
    // A directive in a naked function holds for all later assembly, so none is given without need.
    let directive = if target.starts_with("thumbv8m.main") { ".cpu cortex-m33" } else { "" };
    println!("cargo::rustc-env=STRIDEWISE_ENABLE_DSP={directive}");
}
