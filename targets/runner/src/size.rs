//! The flash and the stack that the `size-*` firmwares take, less those of the empty one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::cargo::{self, Profile};
use crate::cores::Core;
use crate::qemu;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Size {
    pub code: u64,
    /// The code that the compiler supplies: `memcpy`, long division, soft floats.
    pub routines: u64,
    /// Weights, plans and tables.
    pub constants: u64,
    pub stack: u64,
}

impl Size {
    /// The flash beyond that of `empty`, and the same stack.
    pub fn less(self, empty: Self) -> Self {
        Self {
            code: self.code.saturating_sub(empty.code),
            routines: self.routines.saturating_sub(empty.routines),
            constants: self.constants.saturating_sub(empty.constants),
            stack: self.stack,
        }
    }
}

pub fn run(core: &Core, names: &[String]) -> Result<()> {
    let sizes = measure(core, names)?;
    println!("Bytes on {} at opt-level \"s\" with LTO; the stack is painted in QEMU", core.name);
    println!("{:12}   flash    code  routines  constants   stack", "firmware");
    for (name, Size { code, routines, constants, stack }) in sizes {
        let flash = code + routines + constants;
        println!("{name:12}{flash:8}{code:8}{routines:10}{constants:11}{stack:8}");
    }
    Ok(())
}

/// The names of the firmwares, without their `size-`.
pub fn names() -> Result<Vec<String>> {
    let sources = cargo::sources("firmware/src/bin")?;
    let names = sources.iter().filter_map(|source| source.strip_prefix("size-"));
    Ok(names.filter(|&name| name != "empty").map(str::to_owned).collect())
}

pub fn measure(core: &Core, names: &[String]) -> Result<BTreeMap<String, Size>> {
    let bins = names.iter().map(String::as_str).chain(["empty"]).map(|name| format!("size-{name}"));
    let mut elves = cargo::build_firmware(core, Profile::Small, "bin", &bins.collect::<Vec<_>>())?;
    let empty = total(core, &elves.remove("size-empty").context("no empty firmware")?)?;
    let added = |(name, elf): (String, PathBuf)| {
        let size = total(core, &elf).context(name.clone())?;
        Ok((name.replace("size-", ""), size.less(empty)))
    };
    elves.into_iter().map(added).collect()
}

pub fn total(core: &Core, elf: &Path) -> Result<Size> {
    let bytes = fs::read(elf)?;
    let file = object::File::parse(&*bytes)?;
    let section = |name| file.section_by_name(name).map_or(0, |section| section.size());
    let routines = file.symbols().filter(|symbol| {
        symbol.kind() == SymbolKind::Text && symbol.name().is_ok_and(is_compiler_routine)
    });
    // A routine may have several names.
    let routines: BTreeMap<_, _> =
        routines.map(|symbol| (symbol.address(), symbol.size())).collect();
    let routines = routines.values().sum();

    let stack = qemu::output(core.board, elf, &[])?;
    let stack = stack.try_into().ok().context("expected the stack's depth, as four bytes")?;
    Ok(Size {
        code: section(".text") - routines,
        routines,
        constants: section(".rodata") + section(".data"),
        stack: u32::from_le_bytes(stack).into(),
    })
}

fn is_compiler_routine(symbol: &str) -> bool {
    symbol.starts_with("__")
        || symbol.contains("compiler_builtins")
        || ["memcpy", "memmove", "memset", "memcmp"].contains(&symbol)
}
