//! The text of each error. It is `const`, so a bad `const` shape fails the build in the same words
//! that `Display` prints.

use super::{Arg, Error, PadKind, Sizes};

impl Error {
    pub(super) const fn message(self) -> Text {
        let mut text = Text::new();
        self.write(&mut text);
        text
    }

    // In place: a `Text` that is passed by value takes a stack slot at every step of every arm.
    const fn write(self, out: &mut Text) -> &mut Text {
        /// Writes the pieces in order: a literal is text, and `kind(value)` calls that method.
        macro_rules! text {
            ($($head:literal $(, $kind:ident($($value:expr),*))?);*) => {
                out$(.str($head)$(.$kind($($value),*))?)*
            };
        }

        match self {
            Self::Shape { arg, expected, got } => text!(
                "expected ", str(arg.text()); " shape to be ", shape(&expected);
                ", but got ", shape(&got)
            ),
            Self::GradOutputSize { axis, sizes } => text!(
                "expected grad_output size to be ", entry(&sizes, 0); "", on(axis);
                ", but got ", entry(&sizes, 1); " (input size ", entry(&sizes, 2);
                ", filter size ", entry(&sizes, 3); ", stride ", entry(&sizes, 4);
                ", dilation ", entry(&sizes, 5); ")"
            ),
            Self::Length { arg, expected, got } => text!(
                "expected ", str(arg.text()); " length to be ", size(expected); ", but got ", size(got)
            ),
            Self::TooShort { arg, needed, got } => text!(
                "expected at least ", size(needed); " bytes of ", str(arg.text());
                ", but got ", size(got)
            ),
            #[cfg(feature = "ndarray")]
            Self::NotContiguous { arg } => {
                text!("", str(arg.text()); " is not contiguous in row-major order")
            }
            Self::Misaligned => text!("the packed weights have moved since they were packed"),
            Self::Count { arg, expected, got } => text!(
                "expected the number of ", str(arg.text()); " entries to be ", size(expected);
                ", but got ", size(got)
            ),
            Self::Layout { arg, fault } => {
                text!("the ", str(arg.text()); " layout ", str(fault.text()))
            }
            Self::Zero { arg, axis } => text!("", str(arg.text()); " must not be 0", on(axis)),
            Self::NoGroups { arg } => text!("", str(arg.text()); " must not be 0"),
            Self::Indivisible { arg, groups, of, size } => text!(
                "", str(arg.text()); " (", size(groups); ") must divide the ", str(of.text());
                " (", size(size); ")"
            ),
            Self::BothGroups { groups, batch_groups } => text!(
                "groups (", size(groups); ") and batch_groups (", size(batch_groups);
                ") must not both be above 1"
            ),
            Self::NegativeOutput { axis, input, reach, stride } => text!(
                "the output size is negative", on(axis); " (input size ", size(input);
                ", window reach ", size(reach); ", stride ", size(stride); ")"
            ),
            Self::TransposedSize { axis, input, output } => text!(
                "output size ", size(output); "", on(axis);
                " does not convolve back to input size ", size(input)
            ),
            Self::Cropped { axis, size, padding } => text!(
                "padding of ", size(padding); " in all", on(axis);
                " is more than the padded size ", size(size)
            ),
            Self::WindowPastInput { axis, window, span } => text!(
                "window ", size(window); "", on(axis); " starts past the input's span of ", size(span)
            ),
            Self::Rows { start, end, rows } => text!(
                "expected a range of rows within 0..", size(rows); ", but got ", size(start);
                "..", size(end)
            ),
            Self::PackedLayout => text!("the plan needs its weights packed in another layout"),
            Self::Stream { fault } => text!("a stream cannot run a layer that ", str(fault.text())),
            Self::PartialRow { row, got } => {
                text!("expected input length to be a multiple of ", size(row); ", but got ", size(got))
            }
            Self::NoRoom { arg, needed, got } => text!(
                "expected room for ", size(needed); " elements in the ", str(arg.text());
                ", but got ", size(got)
            ),
            Self::NegativePadding { axis } => text!("padding must not be negative", on(axis)),
            Self::EmptyWindow { axis } => text!("a window holds no input element", on(axis)),
            Self::PadTooWide { mode, axis, padding, size } => text!(
                "", str(mode.text()); " padding of ", size(padding); "", on(axis);
                " needs a size ", str(match mode {
                    PadKind::Reflect => "above that",
                    PadKind::Symmetric => "of at least that",
                    PadKind::Edge | PadKind::Wrap => "above 0",
                });
                ", but got ", size(size)
            ),
            Self::AxisOutOfRange { arg, axis, rank } => text!(
                "expected ", str(arg.text()); " to be below the rank ", size(rank);
                ", but got ", size(axis)
            ),
            Self::Argmax { value, len } => {
                text!("argmax value ", signed(value); " is outside 0..", size(len))
            }
            Self::ArgmaxOmitsAxis { axis } => {
                text!("argmax_from_axis leaves out the pooling", on(axis))
            }
            Self::IndexTooNarrow { len } => {
                text!("the argmax type is too narrow to index ", size(len); " elements")
            }
            Self::Overflow { arg } => {
                text!("the size of the ", str(arg.text()); " is too large for this target")
            }
            Self::MissingQuant => text!("integer weights need quant or requant"),
            Self::Scale { arg } => {
                text!("the ", str(arg.text()); " scale must be finite and positive")
            }
            Self::ZeroPoint { arg, value } => text!(
                "the ", str(arg.text()); " zero point ", signed(value as i64);
                " is outside the element type"
            ),
            Self::Multiplier { channel, multiplier, shift } => text!(
                "expected a multiplier of at least 0 and a shift in -31..=31 for channel ",
                size(channel); ", but got ", signed(multiplier as i64); " and ", signed(shift as i64)
            ),
            Self::SumOverflow { channel } => text!(
                "the bias and weights of output channel ", size(channel); " can overflow its sum"
            ),
            Self::NotFinite { arg } => {
                text!("the ", str(arg.text()); " holds a value that is not finite")
            }
            #[cfg(feature = "cuda")]
            Self::Cuda { fault } => text!("", str(fault.text())),
            #[cfg(feature = "cuda")]
            Self::Driver { code, name } => {
                text!("the CUDA driver failed with ", str(name); " (", size(code as usize); ")")
            }
            #[cfg(feature = "cuda")]
            Self::ArgmaxWindow { value } => {
                text!("argmax value ", signed(value); " is outside its own window")
            }
            Self::Internal => text!("a kernel's bounds check failed, which is a bug in stridewise"),
            Self::Clamp => text!("the clamp's lower bound must be at most its upper bound"),
            Self::Unsupported { arg: Arg::Packed } => {
                text!("Reference takes no packed weights: give the plain ones to the plan")
            }
            Self::Unsupported { arg } => {
                text!("this operation, element type or back end takes no ", str(arg.text()))
            }
        }
    }
}

