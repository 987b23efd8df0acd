//! Runs one call on the best of a schedule's nests, with weights that are plain or packed.

use core::sync::atomic::AtomicBool;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::compute::MathOf;
use super::driver::{Driver, Job, Source};
use super::nest::{Dim, Nest};
use super::pack::{Panels, Plain};
use super::recast::{self, Byte, Raw, Wide};
use super::schedule::{Route, Schedule, packed_dense_driver};
use super::{integer, split};
use crate::arch::{self, Dot, Math, Multiply, Pairs, Singles};
use crate::conv::{ConvElement, Ends, Packed, Storage};
use crate::cpu::workers::Workers;
use crate::error::Error;

/// Convolves with weights that are packed into scratch, a box at a time.
#[cfg_attr(target_os = "none", inline(always))]
pub fn convolve_plain<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    schedule: &Schedule<T, R>,
    input: &[T],
    weights: &Plain<'_, T>,
    ends: Ends<T>,
    output: &mut [T],
) -> Result<(), Error> {
    let scratch = schedule.scratch_len();
    if const { integer::serves::<T>() } {
        let scratch = workers.scratch(scratch)?;
        return integer::convolve_plain(schedule, input, weights, &ends, output, scratch);
    }
    let Route::Boxes { kernel, .. } = schedule.route else { return Err(Error::Internal) };
    Call { kernel, driver: Job::general, input, ends, scratch }
        .choose(workers, schedule, *weights, output)
}

/// Convolves with the weights of `layer`, whose own schedule packs them alike.
#[inline]
pub fn convolve_packed<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    schedule: &Schedule<T, R>,
    layer: &Packed<T, R, impl Storage>,
    input: &[T],
    output: &mut [T],
) -> Result<(), Error> {
    let bytes = layer.buffer.bytes().get(layer.start..).ok_or(Error::Misaligned)?;
    if const { integer::serves::<T>() } {
        return integer::convolve_packed(workers, schedule, (input, &layer.ends), bytes, output);
    }
    let Route::Boxes { kernel, packed_driver: driver } = schedule.route else {
        return Err(Error::Internal);
    };
    let (ends, scratch) = (layer.ends, schedule.packed_scratch_len());
    Call { kernel, driver, input, ends, scratch }.choose(workers, schedule, bytes, output)
}

/// Weights for each of a schedule's nests, which take them in the order of packing.
trait Supply<'a> {
    const PACKED: bool;

    fn next<U: ConvElement>(&mut self, nest: &Nest) -> Result<Source<'a, U>, Error>;
}

impl<'a, T: ConvElement> Supply<'a> for Plain<'a, T> {
    const PACKED: bool = false;

    #[inline(always)]
    fn next<U: ConvElement>(&mut self, _: &Nest) -> Result<Source<'a, U>, Error> {
        Ok(Source::Plain(self.recast().ok_or(Error::Internal)?, |plain, simd, block, place, to| {
            plain.prepare(simd, block, place, to)
        }))
    }
}

impl<'a> Supply<'a> for &'a [u8] {
    const PACKED: bool = true;

    #[inline(always)]
    fn next<U: ConvElement>(&mut self, nest: &Nest) -> Result<Source<'a, U>, Error> {
        Panels::read(nest, self).map(Source::Packed).ok_or(Error::Misaligned)
    }
}

/// What a nest is run with, but for its weights.
#[derive(Clone, Copy)]
struct Call<'a, T: ConvElement> {
    kernel: Multiply<MathOf<T>>,
    driver: Driver<T>,
    input: &'a [T],
    ends: Ends<T>,
    scratch: usize,
}

impl<'a, T: ConvElement> Call<'a, T> {
    /// Runs the quickest nest that the processor has the instructions for.
    #[inline(always)]
    fn choose<'w, S: Supply<'w>, const R: usize>(
        self,
        workers: &mut impl Workers,
        schedule: &Schedule<T, R>,
        mut weights: S,
        output: &mut [T],
    ) -> Result<(), Error> {
        let direct = weights.next(&schedule.nest)?;
        if const { recast::serves::<T>() } {
            let (winograd, has_dot) = (schedule.winograd(), Dot::runs_on(workers.simd()));
            if const { Singles::EXISTS } && schedule.nest.depthwise {
                if let Some(nest) = schedule.dot().filter(|_| has_dot) {
                    let (source, call) =
                        (weights.next(nest)?, self.recast::<Raw>(Singles::DEPTHWISE));
                    return call.run(workers, nest, source, cast_slice_mut(output)).map(drop);
                }
            } else if let Some(nest) = schedule.dot() {
                let (source, mut call) = (weights.next(nest)?, self.recast::<Byte>(Dot::DENSE));
                if const { S::PACKED } {
                    call.driver = packed_dense_driver(nest);
                }
                if has_dot && !(S::PACKED && winograd.is_some_and(|nest| nest.beats_dot)) {
                    return call.run(workers, nest, source, cast_slice_mut(output)).map(drop);
                }
            }
            if let Some(nest) = winograd {
                let (source, call) = (weights.next(nest)?, self.recast::<Wide>(Pairs::DENSE));
                return call.run(workers, nest, source, cast_slice_mut(output)).map(drop);
            }
        } else if let Some(nest) = schedule.winograd()
            && (Self { driver: Job::general, ..self }).run(
                workers,
                nest,
                weights.next(nest)?,
                output,
            )?
        {
            return Ok(());
        }
        self.run(workers, &schedule.nest, direct, output).map(drop)
    }

    /// The same call in other arithmetic. See [`recast`].
    fn recast<U: ConvElement>(self, kernel: Multiply<MathOf<U>>) -> Call<'a, U> {
        let Ends { input_zero_point, output_zero_point, clamp } = self.ends;
        Call {
            kernel,
            driver: Job::general,
            input: cast_slice(self.input),
            ends: Ends { input_zero_point, output_zero_point, clamp: clamp.map(cast) },
            scratch: self.scratch,
        }
    }

    /// Runs every task of `nest`, and returns whether the output stands. It does not where
    /// Winograd's algorithm met a NaN or an infinity, which it spreads over a whole tile.
    #[inline(always)]
    fn run<const R: usize>(
        self,
        workers: &mut impl Workers,
        nest: &Nest<[Dim; R]>,
        source: Source<'_, T>,
        output: &mut [T],
    ) -> Result<bool, Error> {
        let Self { kernel, driver, input, ends, scratch } = self;
        let (simd, width) = arch::fit::<MathOf<T>>(workers.simd(), Nest::kernel_lanes(nest));
        let job =
            Job { nest, kernel, simd, width, input, source, ends, spoiled: AtomicBool::new(false) };
        let threads = workers.threads(|| split::nanos(&job, output.len()));
        if threads > 1 {
            return split::run(workers, threads, *nest, job, scratch, output);
        }
        let scratch = workers.scratch(scratch)?;
        if !output.is_empty() {
            driver(&job, 0..nest.room.tasks, output.into(), scratch).ok_or(Error::Internal)?;
        }
        Ok(!job.spoiled.into_inner())
    }
}
