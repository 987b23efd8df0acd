//! Padding and its gradient.

use std::format;
use std::vec::Vec;

use bytemuck::{Pod, bytes_of};

use super::program::{Chip, Indices, Job, Kind, Launch, Program, check_size};
use super::runtime::Call;
use super::{Cuda, Device, DeviceSlice, DeviceSliceMut, Plan, or_filler, widest};
use crate::backend::{Pass, Sealed};
use crate::error::{Arg, Error, PadKind};
use crate::pad::{Kernels, PadMode, PadPlan, Summand};

/// The most bytes in an element, which a thread holds whole.
const LARGEST_ELEMENT: usize = 256;

#[derive(Hash)]
struct Padding<'a> {
    input: &'a [usize],
    output: &'a [usize],
    before: &'a [usize],
    mode: Option<PadKind>,
    /// The size and the alignment of an element.
    element: [usize; 2],
    /// For the gradient, the type that it adds.
    gradient: Option<Kind>,
}

impl<'a> Padding<'a> {
    fn new<T, const R: usize>(plan: &'a PadPlan<T, R>, gradient: Option<Kind>) -> Self {
        let (PadPlan { input, output, before, mode }, element) =
            (plan, [size_of::<T>(), align_of::<T>()]);
        Self { input, output, before, mode: mode.kind(), element, gradient }
    }

    /// The input size, output size and padding before of each axis. Unpadded neighbours are one axis.
    fn axes(&self) -> Vec<[usize; 3]> {
        let mut axes = Vec::<[usize; 3]>::new();
        for ((&input, &output), &before) in self.input.iter().zip(self.output).zip(self.before) {
            match axes.last_mut() {
                Some(last) if last[0] == last[1] && input == output => {
                    *last = [last[0] * input, last[1] * output, 0];
                }
                _ => axes.push([input, output, before]),
            }
        }
        or_filler(axes, [1, 1, 0])
    }
}

impl Job for Padding<'_> {
    fn program(&self, chip: &Chip) -> Result<Program, Error> {
        let [inputs, outputs] =
            [self.input, self.output].map(|shape| shape.iter().product::<usize>());
        check_size(Arg::Output, outputs)?;
        let ([size, align], mut axes) = (self.element, self.axes());
        let written = if self.gradient.is_some() { inputs } else { outputs };
        let mut program = Program::new(outputs as u128);
        if written == 0 || size == 0 {
            return Ok(program);
        }
        if size > LARGEST_ELEMENT {
            return Err(Error::Overflow { arg: Arg::Input });
        }

        let (width, mut lanes) = ((16 / size.next_power_of_two()).max(1), 1);
        if let Some([input, output, _]) = axes.last_mut().filter(|axis| axis[0] == axis[1]) {
            lanes = widest(*input, width);
            (*input, *output) = (*input / lanes, *output / lanes);
        }
        let packs = written / lanes;
        let most = (packs / (4 * chip.threads())).next_power_of_two().min(width / lanes).min(4);
        let repeat = widest(packs, most);

        if let Some(kind) = self.gradient {
            // Unsigned sums wrap.
            let unsigned = Kind { name: if size == 8 { "u64" } else { "u32" }, size };
            program.types(&[
                ("T", kind),
                ("Sum", if kind.is_float() { kind.widened() } else { unsigned }),
            ]);
        } else {
            let word = align.min(8);
            program.code(&format!(
                "struct T {{ u{} words[{}]; }};\ntypedef u32 Sum;\n",
                8 * word,
                size / word
            ));
        }
        let modes = [PadKind::Edge, PadKind::Reflect, PadKind::Symmetric, PadKind::Wrap];
        let mode = modes.iter().position(|&mode| Some(mode) == self.mode).map_or(0, |at| at + 1);
        program.ints(&[("MODE", mode), ("LANES", lanes), ("REPEAT", repeat)]);
        program.indices(&[("PACKS", packs)]);
        program.table("PadAxis", "AXES", axes.into_iter().map(Indices));
        program.code(include_str!("kernels/pad.cu"));
        let entry = if self.gradient.is_some() { "pad_grad" } else { "pad" };
        program.launches.push(Launch::of_threads(entry, packs / repeat));
        Ok(program)
    }
}

impl<T, const R: usize> Sealed<Cuda> for PadPlan<T, R> {}

impl<T: Pod, const R: usize> Plan for PadPlan<T, R> {
    fn prepare(&self, gpu: &mut Cuda, pass: Pass) -> Result<usize, Error> {
        match (pass, Kind::of::<T>()) {
            (Pass::Forward, _) => gpu.compile(&Padding::new(self, None)),
            (Pass::GradInput, Ok(kind)) => gpu.compile(&Padding::new(self, Some(kind))),
            _ => Ok(0),
        }
    }
}

impl<T: Pod> Kernels<T, Device> for Cuda {
    fn pad<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error> {
        let value = if let PadMode::Constant(value) = plan.mode { value } else { T::zeroed() };
        let buffers = [input.address(), output.address()];
        self.run(&Padding::new(plan, None), Call::new(&buffers, &[bytes_of(&value)]))
    }

    fn pad_grad_input<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        grad_output: DeviceSlice<'_, T>,
        grad_input: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Summand,
    {
        let buffers = [grad_output.address(), grad_input.address()];
        self.run(&Padding::new(plan, Some(Kind::of::<T>()?)), Call::new(&buffers, &[]))
    }
}
