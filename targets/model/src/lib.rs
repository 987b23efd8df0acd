//! The modules that `build.rs` imported, and `MODELS`, which lists each with its raw inputs.
#![no_std]

use stridewise_ops::Model;

include!(concat!(env!("OUT_DIR"), "/models.rs"));
