//! Max and average pooling, and their gradients, which gather.

use std::format;
use std::vec::Vec;

use super::memory::Address;
use super::program::{Chip, Indices, Job, Kind, Launch, Program, check_size, unrolled};
use super::runtime::Call;
use super::{Cuda, Device, DeviceSlice, DeviceSliceMut, Plan, or_filler, widest};
use crate::backend::{Pass, Sealed};
use crate::element::Float;
use crate::error::{Arg, Error};
use crate::pool::{ArgmaxIndex, AvgPoolPlan, Kernels, MaxPoolPlan, PoolElement};
use crate::window::Axis;

/// Where windows do not overlap and are no larger, each input finds its window's winner itself.
const LARGEST_REPEATED_WINDOW: usize = 9;

#[derive(Clone, Copy, Hash)]
enum Rule {
    Average {
        counts_padding: bool,
    },
    /// `samples` are the lengths that an argmax indexes, and `argmax` its type if there is one.
    Max {
        samples: [usize; 2],
        argmax: Option<Kind>,
    },
}

#[derive(Hash)]
struct Pool<'a> {
    axes: &'a [Axis],
    kind: Kind,
    rule: Rule,
    pass: Pass,
}

impl<'a> Pool<'a> {
    fn max<T: PoolElement, const R: usize>(
        plan: &'a MaxPoolPlan<T, R>,
        pass: Pass,
        argmax: Option<Kind>,
    ) -> Result<Self, Error> {
        let rule = Rule::Max { samples: plan.sample_lens(), argmax };
        Ok(Self { axes: plan.axes(), kind: Kind::of::<T>()?, rule, pass })
    }

    fn average<T: PoolElement, const R: usize>(
        plan: &'a AvgPoolPlan<T, R>,
        pass: Pass,
    ) -> Result<Self, Error> {
        let rule = Rule::Average { counts_padding: plan.counts_padding() };
        Ok(Self { axes: plan.axes(), kind: Kind::of::<T>()?, rule, pass })
    }

    /// The axes without the numbers that have no effect. Unpooled neighbours are one axis.
    fn merged_axes(&self) -> Vec<Axis> {
        let mut axes = Vec::<Axis>::new();
        for &axis in self.axes {
            let stride = if axis.output > 1 { axis.stride } else { 1 };
            let dilation = if axis.window > 1 { axis.dilation } else { 1 };
            let axis = Axis { stride, dilation, ..axis };
            match axes.last_mut() {
                Some(last) if is_unpooled(last) && is_unpooled(&axis) => {
                    *last = Axis::identity(last.input * axis.input);
                }
                _ => axes.push(axis),
            }
        }
        or_filler(axes, Axis::identity(1))
    }

    /// The type that windows are compared or summed in.
    fn sum(&self, axes: &[Axis]) -> Result<Kind, Error> {
        if self.kind.is_float() || matches!(self.rule, Rule::Max { .. }) {
            return Ok(self.kind.widened());
        }
        let room = |bits: usize| 1_usize << (bits - 1 - 8 * self.kind.size);
        if product(axes, real_taps) > room(64) {
            return Err(Error::Overflow { arg: Arg::Window });
        }
        let small = self.kind.size < 4 && product(axes, |axis| axis.window) < room(31);
        Ok(if small { Kind::I32 } else { Kind::I64 })
    }
}

fn is_unpooled(axis: &Axis) -> bool {
    *axis == Axis::identity(axis.input)
}

fn product(axes: &[Axis], size: impl Fn(&Axis) -> usize) -> usize {
    axes.iter().map(size).fold(1, usize::saturating_mul)
}

/// The most taps of a window that fall on the input.
fn real_taps(axis: &Axis) -> usize {
    axis.window.min(axis.input.div_ceil(axis.dilation)).max(1)
}

/// How many windows to try for those that hold an input: consecutive ones, or one for each tap.
fn holders(axis: &Axis) -> usize {
    consecutive_holders(axis).min(axis.window)
}

fn consecutive_holders(axis: &Axis) -> usize {
    axis.reach().div_ceil(axis.stride).min(axis.output)
}

/// How the elements of a pool are dealt to threads, as `pool.cu` describes.
struct Deal {
    lanes: usize,
    team: usize,
    /// For the output, and for the input's gradient.
    repeats: [usize; 2],
}

