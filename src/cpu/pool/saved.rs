//! The gradients of max pooling from a saved argmax, which need no windows.

use super::sums::accumulate;
use crate::arch::Simd;
use crate::cpu::workers::{Workers, nanos_to_move};
use crate::element::Float;
use crate::error::Error;
use crate::pool::ArgmaxIndex;
use crate::window::nonzero;

/// The indices that are scattered at once: few enough for their sums to stay in cache.
const CHUNK: usize = 1024;

/// Turns offsets in the whole input into offsets in a sample. `lens` are a sample's inputs and
/// outputs.
pub(super) fn count_from_samples<I: ArgmaxIndex>(
    workers: &mut impl Workers,
    lens: [usize; 2],
    argmax: &mut [I],
) {
    let (simd, [_, outputs]) = (workers.simd(), lens);
    if argmax.len() == outputs {
        return;
    }
    let threads = workers.threads(|| nanos_to_move::<I>(2 * argmax.len()));
    let cut = |offset| offset - offset % nonzero(outputs);
    workers.chunks(threads, argmax, cut, |start, argmax| {
        rebase(simd, lens, start / nonzero(outputs), argmax);
    });
}

/// As [`count_from_samples`], for whole samples from the `first` on.
fn rebase<I: ArgmaxIndex>(
    simd: Simd,
    [inputs, outputs]: [usize; 2],
    first: usize,
    argmax: &mut [I],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            for (sample, indices) in (first..).zip(argmax.chunks_mut(nonzero(outputs))) {
                for index in indices {
                    *index = I::wrap(index.offset().wrapping_sub(sample * inputs));
                }
            }
        },
    );
}

/// An argmax whose every index lies in its sample.
pub(super) struct Saved<'a, I> {
    simd: Simd,
    argmax: &'a [I],
    inputs: usize,
    outputs: usize,
}

impl<'a, I: ArgmaxIndex> Saved<'a, I> {
    /// `lens` are a sample's inputs and outputs.
    pub fn check(simd: Simd, lens: [usize; 2], argmax: &'a [I]) -> Result<Self, Error> {
        let [inputs, outputs] = lens;
        let outside = |index: &&I| index.unsigned().into() >= inputs as u64;
        if bounds(simd, argmax).is_some_and(|[_, highest]| highest >= inputs as u64)
            && let Some(&index) = argmax.iter().find(outside)
        {
            return Err(Error::Argmax { value: index.into(), len: inputs });
        }
        Ok(Self { simd, argmax, inputs, outputs })
    }

    /// Adds each output gradient to the element that its index names, if that is among those of
    /// `grad_input`, which are from `first` on.
    pub fn scatter<T: Float>(&self, grad_output: &[T], first: usize, grad_input: &mut [T]) {
        accumulate(self.simd, first, grad_input, &mut |sums| {
            let mut grads = grad_output;
            for (start, indices) in self.samples() {
                for indices in indices.chunks(CHUNK) {
                    let [low, high] = bounds(self.simd, indices).unwrap_or_default();
                    sums.add(
                        start + low as usize..start + high as usize + 1,
                        start,
                        indices,
                        grads,
                    );
                    grads = grads.get(indices.len()..).unwrap_or_default();
                }
            }
        });
    }

    /// Reads `source` at each index from the `first` on.
    pub fn gather<T: Float>(&self, source: &[T], first: usize, mut output: &mut [T]) {
        let (whole, mut skipped) = (first / nonzero(self.outputs), first % nonzero(self.outputs));
        for (start, indices) in self.samples().skip(whole) {
            let sample = source.get(start..).unwrap_or_default();
            let indices = indices.get(core::mem::take(&mut skipped)..).unwrap_or_default();
            gather(sample, indices, output);
            let Some(rest) = output.get_mut(indices.len()..) else { return };
            output = rest;
        }
    }

    /// Where each sample starts in the input, and its indices.
    fn samples(&self) -> impl Iterator<Item = (usize, &[I])> {
        let samples = self.argmax.chunks(nonzero(self.outputs)).enumerate();
        samples.map(|(sample, indices)| (sample * self.inputs, indices))
    }
}

/// Reads `source` at each of `indices`.
#[inline(always)]
pub(super) fn gather<T: Float>(source: &[T], indices: &[impl ArgmaxIndex], output: &mut [T]) {
    for (slot, index) in output.iter_mut().zip(indices) {
        *slot = source.get(index.offset()).copied().unwrap_or_default();
    }
}

/// The lowest and the highest of `indices`, without their signs.
fn bounds<I: ArgmaxIndex>(simd: Simd, indices: &[I]) -> Option<[u64; 2]> {
    simd.vectorize(
        #[inline(always)]
        || {
            let first = indices.first()?;
            let (mut lowest, mut highest) = (first.unsigned(), first.unsigned());
            for index in indices {
                lowest = lowest.min(index.unsigned());
                highest = highest.max(index.unsigned());
            }
            Some([lowest.into(), highest.into()])
        },
    )
}
