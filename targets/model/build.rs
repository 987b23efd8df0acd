//! Imports the file that `STRIDEWISE_MODEL` names, or each in that directory, in the order of their
//! names. By default those are the importer's test models.
//!
//! Beside `NAME.tflite`, `NAME.inputs` may hold raw inputs, and `NAME.stop` a tensor to stop at.
//! `STRIDEWISE_STOP_AT` also names one.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use stridewise_import::Import;

fn main() {
    if let Err(error) = import_all() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        println!("cargo::rustc-link-arg=-Tlink.x");
    }
}

fn import_all() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let source =
        PathBuf::from(setting("STRIDEWISE_MODEL").unwrap_or("../import/tests/models".into()));
    println!("cargo::rerun-if-changed={}", source.display());
    let (mut modules, mut entries) = (String::new(), String::new());
    for (index, path) in files(&source)?.iter().enumerate() {
        let (name, mut import) = (format!("model_{index}"), Import::open(path)?);
        let stop_file = fs::read_to_string(path.with_extension("stop")).ok();
        if let Some(tensor) = setting("STRIDEWISE_STOP_AT").or(stop_file) {
            import = import.stop_at(&tensor);
        }
        import.build(&name)?;
        let inputs = fs::read(path.with_extension("inputs")).unwrap_or_default();
        fs::write(out.join(format!("{name}.inputs")), inputs)?;
        modules += &format!("pub mod {name} {{ include!(\"{name}/mod.rs\"); }}\n");
        entries += &format!("    ({name}::MODEL, include_bytes!(\"{name}.inputs\")),\n");
    }
    let list = format!("{modules}\npub const MODELS: &[(Model, &[u8])] = &[\n{entries}];\n");
    Ok(fs::write(out.join("models.rs"), list)?)
}

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn files(source: &Path) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    if !source.is_dir() {
        return Ok(vec![source.to_owned()]);
    }
    let mut files =
        source.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "tflite"));
    files.sort();
    Ok(files)
}
