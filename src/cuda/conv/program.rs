//! The programs of a convolution: which kernel runs a nest, and what surrounds it.

use super::nest::{Nest, Y};
use super::{depthwise, gemm};
use crate::conv::{ConvElement, ConvGeometry};
use crate::cuda::program::{Chip, Job, Kind, Launch, Program, check_size};
use crate::cuda::runtime::MOST_ARGS;
use crate::cuda::widest;
use crate::error::{Arg, Error};

/// The most phases of an axis, each of which is a line of source.
const MOST_PHASES: usize = 1 << 16;

/// The types of a convolution's tensors.
#[derive(Clone, Copy, Hash)]
pub struct Kinds {
    pub element: Kind,
    pub weight: Kind,
    pub bias: Kind,
}

impl Kinds {
    pub fn of<T: ConvElement>() -> Result<Self, Error> {
        let (element, weight) = (Kind::of::<T>()?, Kind::of::<T::Filter>()?);
        Ok(Self { element, weight, bias: Kind::of::<T::Bias>()? })
    }

    pub fn sum(self) -> Kind {
        self.bias.widened()
    }

    /// A program that has the constants of `nest`, and sums in `splits` parts.
    pub fn program(self, nest: &Nest, splits: usize) -> Program {
        let mut program = Program::new(nest.largest());
        let Self { element, weight, bias } = self;
        program.types(&[("T", element), ("Weight", weight), ("Bias", bias), ("Sum", self.sum())]);
        program.ints(&[("SPLITS", splits)]);
        nest.declare(&mut program);
        program.code(include_str!("../kernels/nest.cu"));
        program
    }

    /// Ends a program with the launch that adds up its splits, if it has several.
    pub fn combine(self, program: &mut Program, len: usize, splits: usize, chip: &Chip) {
        const THREADS: usize = 256;
        if splits == 1 {
            return;
        }
        let width = widest(len, if len * splits >= 16 * chip.threads() { 4 } else { 1 });
        let idle = (2 * chip.threads() * width / len).next_power_of_two();
        let combiners = idle.min((splits / 4).next_power_of_two()).min(32);
        program.ints(&[
            ("COMBINE_THREADS", THREADS),
            ("COMBINERS", combiners),
            ("COMBINE_WIDTH", width),
        ]);
        program.code(include_str!("../kernels/combine.cu"));
        let blocks = (len / width).div_ceil(THREADS / combiners);
        let shared = THREADS * width * self.sum().size;
        program.launches.push(Launch { shared, ..Launch::new("combine", blocks, THREADS) });
        program.scratch = len * splits * self.sum().size;
    }
}

#[derive(Clone, Copy, Hash, PartialEq)]
pub enum Task {
    Convolve,
    /// The gradient of the bias.
    SumChannels,
    /// The check that no integer sum can overflow.
    CheckSums,
}

#[derive(Hash)]
pub struct Convolution<const R: usize> {
    pub geometry: ConvGeometry<R>,
    pub kinds: Kinds,
    pub task: Task,
}

impl<const R: usize> Job for Convolution<R> {
    fn program(&self, chip: &Chip) -> Result<Program, Error> {
        let Self { geometry: conv, kinds, task } = self;
        let (len, [channels]) = (conv.output.len(), conv.bias_shape());
        check_size(Arg::Input, conv.input.len())?;
        check_size(Arg::Filter, conv.filter.len())?;
        check_size(Arg::Output, len)?;
        if len > 0
            && conv.axes().iter().any(|axis| axis.input_dilation.min(axis.output) > MOST_PHASES)
        {
            return Err(Error::Overflow { arg: Arg::Stride });
        }
        Ok(match task {
            Task::Convolve if len > 0 => convolve(Nest::new(conv), *kinds, chip),
            Task::SumChannels if channels > 0 => {
                let nest = Nest::channel_sums(len, channels, conv.output.steps()[R - 1]);
                depthwise::program(nest, *kinds, chip)
            }
            Task::CheckSums if channels > 0 => check_sums(&Nest::of_weights(conv), *kinds),
            _ => Program::new(0),
        })
    }
}

fn convolve(nest: Nest, kinds: Kinds, chip: &Chip) -> Program {
    let narrow = nest.columns.size == 1 || nest.groups.size > 1 && nest.columns.size < 4;
    if narrow { depthwise::program(nest, kinds, chip) } else { gemm::program(&nest, kinds, chip) }
}

fn check_sums(nest: &Nest, kinds: Kinds) -> Program {
    let mut program = kinds.program(nest, 1);
    program.table("Dim", "TAPS", &nest.taps);
    program.code(include_str!("../kernels/overflow.cu"));
    program.launches.push(Launch::new("check_sums", nest.lens[Y], 32));
    program
}

/// Writes a table of multipliers, so many at a time.
#[derive(Hash)]
pub struct WriteScales;

impl WriteScales {
    pub const CAPACITY: usize = MOST_ARGS / 8 - 32;
}

impl Job for WriteScales {
    fn program(&self, _: &Chip) -> Result<Program, Error> {
        let mut program = Program::new(0);
        program.ints(&[("CAPACITY", Self::CAPACITY)]);
        program.code(include_str!("../kernels/scales.cu"));
        program.launches.push(Launch::new("write_scales", 1, Self::CAPACITY));
        Ok(program)
    }
}

/// Bytes of scratch, with no kernel.
#[derive(Hash)]
pub struct Room(pub usize);

impl Job for Room {
    fn program(&self, _: &Chip) -> Result<Program, Error> {
        let mut program = Program::new(0);
        program.scratch = self.0;
        Ok(program)
    }
}
