//! From source to machine code, through NVRTC or the cache folder.

use core::ffi::CStr;
use core::hash::{BuildHasher, Hash};
use std::ffi::CString;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::string::String;
use std::vec::Vec;
use std::{format, fs, io, process, thread, vec};

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use crate::error::{CudaFault, Error};

pub struct Compiler {
    /// That of the device, whatever its kernels are limited to.
    pub capability: u32,
    pub cache: Option<PathBuf>,
    pub log: String,
}

impl Compiler {
    pub fn cubin(&mut self, source: &str) -> Result<Vec<u8>, Error> {
        let target = format!("--gpu-architecture=sm_{}", self.capability);
        let options = [&*target, "--std=c++17", "--fmad=false", "-default-device"];
        let Some(folder) = self.cache.clone() else { return self.compile(source, &options) };

        // A file ends in a checksum, so one that is damaged or for another source is made again.
        let path = folder.join(format!("{:016x}.cubin", digest((source, options))));
        let checksum = |cubin: &[u8]| digest((source, options, cubin)).to_le_bytes();
        if let Ok(file) = fs::read(&path)
            && let Some((cubin, sum)) = file.split_last_chunk()
            && checksum(cubin) == *sum
        {
            return Ok(cubin.to_vec());
        }
        let cubin = self.compile(source, &options)?;
        let file = [&cubin[..], &checksum(&cubin)].concat();
        save(&folder, &path, &file).map_err(|_| CudaFault::Cache)?;
        Ok(cubin)
    }

    fn compile(&mut self, source: &str, options: &[&str]) -> Result<Vec<u8>, Error> {
        // SAFETY: this only loads NVRTC's library, without which cudarc would panic.
        if !unsafe { sys::is_culib_present() } {
            return Err(CudaFault::NoCompiler.into());
        }
        let source = CString::new(source).map_err(|_| Error::Internal)?;
        Ok(self.run_nvrtc(&source, options).map_err(|_| CudaFault::Compile)?)
    }

    fn run_nvrtc(&mut self, source: &CStr, options: &[&str]) -> Result<Vec<u8>, NvrtcError> {
        let program = result::create_program(source, None)?;
        // SAFETY: the program lives until the last line, and `cubin` has the size that NVRTC gave.
        unsafe {
            let cubin = result::compile_program(program, options).and_then(|()| {
                let mut size = 0;
                sys::nvrtcGetCUBINSize(program, &mut size).result()?;
                let mut cubin = vec![0_u8; size];
                sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
            });
            if cubin.is_err() {
                let log = result::get_program_log(program).unwrap_or_default();
                let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
                self.log = log.trim_end_matches('\0').into();
            }
            result::destroy_program(program).and(cubin)
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Writes the file whole or not at all, as other processes may be reading the folder.
fn save(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let writer = digest((process::id(), thread::current().id()));
    let draft = path.with_extension(format!("{writer:x}"));
    fs::create_dir_all(folder)?;
    fs::write(&draft, bytes)?;
    fs::rename(draft, path)
}
