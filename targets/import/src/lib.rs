//! Turns a `.tflite` model into a Rust module that runs it with stridewise.
//!
//! In `build.rs`:
//!
//! ```no_run
//! use stridewise_import::{Error, Import};
//!
//! fn main() -> Result<(), Error> {
//!     Import::open("keywords.tflite")?.build("keywords")
//! }
//! ```
//!
//! The firmware depends on `stridewise-ops`, and includes `keywords/mod.rs` from `OUT_DIR`.
//! `docs/models.md` describes that module, and lists the operators.
#![deny(missing_docs)]
#![forbid(unsafe_code)]

/// Returns an error with this message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error(format!($($message)*))) };
}

/// Returns an error with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            refuse!($($message)*);
        }
    };
}

mod arena;
mod emit;
mod file;
mod goal;
mod graph;
mod lower;
mod names;
mod strips;
mod table;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

/// The most bytes that a model may have.
pub const MAX_FILE_LEN: usize = 64 << 20;
/// The most operators that a model may have.
pub const MAX_OPERATORS: usize = 4096;
/// The most tensors that a model may have.
pub const MAX_TENSORS: usize = 4 * MAX_OPERATORS;
/// The most inputs and outputs that a model may have together.
pub const MAX_PORTS: usize = 256;
/// The most bytes that one tensor, and all that are alive at once, may take.
pub const MAX_ARENA_LEN: usize = 256 << 20;

/// A model file, and how much of it to import.
#[derive(Clone)]
#[must_use]
pub struct Import {
    bytes: Vec<u8>,
    path: Option<PathBuf>,
    stop_at: Option<String>,
    arena_goal: Option<usize>,
}

impl Import {
    /// Reads the file at `path`.
    ///
    /// # Errors
    ///
    /// It cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = |file: File| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes);
        File::open(path).and_then(read).map_err(failed_at(path))?;
        Ok(Self { path: Some(path.to_owned()), ..Self::from_bytes(bytes) })
    }

    /// Takes a file that is in memory.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), path: None, stop_at: None, arena_goal: None }
    }

    /// Makes a tensor the only output, and leaves out every operator that it does not need.
    ///
    /// `name` is the tensor's whole name, or a part of it that no other computed tensor's has.
    pub fn stop_at(self, name: &str) -> Self {
        Self { stop_at: Some(name.to_owned()), ..self }
    }

    /// Aims for an arena of at most this many bytes, in place of a little under TensorFlow Lite
    /// Micro's or 6 KiB, whichever is more. Integer convolutions keep their scratch within it if they
    /// can, and are slower for having little. With `usize::MAX` each takes what it runs quickest in.
    pub fn arena_goal(self, bytes: usize) -> Self {
        Self { arena_goal: Some(bytes.min(2 * MAX_ARENA_LEN)), ..self }
    }

    /// Translates the model.
    ///
    /// # Errors
    ///
    /// The file is corrupt or past a limit, it needs an operator or a type that is not supported,
    /// or no single tensor has the name to stop at.
    pub fn module(&self) -> Result<Module> {
        let fitted = file::read(&self.bytes, |model| {
            goal::fit(
                |padded| lower::graph(model, self.stop_at.as_deref(), padded),
                self.arena_goal,
            )
        });
        let module = fitted.map(|(graph, arena)| emit::module(&graph, &arena));
        module.map_err(|error| match &self.path {
            Some(path) => error.at(path.display()),
            None => error,
        })
    }

    /// For a build script: writes the module into the directory `name` of `OUT_DIR`, and has Cargo
    /// watch the model's file.
    ///
    /// # Errors
    ///
    /// Those of [`module`](Self::module) and [`Module::write`], or `OUT_DIR` is not set.
    pub fn build(&self, name: &str) -> Result<()> {
        let Some(out) = env::var_os("OUT_DIR") else {
            refuse!("OUT_DIR is not set: outside a build script, use `Module::write`")
        };
        if let Some(path) = &self.path {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        self.module()?.write(Path::new(&out).join(name))
    }
}

/// The Rust source of a model, and the files of weights that it includes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    source: String,
    files: Vec<(String, Vec<u8>)>,
}

impl Module {
    /// The text of `mod.rs`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Writes `mod.rs` and the weights into `directory`, which it makes if need be.
    ///
    /// # Errors
    ///
    /// A file cannot be written.
    pub fn write(&self, directory: impl AsRef<Path>) -> Result<()> {
        let directory = directory.as_ref();
        fs::create_dir_all(directory).map_err(failed_at(directory))?;
        let files = self.files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()));
        files.chain([("mod.rs", self.source.as_bytes())]).try_for_each(|(name, bytes)| {
            let path = directory.join(name);
            fs::write(&path, bytes).map_err(failed_at(&path))
        })
    }
}

/// Why a model was not imported. `Debug` prints the message too, as `main` uses that.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(String);

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn at(self, place: impl fmt::Display) -> Self {
        Self(format!("{place}: {self}"))
    }
}

fn failed_at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error(error.to_string()).at(path.display())
}

impl From<stridewise::Error> for Error {
    fn from(error: stridewise::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<stridewise_ops::Error> for Error {
    fn from(error: stridewise_ops::Error) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