impl Deal {
    fn new(axes: &[Axis], kind: Kind, pass: Pass, chip: &Chip) -> Self {
        let (inputs, outputs) =
            (product(axes, |axis| axis.input), product(axes, |axis| axis.output));
        let (taps, written) =
            (product(axes, real_taps), if pass == Pass::GradInput { inputs } else { outputs });
        // Wide accesses come second to having enough threads.
        let affordable = |len: usize| (len / chip.threads()).next_power_of_two();
        let width = kind.per_vector().min(8);
        let inner = axes.last().filter(|axis| is_unpooled(axis)).map_or(1, |axis| axis.input);
        let lanes = widest(inner, width.min(affordable(4 * written).max(4 / kind.size)));

        let idle = (chip.threads() / 4 * lanes / outputs.max(1)).next_power_of_two();
        // A team also makes the reads of a long contiguous window neighbours.
        let along = axes.last().map_or(1, real_taps).next_power_of_two() / 2;
        let team =
            if taps < 32 { 1 } else { idle.max(along).min((taps / 8).next_power_of_two()).min(32) };
        let repeat = |len: usize, reads: usize| {
            let most = (width.min(4) / lanes).min(affordable(len / lanes / 4));
            if reads <= 9 { widest(len / lanes, most) } else { 1 }
        };
        Self {
            lanes,
            team,
            repeats: [repeat(outputs, taps), repeat(inputs, product(axes, holders))],
        }
    }
}

impl Job for Pool<'_> {
    fn program(&self, chip: &Chip) -> Result<Program, Error> {
        let axes = self.merged_axes();
        let (inputs, outputs) =
            (product(&axes, |axis| axis.input), product(&axes, |axis| axis.output));
        check_size(Arg::Input, inputs)?;
        check_size(Arg::Output, outputs)?;
        let padded = |axis: &Axis| axis.input + (axis.before + axis.after) as usize;
        let extents = axes.iter().map(|axis| padded(axis) + axis.reach() + axis.stride);
        let (taps, candidates) = (product(&axes, real_taps), product(&axes, holders));
        let Deal { lanes, team, repeats } = Deal::new(&axes, self.kind, self.pass, chip);
        let threads = outputs.saturating_mul(team);
        let mut program = Program::new(extents.chain([inputs, threads]).max().unwrap_or(0) as u128);
        let written = if self.pass == Pass::GradInput { inputs } else { outputs };
        if written == 0 {
            return Ok(program);
        }

        let (counts_padding, samples, argmax) = match self.rule {
            Rule::Average { counts_padding } => (counts_padding, None, None),
            Rule::Max { samples, argmax } => (false, Some(samples), argmax),
        };
        let (is_max, saved) = (samples.is_some(), argmax.is_some());
        let repeated = candidates <= 1 && taps <= LARGEST_REPEATED_WINDOW;
        let noted = is_max && self.pass == Pass::GradInput && !saved && !repeated;
        program.types(&[
            ("T", self.kind),
            ("Sum", self.sum(&axes)?),
            ("Argmax", argmax.unwrap_or(Kind::I64)),
        ]);
        program.flags(&[("COUNTS_PADDING", counts_padding), ("SAVED", saved), ("NOTED", noted)]);
        program.ints(&[
            ("LANES", lanes),
            ("TEAM", team),
            ("REPEAT", repeats[0]),
            ("GRAD_REPEAT", repeats[1]),
            ("TAPS_UNROLLED", unrolled(taps.div_ceil(team))),
            ("HOLDERS_UNROLLED", unrolled(candidates)),
        ]);
        let [sample_inputs, sample_outputs] = samples.unwrap_or([1, 1]);
        program.indices(&[
            ("INPUT_LEN", inputs),
            ("OUTPUT_LEN", outputs),
            ("TAP_COUNT", taps),
            ("HOLDER_COUNT", candidates),
            ("SAMPLE_INPUTS", sample_inputs.max(1)),
            ("SAMPLE_OUTPUTS", sample_outputs.max(1)),
        ]);
        let rows = axes.iter().map(|axis| {
            let Axis { input, output, window, stride, dilation, before, .. } = *axis;
            let place = Indices([input, output.max(1), window, stride, dilation, before as usize]);
            let counts = Indices([padded(axis), real_taps(axis), holders(axis).max(1)]);
            format!("{place}, {counts}, {}", holders(axis) < consecutive_holders(axis))
        });
        program.table("PoolAxis", "AXES", rows);
        program.code(include_str!("kernels/pool.cu"));
        program.code(if is_max {
            include_str!("kernels/max_pool.cu")
        } else {
            include_str!("kernels/avg_pool.cu")
        });

        let over_outputs = |entry| Launch::of_threads(entry, outputs / lanes / repeats[0] * team);
        let over_inputs = |entry| Launch::of_threads(entry, inputs / lanes / repeats[1]);
        if outputs > 0 && self.pass != Pass::Forward && (saved || noted) {
            program.launches.push(over_outputs(if saved {
                "check_argmax"
            } else {
                "note_winners"
            }));
        }
        program.launches.push(match (is_max, self.pass) {
            (true, Pass::GradInput) => over_inputs("max_pool_grad"),
            (true, Pass::GradGrad) => over_outputs("max_pool_grad_grad"),
            (true, _) => over_outputs("max_pool"),
            (false, Pass::GradInput) => over_inputs("avg_pool_grad"),
            (false, _) => over_outputs("avg_pool"),
        });
        program.scratch = if noted { outputs.saturating_mul(program.index_size()) } else { 0 };
        Ok(program)
    }
}

