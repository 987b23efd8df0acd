//! Cross builds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, slice};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cores::Core;

/// A profile of `targets/Cargo.toml`. Both use LTO.
#[derive(Clone, Copy)]
pub enum Profile {
    Fast,
    Small,
}

impl Profile {
    pub const BOTH: [Self; 2] = [Self::Fast, Self::Small];

    pub fn opt_level(self) -> &'static str {
        match self {
            Self::Fast => "3",
            Self::Small => "s",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Fast => "release",
            Self::Small => "small",
        }
    }
}

/// The `targets` directory.
pub fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Cargo in the workspace, with the words of `arguments`.
pub fn host(arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(workspace()).args(arguments.split_whitespace());
    cargo
}

/// As [`host`], for `cores`. Where the toolchain lacks a target, a sysroot is built for it.
pub fn cross(cores: &[Core], profile: Profile, arguments: &str) -> Result<Command> {
    let targets: Vec<_> = cores.iter().map(|core| core.target).collect();
    let mut script = Command::new("bash");
    script.arg(workspace().join("cross-sysroot")).args(&targets);
    let output = script.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "install with: rustup target add {}", targets.join(" "));

    let own_flags = env::var("RUSTFLAGS").unwrap_or_default();
    let sysroot = ["--sysroot", str::from_utf8(&output.stdout)?.trim()];
    let flags: Vec<_> = own_flags.split_whitespace().chain(sysroot).collect();
    let mut cargo = host(arguments);
    cargo.args(targets.iter().flat_map(|target| ["--target", target]));
    cargo.args(["--profile", profile.name()]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.env("DEFMT_LOG", env::var("DEFMT_LOG").as_deref().unwrap_or("info"));
    Ok(cargo)
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let task = command.get_args().next().unwrap_or_default().display().to_string();
    ensure!(command.status()?.success(), "cargo {task} failed");
    Ok(())
}

/// Each ELF under the name of its firmware.
pub type Elves = BTreeMap<String, PathBuf>;

/// The arguments of a build for [`executables`].
pub const BUILD: &str = "build --quiet --message-format json-render-diagnostics";

/// Cargo merges the features of the packages that it is given, so these share one build of the library.
pub const FIRMWARES: &str = "--package firmware --package model --package proof";

/// Builds what the arguments in `selection` name.
pub fn build(core: &Core, profile: Profile, selection: &str) -> Result<Elves> {
    let mut cargo = cross(slice::from_ref(core), profile, &format!("{BUILD} {selection}"))?;
    executables(&mut cargo, core.name)
}

/// Runs a [`BUILD`] for `place`.
pub fn executables(cargo: &mut Command, place: &str) -> Result<Elves> {
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the firmware does not build for {place}");
    let elf = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(str::from_utf8(&output.stdout)?.lines().filter_map(elf).collect())
}

/// Builds the firmwares `names`, whose `kind` is `bin` or `example`.
pub fn build_firmware(
    core: &Core,
    profile: Profile,
    kind: &str,
    names: &[String],
) -> Result<Elves> {
    if names.iter().any(|name| name.ends_with("digits")) {
        train_digits()?;
    }
    let selection: String = names.iter().map(|name| format!(" --{kind} {name}")).collect();
    build(core, profile, &format!("{FIRMWARES} {selection}"))
}

/// Has the host write the networks, and their answers, that the digits firmwares embed.
pub fn train_digits() -> Result<()> {
    succeed(&mut host("run --quiet --profile host --package digits"))
}

/// As [`build_firmware`], for one.
pub fn build_one(core: &Core, profile: Profile, kind: &str, name: &str) -> Result<PathBuf> {
    let mut elves = build_firmware(core, profile, kind, &[name.to_owned()])?;
    elves.remove(name).with_context(|| format!("Cargo built no {kind} `{name}`"))
}

/// The names of the Rust files in a directory of the workspace.
pub fn sources(directory: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in workspace().join(directory).read_dir()? {
        let name = entry?.file_name();
        names.extend(name.to_string_lossy().strip_suffix(".rs").map(str::to_owned));
    }
    names.sort();
    Ok(names)
}