/// Enough for the longest message, which has two shapes of fourteen sizes.
const CAPACITY: usize = 240;

/// ASCII text in a fixed buffer.
pub(super) struct Text {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Text {
    pub(super) const fn new() -> Self {
        Self { bytes: [0; CAPACITY], len: 0 }
    }

    pub(super) const fn as_str(&self) -> &str {
        let Some((written, _)) = self.bytes.split_at_checked(self.len) else { return "" };
        match str::from_utf8(written) {
            Ok(text) => text,
            Err(_) => "",
        }
    }

    const fn byte(&mut self, byte: u8) {
        if self.len < CAPACITY {
            self.bytes[self.len] = byte;
            self.len += 1;
        }
    }

    const fn str(&mut self, text: &str) -> &mut Self {
        const_for!(at in 0..text.len() => { self.byte(text.as_bytes()[at]) });
        self
    }

    const fn unsigned(&mut self, value: u64) -> &mut Self {
        let (mut digits, mut count, mut rest) = ([0; 20], 0, value);
        while count < digits.len() && (count == 0 || rest > 0) {
            digits[count] = b'0' + (rest % 10) as u8;
            (count, rest) = (count + 1, rest / 10);
        }
        const_for!(back in 0..digits.len() => {
            let digit = digits[digits.len() - 1 - back];
            if digit != 0 {
                self.byte(digit);
            }
        });
        self
    }

    const fn size(&mut self, value: usize) -> &mut Self {
        self.unsigned(value as u64)
    }

    const fn signed(&mut self, value: i64) -> &mut Self {
        self.str(if value < 0 { "-" } else { "" }).unsigned(value.unsigned_abs())
    }

    const fn on(&mut self, axis: u32) -> &mut Self {
        self.str(" on axis ").unsigned(axis as u64)
    }

    const fn entry<const BYTES: usize>(&mut self, sizes: &Sizes<BYTES>, index: usize) -> &mut Self {
        match sizes.get(index) {
            Some(size) => self.size(size),
            None => self.str(".."),
        }
    }

    pub(super) const fn shape<const BYTES: usize>(&mut self, sizes: &Sizes<BYTES>) -> &mut Self {
        self.byte(b'[');
        const_for!(index in 0..sizes.count() => {
            self.str(if index > 0 { "," } else { "" }).entry(sizes, index);
            if sizes.get(index).is_none() {
                break;
            }
        });
        self.str("]")
    }
}
