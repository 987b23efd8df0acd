//! The commands of `targets/run`.

mod bench;
mod cargo;
mod cores;
mod limits;
mod model;
mod profile;
mod proof;
mod qemu;
mod size;
mod test;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io, slice};

use anyhow::{Result, bail, ensure};

use cargo::Profile;
use cores::{CORES, Core, M4};

const USAGE: &str = "\
usage: targets/run <command>

  test [core [part of a name]]        run the test suites, on every core by default
  test <core> --chip <chip> --memory <memory.x>
                                      run them on a board, through probe-rs
  overflow [core]                     run the suite of extreme parameters with overflow checks
  bench <core> <file> [part of an id] print id, instructions, scratch and packed bytes of layers
  profile <core> <file> <id>          print where the instructions of one line of `bench` go
  size [core [firmware]]              print flash and peak stack, on m4 by default
  doors <host|m4>                     print what each interface costs on the same layers
  example <name> [core]               run an example, on m4 by default
  model <file> [core [tensor]]        build a .tflite model, up to a tensor, check it against the
                                      host, and print its instructions, RAM and flash
  models <directory> [core]           check the models that import/tests/answers.py prepared
  proof [core [3|s]]                  link the proof that nothing can panic or allocate
  limits [3|s]                        check the limits on stack, scratch and code on m4
  lint                                run rustfmt and clippy

The cores are m0, m4, m55 and rv32; `test`, `overflow`, `models` and `proof` also take `all`.
3 and s are opt-levels.";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("targets/run: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    let word = |index: usize| arguments.get(index).copied();
    let core_or_m4 = |index| word(index).map_or(Ok(M4), Core::named);
    let core_or_all = |index| match word(index) {
        None | Some("all") => Ok(CORES),
        Some(name) => Core::named(name).map(slice::from_ref),
    };
    match (arguments, arguments.len()) {
        (["test", core, "--chip", chip, "--memory", memory], _) => {
            test::on_board(Core::named(core)?, chip, Path::new(memory))
        }
        (["test", ..], ..=3) => test::emulated(core_or_all(1)?, word(2).unwrap_or("")),
        (["overflow", ..], ..=2) => test::checked(core_or_all(1)?),
        (["bench", core, file, ..], ..=4) => {
            bench::run(Core::named(core)?, Path::new(file), word(3).unwrap_or(""))
        }
        (["profile", core, file, id], _) => profile::run(Core::named(core)?, Path::new(file), id),
        (["size", core, name], _) => {
            size::run(Core::named(core)?, &[choose(name, &size::names()?)?])
        }
        (["size", ..], ..=2) => size::run(core_or_m4(1)?, &size::names()?),
        (["doors", "host"], _) => {
            cargo::succeed(&mut cargo::host("run --quiet --release --package doors"))
        }
        (["doors", "m4"], _) => {
            let elves = cargo::build(M4, Profile::Fast, "--package doors")?;
            let table = qemu::output(M4.counting_board, &elves["doors"], &[])?;
            Ok(io::Write::write_all(&mut io::stdout(), &table)?)
        }
        (["example", name, ..], ..=3) => example(name, core_or_m4(2)?),
        (["model", file, ..], ..=4) => model::run(Path::new(file), core_or_m4(2)?, word(3)),
        (["models", directory, ..], ..=3) => model::check(Path::new(directory), core_or_all(2)?),
        (["proof", ..], ..=3) => {
            let cores = core_or_all(1)?;
            profiles(word(2))?.into_iter().try_for_each(|profile| proof::run(cores, profile))
        }
        (["limits", ..], ..=2) => limits::run(&profiles(word(1))?),
        (["lint"], _) => lint(),
        (["help" | "--help" | "-h"], _) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("{USAGE}"),
    }
}

fn choose(name: &str, names: &[String]) -> Result<String> {
    ensure!(names.iter().any(|known| known == name), "no `{name}` among {}", names.join(", "));
    Ok(name.to_owned())
}

fn profiles(opt_level: Option<&str>) -> Result<Vec<Profile>> {
    let mut profiles = Profile::BOTH.to_vec();
    profiles.retain(|profile| opt_level.is_none_or(|level| level == profile.opt_level()));
    ensure!(!profiles.is_empty(), "the opt-level is 3 or s");
    Ok(profiles)
}

fn example(name: &str, core: &Core) -> Result<()> {
    let name = choose(name, &cargo::sources("firmware/examples")?)?;
    let elf = cargo::build_one(core, Profile::Fast, "example", &name)?;
    let code = qemu::run(core.board, &elf, &[], Duration::from_secs(1800), &mut io::stdout())?;
    ensure!(code == 0, "{name} failed on {} with exit code {code}", core.name);
    Ok(())
}

fn lint() -> Result<()> {
    let deny = ["--", "-D", "warnings"];
    cargo::succeed(&mut cargo::host("fmt --check"))?;
    cargo::succeed(
        cargo::host("clippy --quiet --locked --package runner --package digits --package doors")
            .args(deny),
    )?;
    cargo::train_digits()?;
    for selection in [
        // The library is outside this workspace, and only these targets compile its Cortex-M kernels.
        "--manifest-path ../Cargo.toml --package stridewise --lib --features helium",
        "--package firmware --package model --lib --bins --examples",
        &format!("{} --lib --bin entry_points --bin panics", cargo::FIRMWARES),
        "--package suite --test *",
        "--package suite --test * --features board",
    ] {
        let arguments = format!("clippy --quiet {selection}");
        for family in cores::families(CORES) {
            cargo::succeed(cargo::cross(family, Profile::Fast, &arguments)?.args(deny))?;
        }
    }
    Ok(())
}
