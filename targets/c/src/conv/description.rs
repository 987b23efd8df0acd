//! From C's description of a convolution to a plan.

use core::ffi::c_char;

use stridewise::error::Arg;
use stridewise::{Algorithm, ConvElement, ConvPlan, Error, Layout};

use crate::RANK;
use crate::axes::{self, Axes, MAX_RANK, MAX_SPATIAL, PaddingMode};
use crate::call::{Call, Result};
use crate::plan::{Sizes, sizes};
use crate::status::Status;

/// How sums are worked out, which changes only how floats round: one of `SW_ALGORITHM_*`.
pub type ConvAlgorithm = i32;
/// Whichever is expected to be faster.
pub const ALGORITHM_AUTO: ConvAlgorithm = 0;
/// Each product is made and added.
pub const ALGORITHM_DIRECT: ConvAlgorithm = 1;
/// Winograd's wherever it applies, which is on hosts alone.
pub const ALGORITHM_WINOGRAD: ConvAlgorithm = 2;

/// Describes a convolution. Every field but the rank and the first two shapes may be left 0.
///
/// A layout has a letter for each axis, in memory order: `b` for the batch and `f` for the
/// features, or `o` and `i` for a filter's output and input features, and `0` to `2` for the
/// spatial axes. NHWC is "b01f", NCHW "bf01", OHWI "o01i" and HWIO "01io".
#[repr(C)]
pub struct Conv {
    /// The axes of each tensor: two more than the spatial ones.
    pub rank: isize,
    pub input_shape: [isize; MAX_RANK],
    /// Channels last if null.
    pub input_layout: *const c_char,
    pub filter_shape: [isize; MAX_RANK],
    /// Output features first and input features last if null.
    pub filter_layout: *const c_char,
    /// Chooses a transposed convolution's size, as in TensorFlow. Inferred if all 0.
    pub output_shape: [isize; MAX_RANK],
    /// The input's if null.
    pub output_layout: *const c_char,
    /// For each spatial axis, as are the next five. 1 if all 0.
    pub stride: [isize; MAX_SPATIAL],
    /// The distance between taps. 1 if all 0.
    pub dilation: [isize; MAX_SPATIAL],
    /// Spreads the input this far apart, with zeros between. 1 if all 0.
    pub input_dilation: [isize; MAX_SPATIAL],
    /// Before and after. A negative amount crops.
    pub padding: [[isize; 2]; MAX_SPATIAL],
    /// Lengthens a transposed convolution's output, as in PyTorch.
    pub output_padding: [isize; MAX_SPATIAL],
    /// Whether to read the filter backwards.
    pub reverse: [bool; MAX_SPATIAL],
    /// The filter's `i` axis then spans all input features, and its `o` axis those of one group.
    pub transposed: bool,
    pub padding_mode: PaddingMode,
    pub algorithm: ConvAlgorithm,
    /// Cuts the input and output features into groups. 1 if 0.
    pub groups: isize,
    /// Cuts the batch and the output features into groups. 1 if 0.
    pub batch_groups: isize,
}

/// A tensor's layout in [`RANK`], and where it got its added axes: before its first spatial one,
/// and as the first spatial ones. So NWC becomes NHWC, which the kernels know best.
#[inline(never)]
fn layout(
    call: &Call,
    name: &'static str,
    spatial: Axes,
    given: *const c_char,
) -> Result<(Layout<RANK>, Axes)> {
    if given.is_null() {
        return Ok((Layout::CHANNELS_LAST, Axes { at: 1, ..spatial }));
    }
    // One more than fits, so that too long a layout is refused.
    let (mut letters, mut len, mut at) = ([0; RANK + 1], 0, None);
    for letter in letters.iter_mut().take(RANK + 1 - usize::from(spatial.added)) {
        *letter = match *call.get(name, given.cast::<u8>().wrapping_add(len))? {
            0 => break,
            digit @ b'0'..=b'9' => {
                at.get_or_insert(len as u8);
                digit + spatial.added
            }
            other => other.min(0x7F),
        };
        len += 1;
    }
    let axes = Axes { at: at.unwrap_or(u8::from(len > 0)), ..spatial };
    let mut letters: [u8; RANK + 1] = axes.lift(&letters, 0);
    for (letter, digit) in letters.iter_mut().skip(axes.at.into()).zip(b'0'..b'0' + axes.added) {
        *letter = digit;
    }
    let letters = letters.get(..len + usize::from(axes.added)).unwrap_or_default();
    // SAFETY: no byte is above 0x7F.
    Ok((Layout::parse(unsafe { str::from_utf8_unchecked(letters) }), axes))
}

