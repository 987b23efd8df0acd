//! Status codes, and the message of the last refusal.

use core::ffi::c_char;
use core::fmt::{self, Display, Write};
use core::mem::MaybeUninit;

use stridewise::Error;

use crate::RANK;
use crate::axes::Axes;
use crate::call::Context;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        /// What a call returns. Unless that is `OK` or `INTERNAL`, it has written nothing but the
        /// context's `error`.
        #[derive(Clone, Copy, PartialEq)]
        #[repr(i32)]
        pub enum Status {
            $(#[doc = concat!(" ", $text)] $name = $code,)*
        }

        /// Each ends in a NUL.
        const fn text(code: i32) -> &'static str {
            match code {
                $($code => concat!($text, "\0"),)*
                _ => "this is no status\0",
            }
        }
    };
}

statuses! {
    Ok = 0, "success";
    Null = 1, "the pointer is null";
    Misaligned = 2, "the pointer is not aligned for its type";
    TooShort = 3, "the buffer is too short";
    Overlap = 4, "the buffer overlaps another, and one of the two is written";
    NegativeSize = 5, "a size is negative";
    UnknownMode = 6, "the mode is unknown";
    NotPlanned = 7, "it was not made for this operation and element type";
    BadRank = 8, "the rank is not supported";
    BadShape = 9, "the shapes do not agree";
    BadLayout = 10, "a layout does not name each axis once";
    BadWindow = 11, "a window, stride or dilation does not suit the input";
    BadGroups = 12, "the groups do not suit the channels or the batch";
    BadPadding = 13, "the padding does not suit the input";
    BadArgmax = 14, "the argmax does not suit the input";
    BadQuant = 15, "the quantization is missing or out of range";
    BadClamp = 16, "the clamp's bounds are out of order";
    TooLarge = 17, "a size is too large for this target";
    Unsupported = 18, "the operation does not take this option";
    Internal = 19, "a check failed inside stridewise, which is a bug";
}

/// Why a call was refused.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Argument {
        name: &'static str,
        status: Status,
    },
    Short {
        name: &'static str,
        needed: usize,
        got: usize,
    },
    Rank {
        least: usize,
        got: isize,
    },
    /// The error counts the axes that were added to the tensor that it is about.
    Crate(Error, Axes),
}

impl Fault {
    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Argument { status, .. } => *status,
            Self::Short { .. } => Status::TooShort,
            Self::Rank { .. } => Status::BadRank,
            Self::Crate(error, _) => classify(error),
        }
    }
}

fn classify(error: &Error) -> Status {
    use Error::*;
    match error {
        TooShort { .. } => Status::TooShort,
        Shape { .. } | TransposedSize { .. } => Status::BadShape,
        Layout { .. } => Status::BadLayout,
        Zero { .. } | NegativeOutput { .. } | EmptyWindow { .. } => Status::BadWindow,
        Indivisible { .. } | BothGroups { .. } => Status::BadGroups,
        NegativePadding { .. } | PadTooWide { .. } | Cropped { .. } => Status::BadPadding,
        Argmax { .. } | ArgmaxOmitsAxis { .. } | AxisOutOfRange { .. } => Status::BadArgmax,
        MissingQuant | Scale { .. } | ZeroPoint { .. } => Status::BadQuant,
        Multiplier { .. } | SumOverflow { .. } | Count { .. } => Status::BadQuant,
        Clamp => Status::BadClamp,
        Overflow { .. } | IndexTooNarrow { .. } => Status::TooLarge,
        Unsupported { .. } => Status::Unsupported,
        _ => Status::Internal,
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Argument { name, status } => {
                write!(f, "{name}: {}", text(status as i32).trim_end_matches('\0'))
            }
            Self::Short { name, needed, got } => {
                write!(f, "expected {name} length to be at least {needed}, but got {got}")
            }
            Self::Rank { least, got } => {
                write!(f, "expected rank to be from {least} to {RANK}, but got {got}")
            }
            Self::Crate(error, axes) => axes.restore(error).fmt(f),
        }
    }
}

/// The last refusal in a context, which `sw_error_message` reads.
#[repr(C)]
pub struct LastError {
    opaque: MaybeUninit<[u64; 8]>,
}

/// What a [`LastError`] holds, if the tag is right.
#[repr(C)]
struct Record {
    tag: u32,
    fault: Fault,
}

const _: () = assert!(
    size_of::<Record>() <= size_of::<LastError>()
        && align_of::<Record>() <= align_of::<LastError>()
);

impl LastError {
    const TAG: u32 = u32::from_be_bytes(*b"swER");

    pub(crate) fn set(&mut self, fault: Fault) {
        // SAFETY: the assertion above says that a record fits.
        unsafe { self.opaque.as_mut_ptr().cast::<Record>().write(Record { tag: Self::TAG, fault }) }
    }

    fn get(&self) -> Option<Fault> {
        let record = self.opaque.as_ptr().cast::<Record>();
        // SAFETY: a context starts as zeros, and only `set` writes the tag.
        unsafe { ((*record).tag == Self::TAG).then(|| (*record).fault) }
    }
}

/// A constant text for any `status`.
#[unsafe(no_mangle)]
pub extern "C" fn sw_status_message(status: i32) -> *const c_char {
    text(status).as_ptr().cast()
}

/// Describes the last call that was refused in `context`, with the argument's name and the numbers.
///
/// Like `snprintf`, it writes at most `buffer_len` bytes, of which the last is a NUL, and returns
/// the length of the whole message. That is 0 if nothing was refused, and always below 256.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sw_error_message(
    context: *const Context,
    buffer: *mut c_char,
    buffer_len: usize,
) -> usize {
    // SAFETY: the header's contract, and the checks for alignment and null.
    let fault = context.is_aligned().then(|| unsafe { context.as_ref()?.error.get() }).flatten();
    let buffer = match buffer.is_null() || buffer_len > isize::MAX as usize {
        true => &mut [],
        // SAFETY: the header's contract, and the checks above.
        false => unsafe { core::slice::from_raw_parts_mut(buffer.cast(), buffer_len) },
    };
    let mut text = Truncated { buffer, len: 0 };
    // Writing to it cannot fail.
    let _ = fault.map(|fault| write!(text, "{fault}"));
    if let Some(end) = text.buffer.iter_mut().take(text.len + 1).next_back() {
        *end = 0;
    }
    text.len
}

/// Counts all that is written, and keeps what fits.
struct Truncated<'a> {
    buffer: &'a mut [u8],
    len: usize,
}

impl Write for Truncated<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (to, from) in self.buffer.iter_mut().skip(self.len).zip(text.bytes()) {
            *to = from;
        }
        self.len += text.len();
        Ok(())
    }
}