impl<T, const R: usize> Sealed<Cuda> for MaxPoolPlan<T, R> {}

impl<T: PoolElement, const R: usize> Plan for MaxPoolPlan<T, R> {
    fn prepare(&self, gpu: &mut Cuda, pass: Pass) -> Result<usize, Error> {
        if pass == Pass::GradFilter || pass != Pass::Forward && T::INTEGER {
            return Ok(0);
        }
        [None, Some(Kind::of::<u32>()?), Some(Kind::I64)]
            .into_iter()
            .try_fold(0, |most, argmax| Ok(gpu.compile(&Pool::max(self, pass, argmax)?)?.max(most)))
    }
}

impl<T, const R: usize> Sealed<Cuda> for AvgPoolPlan<T, R> {}

impl<T: PoolElement, const R: usize> Plan for AvgPoolPlan<T, R> {
    fn prepare(&self, gpu: &mut Cuda, pass: Pass) -> Result<usize, Error> {
        let exists = pass == Pass::Forward || pass == Pass::GradInput && !T::INTEGER;
        if exists { gpu.compile(&Pool::average(self, pass)?) } else { Ok(0) }
    }
}

const NONE: Address<'_> = Address::NULL;

impl Cuda {
    /// `buffers` are the input, the gradient to read, the tensor to write and the argmax.
    fn pool(&mut self, pool: &Pool<'_>, buffers: [Address<'_>; 4]) -> Result<(), Error> {
        if matches!(pool.rule, Rule::Max { argmax: Some(_), .. }) && pool.pass != Pass::Forward {
            self.runtime.watch();
        }
        self.run(pool, Call::new(&buffers, &[]))
    }
}

impl<T> Kernels<T, Device> for Cuda {
    fn max_pool<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        self.pool(
            &Pool::max(plan, Pass::Forward, None)?,
            [input.address(), NONE, output.address(), NONE],
        )
    }

    fn max_pool_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
        argmax: DeviceSliceMut<'_, I>,
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        let pool = Pool::max(plan, Pass::Forward, Some(Kind::of::<I>()?))?;
        self.pool(&pool, [input.address(), NONE, output.address(), argmax.address()])
    }

    fn max_pool_grad<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: DeviceSlice<'_, T>,
        grad: DeviceSlice<'_, T>,
        out: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let pool = Pool::max(plan, Pass::GradInput, None)?;
        self.pool(&pool, [input.address(), grad.address(), out.address(), NONE])
    }

    fn max_pool_grad_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        argmax: DeviceSlice<'_, I>,
        grad: DeviceSlice<'_, T>,
        out: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let pool = Pool::max(plan, Pass::GradInput, Some(Kind::of::<I>()?))?;
        self.pool(&pool, [NONE, grad.address(), out.address(), argmax.address()])
    }

    fn max_pool_grad_grad<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: DeviceSlice<'_, T>,
        grad: DeviceSlice<'_, T>,
        out: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let pool = Pool::max(plan, Pass::GradGrad, None)?;
        self.pool(&pool, [input.address(), grad.address(), out.address(), NONE])
    }

    fn max_pool_grad_grad_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        argmax: DeviceSlice<'_, I>,
        grad: DeviceSlice<'_, T>,
        out: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let pool = Pool::max(plan, Pass::GradGrad, Some(Kind::of::<I>()?))?;
        self.pool(&pool, [NONE, grad.address(), out.address(), argmax.address()])
    }

    fn avg_pool<const R: usize>(
        &mut self,
        plan: &AvgPoolPlan<T, R>,
        input: DeviceSlice<'_, T>,
        output: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        self.pool(
            &Pool::average(plan, Pass::Forward)?,
            [input.address(), NONE, output.address(), NONE],
        )
    }

    fn avg_pool_grad<const R: usize>(
        &mut self,
        plan: &AvgPoolPlan<T, R>,
        grad: DeviceSlice<'_, T>,
        out: DeviceSliceMut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float,
    {
        self.pool(
            &Pool::average(plan, Pass::GradInput)?,
            [NONE, grad.address(), out.address(), NONE],
        )
    }
}