impl Conv {
    /// Hands the builder to `plan`, with the axes that were added to the filter and to the output.
    #[inline(never)]
    fn build(
        &self,
        call: &Call,
        plan: &mut dyn FnMut(&stridewise::Conv<'_, RANK>, [Axes; 2]) -> Result,
    ) -> Result {
        const SPATIAL: usize = RANK - 2;
        let spatial = Axes::before(call, self.rank, 2)?;
        let output_layout =
            if self.output_layout.is_null() { self.input_layout } else { self.output_layout };
        let (input_layout, input) = layout(call, "input_layout", spatial, self.input_layout)?;
        let (filter_layout, filter) = layout(call, "filter_layout", spatial, self.filter_layout)?;
        let (output_layout, output) = layout(call, "output_layout", spatial, output_layout)?;
        let input_shape = input.sizes(call, "input_shape", &self.input_shape, 1)?;
        let filter_shape = filter.sizes(call, "filter_shape", &self.filter_shape, 1)?;

        let stride = spatial.distances::<SPATIAL>(call, "stride", &self.stride)?;
        let dilation = spatial.distances::<SPATIAL>(call, "dilation", &self.dilation)?;
        let input_dilation =
            spatial.distances::<SPATIAL>(call, "input_dilation", &self.input_dilation)?;
        let output_padding =
            spatial.option::<SPATIAL>(call, "output_padding", &self.output_padding, 0)?;
        let amounts = spatial.lift::<_, SPATIAL>(&self.padding, [0; 2]);
        let reverse = spatial.lift::<_, SPATIAL>(&self.reverse, false);
        let count = |name, count: isize| match usize::try_from(count) {
            Ok(count) => Ok(count.max(1)),
            Err(_) => Err(call.refuse(name, Status::NegativeSize)),
        };

        let conv = match self.transposed {
            true => {
                stridewise::Conv::transposed(input_shape, input_layout, filter_shape, filter_layout)
            }
            false => stridewise::Conv::new(input_shape, input_layout, filter_shape, filter_layout),
        };
        let mut conv = conv
            .output_layout(output_layout)
            .stride(&stride)
            .dilation(&dilation)
            .input_dilation(&input_dilation)
            .padding(axes::padding(call, self.padding_mode, &amounts)?)
            .reverse(&reverse)
            .groups(count("groups", self.groups)?)
            .batch_groups(count("batch_groups", self.batch_groups)?)
            .algorithm(match self.algorithm {
                ALGORITHM_AUTO => Algorithm::Auto,
                ALGORITHM_DIRECT => Algorithm::Direct,
                ALGORITHM_WINOGRAD => Algorithm::Winograd,
                _ => return Err(call.refuse("algorithm", Status::UnknownMode)),
            });
        if let Some(extra) = &output_padding {
            conv = conv.output_padding(extra);
        }
        if let Some(shape) = output.option(call, "output_shape", &self.output_shape, 1)? {
            conv = conv.output_shape(shape);
        }
        plan(&conv, [filter, output])
    }
}

pub(super) fn plan<T: ConvElement>(
    call: &mut Call,
    conv: *const Conv,
    holder: *mut crate::plan::ConvPlan,
) -> Result {
    let vacancy = call.reserve::<ConvPlan<T, RANK>>(holder)?;
    call.get("conv", conv)?.build(call, &mut |conv, [filter, output]| match &conv.try_plan() {
        Ok(plan) => {
            let sizes = Sizes {
                filter_len: plan.filter_len(),
                bias_len: plan.bias_len(),
                packed_len: plan.packed_len(),
                packed_scratch_len: plan.packed_scratch_len(),
                ..sizes!(plan, output)
            };
            vacancy.fill(&sizes, plan);
            Ok(())
        }
        Err(error @ Error::Shape { arg: Arg::Filter, .. }) => Err(call.fail(error, filter)),
        Err(error) => Err(call.fail(error, output)),
    })
}
