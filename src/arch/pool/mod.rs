//! The pooling and padding kernels of microcontrollers.
//!
//! A kernel pools a [`Sheet`] in stages, the widest first. Each stage takes as many whole blocks of
//! lanes as it can from a [`Job`], and leaves the rest to the next. The last takes single lanes.
//!
//! ```text
//! for each line of blocks:                  Job::take
//!     for each block of the line:           a stage of `helium`, or `folds::stage`
//!         for each row of taps, and column:     unrolled if the window is SIDE × SIDE
//!             fold the tap into the block
//! ```

/// Runs `$body` for each `$index` below a constant of at most 4. A build for size unrolls no loop.
macro_rules! unrolled {
    ($index:ident in $count:expr => $body:expr) => {
        unrolled!($index in $count => $body; 0 1 2 3)
    };
    ($index:ident in $count:expr => $body:expr; $($each:literal)*) => {{
        const { assert!($count <= 4) };
        $(if const { $each < $count } {
            let $index: usize = $each;
            $body;
        })*
    }};
}

mod folds;
#[cfg(helium)]
#[path = "../helium/pool.rs"]
mod helium;
mod job;
mod moves;
#[cfg(not(helium))]
#[cfg_attr(dsp, path = "../dsp/pool.rs")]
#[cfg_attr(not(dsp), path = "plain.rs")]
mod packed;
#[cfg(not(helium))]
mod words;

#[cfg(helium)]
use helium as wide;
use job::Job;
pub(crate) use job::{Loop, Sheet};
pub(crate) use moves::{copy, fill, spread};
#[cfg(not(helium))]
use words as wide;

use crate::element::Element;
use folds::{FloatMean, IntegerMax, IntegerMean, RuledMax, stage};

/// A mean is over fewer elements than this.
pub(crate) const MOST_TAPS: usize = 1 << 14;

/// Pools a sheet that starts where the slices do. It returns `None` if that reaches outside them.
pub(crate) type Kernel<T> = fn(&mut Sheet, &[T], &mut [T]) -> Option<()>;

/// Every wide stage for a mean holds a sum, and has an exact inverse, of up to this many elements.
const FEW_TAPS: usize = 181;

/// The kernel for a `MEAN` or a maximum that is quickest on windows of this shape. Any is right.
#[inline(always)]
pub(crate) fn kernel<T: Pooled, const MEAN: bool>(window: [usize; 2]) -> Kernel<T> {
    match window {
        [2, 2] => unrolled::<T, MEAN, 2>,
        [3, 3] => unrolled::<T, MEAN, 3>,
        [rows, columns] if MEAN && rows * columns > FEW_TAPS => looped::<T, MEAN, true>,
        _ => looped::<T, MEAN, false>,
    }
}

fn unrolled<T: Pooled, const MEAN: bool, const SIDE: usize>(
    sheet: &mut Sheet,
    input: &[T],
    output: &mut [T],
) -> Option<()> {
    if !sheet.has_side(SIDE) {
        return looped::<T, MEAN, false>(sheet, input, output);
    }
    let job = &mut Job::<T, SIDE>::new(sheet, input, output)?;
    if MEAN {
        T::mean(job)
    } else {
        T::max(job)
    }
    Some(())
}

#[inline(never)]
fn looped<T: Pooled, const MEAN: bool, const LONG: bool>(
    sheet: &mut Sheet,
    input: &[T],
    output: &mut [T],
) -> Option<()> {
    sheet.join_rows();
    let job = &mut Job::<T, 0>::new(sheet, input, output)?;
    if const { MEAN && LONG } && job.count() > FEW_TAPS {
        T::long_mean(job);
    }
    if MEAN {
        T::mean(job)
    } else {
        T::max(job)
    }
    Some(())
}

/// An element that has kernels.
pub(crate) trait Pooled: Element {
    fn max<const SIDE: usize>(job: &mut Job<'_, Self, SIDE>);
    fn mean<const SIDE: usize>(job: &mut Job<'_, Self, SIDE>);
    /// The stages that come before those of `mean` for more than [`FEW_TAPS`].
    fn long_mean(job: &mut Job<'_, Self, 0>);
}

macro_rules! pooled {
    ($($type:ident: $wide_max:ident, $max:ty, $wide_mean:ident, $mean:ty, $long_mean:expr;)*) => {$(
        impl Pooled for $type {
            #[inline(always)]
            fn max<const SIDE: usize>(job: &mut Job<'_, Self, SIDE>) {
                wide::$wide_max(job);
                stage::<$max, 1, SIDE>(job);
            }

            #[inline(always)]
            fn mean<const SIDE: usize>(job: &mut Job<'_, Self, SIDE>) {
                wide::$wide_mean(job);
                stage::<$mean, 1, SIDE>(job);
            }

            #[inline(always)]
            fn long_mean(job: &mut Job<'_, Self, 0>) {
                $long_mean(job);
            }
        }
    )*};
}

pooled! {
    i8: max_i8, IntegerMax<i8>, mean_i8, IntegerMean<i8>, wide::long_mean_i8;
    i16: max_i16, IntegerMax<i16>, mean_i16, IntegerMean<i16>, wide::long_mean_i16;
    f32: max_f32, RuledMax, mean_f32, FloatMean, |_| ();
}
