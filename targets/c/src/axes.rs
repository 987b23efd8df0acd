//! From the caller's rank to [`RANK`], and back.

use core::array;

use stridewise::error::Sizes;
use stridewise::{Error, Padding};

use crate::RANK;
use crate::call::{Call, Result};
use crate::status::{Fault, Status};

/// The most axes of a tensor. A microcontroller's library takes 4, unless it is built for 5.
pub const MAX_RANK: usize = 5;
/// The most spatial axes of a convolution.
pub const MAX_SPATIAL: usize = MAX_RANK - 2;

/// How far windows may stick out of the input: one of `SW_PADDING_*`.
pub type PaddingMode = i32;
/// By the description's `padding`. This is the only mode that reads it.
pub const PADDING_EXPLICIT: PaddingMode = 0;
/// Not at all.
pub const PADDING_VALID: PaddingMode = 1;
/// Far enough for `ceil(size / stride)` outputs. An odd element goes after.
pub const PADDING_SAME: PaddingMode = 2;
/// As `SW_PADDING_SAME`, but an odd element goes before.
pub const PADDING_SAME_LOWER: PaddingMode = 3;
/// Only before the input, so that window `i` ends on input `i * stride`.
pub const PADDING_CAUSAL: PaddingMode = 4;

pub(crate) fn padding<'a>(
    call: &Call,
    mode: PaddingMode,
    amounts: &'a [[isize; 2]],
) -> Result<Padding<'a>> {
    Ok(match mode {
        PADDING_EXPLICIT => Padding::Explicit(amounts),
        PADDING_VALID => Padding::Valid,
        PADDING_SAME => Padding::Same,
        PADDING_SAME_LOWER => Padding::SameLower,
        PADDING_CAUSAL => Padding::Causal,
        _ => return Err(call.refuse("padding_mode", Status::UnknownMode)),
    })
}

/// The axes of size 1 that are added to a list of axes.
#[derive(Clone, Copy)]
pub(crate) struct Axes {
    pub added: u8,
    /// How many of the caller's axes come before them.
    pub at: u8,
}

impl Axes {
    pub(crate) const NONE: Self = Self { added: 0, at: 0 };

    /// The axes to put in front of a tensor of `rank`.
    pub fn before(call: &Call, rank: isize, least: usize) -> Result<Self> {
        match rank.cast_unsigned() {
            rank if (least..=RANK).contains(&rank) => {
                Ok(Self { added: (RANK - rank) as u8, at: 0 })
            }
            _ => Err(call.record(Fault::Rank { least, got: rank })),
        }
    }

    /// The caller's number for `axis`, unless that was added.
    fn original(self, axis: usize) -> Option<usize> {
        let (added, at) = (self.added.into(), self.at.into());
        if axis < at { Some(axis) } else { axis.checked_sub(added).filter(|&axis| axis >= at) }
    }

    /// The caller's `values`, with `filler` on the added axes.
    #[inline(never)]
    pub fn lift<T: Copy, const N: usize>(self, values: &[T], filler: T) -> [T; N] {
        array::from_fn(|axis| {
            *self.original(axis).and_then(|axis| values.get(axis)).unwrap_or(&filler)
        })
    }

    /// As [`lift`](Self::lift), for values that must not be negative.
    #[inline(never)]
    pub fn sizes<const N: usize>(
        self,
        call: &Call,
        name: &'static str,
        values: &[isize],
        filler: isize,
    ) -> Result<[usize; N]> {
        match self.lift(values, filler) {
            sizes if sizes.iter().any(|&size| size < 0) => {
                Err(call.refuse(name, Status::NegativeSize))
            }
            sizes => Ok(sizes.map(isize::cast_unsigned)),
        }
    }

    /// As [`sizes`](Self::sizes), for an option that is unset if it is all zeros.
    pub fn option<const N: usize>(
        self,
        call: &Call,
        name: &'static str,
        values: &[isize],
        filler: isize,
    ) -> Result<Option<[usize; N]>> {
        let set = self.lift::<_, N>(values, 0).iter().any(|&value| value != 0);
        set.then(|| self.sizes(call, name, values, filler)).transpose()
    }

    /// A stride or a dilation, which is 1 if it is unset.
    #[inline(never)]
    pub fn distances<const N: usize>(
        self,
        call: &Call,
        name: &'static str,
        values: &[isize],
    ) -> Result<[usize; N]> {
        Ok(self.option(call, name, values, 1)?.unwrap_or([1; N]))
    }

    /// The sizes of the caller's axes, and then zeros.
    pub fn lower(self, shape: impl IntoIterator<Item = usize>) -> [usize; MAX_RANK] {
        let mut lowered = [0; MAX_RANK];
        for (axis, size) in shape.into_iter().enumerate() {
            if let Some(slot) = self.original(axis).and_then(|axis| lowered.get_mut(axis)) {
                *slot = size;
            }
        }
        lowered
    }

    /// Words `error` in the caller's axes. Errors number either a convolution's spatial axes or all
    /// of a tensor's, and the added ones come first in both.
    pub fn restore(self, mut error: Error) -> Error {
        let added = usize::from(self.added);
        match &mut error {
            Error::Zero { axis, .. }
            | Error::NegativeOutput { axis, .. }
            | Error::TransposedSize { axis, .. }
            | Error::Cropped { axis, .. }
            | Error::NegativePadding { axis }
            | Error::EmptyWindow { axis }
            | Error::PadTooWide { axis, .. }
            | Error::ArgmaxOmitsAxis { axis } => *axis -= added as u32,
            Error::AxisOutOfRange { axis, rank, .. } => {
                (*axis, *rank) = (*axis - added, *rank - added)
            }
            Error::Shape { expected, got, .. } => {
                for shape in [expected, got] {
                    // A shape that was too long to keep whole stays as it is.
                    if shape.get(RANK - 1).is_some() {
                        let sizes = self.lower((0..RANK).filter_map(|axis| shape.get(axis)));
                        *shape = Sizes::new(sizes.get(..RANK - added).unwrap_or_default());
                    }
                }
            }
            _ => {}
        }
        error
    }
}
