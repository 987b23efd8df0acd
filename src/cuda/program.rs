//! What an operation asks of the GPU: source with its constants filled in, and launches.

use core::any::TypeId;
use core::fmt::{self, Display};
use core::hash::Hash;
use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use crate::error::{Arg, Error};

/// What the choice of a kernel depends on.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Chip {
    /// The compute capability, times ten.
    pub capability: u32,
    pub multiprocessors: usize,
    /// The most bytes that a block may have.
    pub shared_memory: usize,
    pub tf32: bool,
}

impl Chip {
    /// Whether it has `mma.sync` and `cp.async`.
    pub fn is_ampere(&self) -> bool {
        self.capability >= 80
    }

    /// About how many threads hide the latency of memory.
    pub fn threads(&self) -> usize {
        self.multiprocessors * 512
    }
}

/// Work that has kernels of its own. Its hash feeds in all that they depend on.
pub trait Job: Hash {
    fn program(&self, chip: &Chip) -> Result<Program, Error>;
}

/// An element type, under the name that the kernels know it by.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub size: usize,
}

impl Kind {
    pub const I8: Self = Self { name: "i8", size: 1 };
    pub const I32: Self = Self { name: "i32", size: 4 };
    pub const I64: Self = Self { name: "i64", size: 8 };
    pub const F32: Self = Self { name: "f32", size: 4 };

    pub fn of<T: 'static>() -> Result<Self, Error> {
        macro_rules! find {
            ($($type:ident)*) => {$(
                if TypeId::of::<T>() == TypeId::of::<$type>() {
                    return Ok(Self { name: stringify!($type), size: size_of::<T>() });
                }
            )*};
        }
        find!(f32 f64 i8 u8 i16 u16 i32 u32 i64 u64);
        #[cfg(feature = "half")]
        {
            use half::{bf16, f16};
            find!(f16 bf16);
        }
        Err(Error::Unsupported { arg: Arg::Input })
    }

    pub fn is_float(self) -> bool {
        self.name.contains('f')
    }

    /// The type that it is compared and, if it is a float, summed in.
    pub fn widened(self) -> Self {
        match (self.size < 4, self.is_float()) {
            (true, true) => Self::F32,
            (true, false) => Self::I32,
            (false, _) => self,
        }
    }

    /// How many make the widest access to memory.
    pub fn per_vector(self) -> usize {
        16 / self.size
    }
}

/// One kernel of a program, which calls the device function `entry`.
#[derive(Clone, Copy)]
pub struct Launch {
    pub entry: &'static str,
    pub blocks: usize,
    pub threads: usize,
    /// Bytes of shared memory.
    pub shared: usize,
    /// How many blocks the registers of a multiprocessor must have room for.
    pub resident: usize,
}

impl Launch {
    pub fn new(entry: &'static str, blocks: usize, threads: usize) -> Self {
        Self { entry, blocks, threads, shared: 0, resident: 1 }
    }

    /// At least `threads` threads that do not work together.
    pub fn of_threads(entry: &'static str, threads: usize) -> Self {
        Self { resident: 6, ..Self::new(entry, threads.div_ceil(128), 128) }
    }
}

pub struct Program {
    /// Whether offsets need 64 bits.
    wide: bool,
    text: String,
    pub launches: Vec<Launch>,
    /// Bytes of scratch.
    pub scratch: usize,
}

impl Program {
    /// A program in which no offset or position has a magnitude above `largest`.
    pub fn new(largest: u128) -> Self {
        Self { wide: largest >= 1 << 30, text: String::new(), launches: vec![], scratch: 0 }
    }

    /// The bytes of an `Index`.
    pub fn index_size(&self) -> usize {
        if self.wide { 8 } else { 4 }
    }

    /// Adds source, which may use what came before it.
    pub fn code(&mut self, code: &str) {
        self.text += code;
    }

    pub fn types(&mut self, types: &[(&str, Kind)]) {
        for (name, kind) in types {
            self.code(&format!("typedef {} {name};\n", kind.name));
        }
    }

    pub fn flags(&mut self, flags: &[(&str, bool)]) {
        for (name, value) in flags {
            self.code(&format!("constexpr bool {name} = {value};\n"));
        }
    }

    /// Small numbers, such as the size of a tile.
    pub fn ints(&mut self, ints: &[(&str, usize)]) {
        for (name, value) in ints {
            self.code(&format!("constexpr int {name} = {value};\n"));
        }
    }

    /// Sizes and steps. A negative one is in two's complement.
    pub fn indices(&mut self, indices: &[(&str, usize)]) {
        for &(name, value) in indices {
            self.code(&format!("constexpr Index {name} = {};\n", Indices([value])));
        }
    }

    /// An array of a structure, each of whose `rows` lists its fields.
    pub fn table(&mut self, of: &str, name: &str, rows: impl IntoIterator<Item: Display>) {
        self.code(&format!("__device__ constexpr {of} {name}[] = {{\n"));
        rows.into_iter().for_each(|row| self.code(&format!("    {{{row}}},\n")));
        self.code("};\n");
    }

    /// The whole source. Unless `aligned`, a buffer may start off a multiple of 16 bytes.
    pub fn source(&self, aligned: bool) -> String {
        let index = if self.wide { "u64" } else { "u32" };
        let settings = format!("typedef {index} Index;\nconstexpr bool ALIGNED = {aligned};\n");
        let (ptx, base) = (include_str!("kernels/ptx.cu"), include_str!("kernels/base.cu"));
        let entries = self.launches.iter().map(|Launch { entry, threads, resident, .. }| {
            format!(
                "extern \"C\" __global__ void __launch_bounds__({threads}, {resident}) \
                 {entry}_kernel(const Args args) {{ {entry}(args); }}\n"
            )
        });
        [ptx, &settings, base, &self.text, &entries.collect::<String>()].concat()
    }
}

/// Prints as a list of `Index` constants.
pub struct Indices<const N: usize>(pub [usize; N]);

impl<const N: usize> Display for Indices<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, &value)| {
            write!(f, "{}(Index){}ll", if at > 0 { ", " } else { "" }, value as isize)
        })
    }
}

/// Refuses a tensor that no GPU could hold, which leaves room for the arithmetic on its size.
pub fn check_size(arg: Arg, len: usize) -> Result<(), Error> {
    if (len as u64) < 1 << 44 { Ok(()) } else { Err(Error::Overflow { arg }) }
}

/// How many turns of a loop over `count` taps to unroll.
pub fn unrolled(count: usize) -> usize {
    if count <= 64 { count.max(1) } else { 8 }
}
