//! The one [`Error`] type, and the parts that its variants are made of.

mod message;
mod sizes;

use core::fmt;

pub use sizes::Sizes;

/// Why a plan or a call was refused. A refused call has written nothing.
///
/// An `axis` counts like the per-axis options of the operation: spatial axes for a convolution,
/// tensor axes for a pool or a pad.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Error {
    /// A tensor has another shape than the plan's.
    Shape { arg: Arg, expected: Sizes<14>, got: Sizes<14> },
    /// An output gradient has the wrong size on a spatial axis. `sizes` lists the expected and the
    /// given size, then the input size, filter size, stride and dilation.
    GradOutputSize { axis: u32, sizes: Sizes<26> },
    /// A slice does not have as many elements as its shape.
    Length { arg: Arg, expected: usize, got: usize },
    /// A byte buffer is shorter than the plan asked for.
    TooShort { arg: Arg, needed: usize, got: usize },
    /// An `ndarray` view has gaps, or its axes in another order.
    #[cfg(feature = "ndarray")]
    NotContiguous { arg: Arg },
    /// The buffer of packed weights has moved to an address of another alignment.
    Misaligned,
    /// A per-axis or per-channel option has the wrong number of entries.
    Count { arg: Arg, expected: usize, got: usize },
    /// A layout is not a permutation of the tensor's axes.
    Layout { arg: Arg, fault: LayoutFault },
    /// A stride, dilation or window is 0.
    Zero { arg: Arg, axis: u32 },
    /// There are no groups.
    NoGroups { arg: Arg },
    /// The groups do not divide the channels or the batch that they split.
    Indivisible { arg: Arg, groups: usize, of: Arg, size: usize },
    /// Both kinds of groups are above 1.
    BothGroups { groups: usize, batch_groups: usize },
    /// The window reaches so far past the padded input that the output size is negative.
    NegativeOutput { axis: u32, input: usize, reach: usize, stride: usize },
    /// No convolution with these options takes `output` elements to the `input` elements of a
    /// transposed one.
    TransposedSize { axis: u32, input: usize, output: usize },
    /// The padding of a transposed convolution crops more than its whole output.
    Cropped { axis: u32, size: usize, padding: usize },
    /// A window starts past the end of the input.
    WindowPastInput { axis: u32, window: usize, span: usize },
    /// A range of rows runs backwards, or past the output's `rows`.
    Rows { start: usize, end: usize, rows: usize },
    /// Packed weights were offered a plan that would have packed them in another way.
    PackedLayout,
    /// A stream was given a layer that it cannot run.
    Stream { fault: StreamFault },
    /// A stream's input ends in the middle of a row.
    PartialRow { row: usize, got: usize },
    /// A stream's buffer or output has room for too few elements.
    NoRoom { arg: Arg, needed: usize, got: usize },
    /// A pool or a pad was given negative padding.
    NegativePadding { axis: u32 },
    /// A pooling window holds nothing but padding.
    EmptyWindow { axis: u32 },
    /// An axis has too few elements to be padded this far in this mode.
    PadTooWide { mode: PadKind, axis: u32, padding: usize, size: usize },
    /// An axis number is not below the rank.
    AxisOutOfRange { arg: Arg, axis: usize, rank: usize },
    /// A saved argmax names none of the `len` elements that it indexes.
    Argmax { value: i64, len: usize },
    /// A pooled axis comes before the axes that an argmax indexes.
    ArgmaxOmitsAxis { axis: u32 },
    /// The argmax type cannot index `len` elements.
    IndexTooNarrow { len: usize },
    /// A size is too large for this target.
    Overflow { arg: Arg },
    /// Integer weights came without their quantization.
    MissingQuant,
    /// A scale is not finite and positive.
    Scale { arg: Arg },
    /// A zero point is outside the element type.
    ZeroPoint { arg: Arg, value: i32 },
    /// A ready multiplier is negative, or its shift is outside `-31..=31`.
    Multiplier { channel: usize, multiplier: i32, shift: i32 },
    /// Some input would overflow the integer sum of an output channel.
    SumOverflow { channel: usize },
    /// A value to derive a scale from is NaN or infinite.
    NotFinite { arg: Arg },
    /// A clamp's bounds are NaN or in the wrong order.
    Clamp,
    /// The option or argument has no meaning for this operation, element type or back end.
    Unsupported { arg: Arg },
    /// The GPU back end cannot work.
    #[cfg(feature = "cuda")]
    Cuda { fault: CudaFault },
    /// A call of the CUDA driver failed with this `CUresult`. A launch that fails as it runs is
    /// reported by a later call, and may leave its output half written.
    #[cfg(feature = "cuda")]
    Driver { code: u32, name: &'static str },
    /// A saved argmax names an element outside its own window, which the GPU refuses.
    #[cfg(feature = "cuda")]
    ArgmaxWindow { value: i64 },
    /// A kernel was asked to go out of bounds, and stopped. No input should cause this, and unlike
    /// the other errors it may leave the output half written.
    Internal,
}

const _: () = assert!(size_of::<Error>() <= 32);

impl Error {
    /// Refuses a zero `value` of a per-axis option.
    pub(crate) const fn check_nonzero(arg: Arg, axis: u32, value: usize) -> Result<(), Self> {
        if value == 0 { Err(Self::Zero { arg, axis }) } else { Ok(()) }
    }

    /// Refuses an option that does not have `expected` entries.
    pub(crate) const fn check_count(arg: Arg, expected: usize, got: usize) -> Result<(), Self> {
        if got == expected { Ok(()) } else { Err(Self::Count { arg, expected, got }) }
    }

    /// Refuses a byte buffer shorter than `needed`.
    pub(crate) const fn check_room(arg: Arg, needed: usize, got: usize) -> Result<(), Self> {
        if got >= needed { Ok(()) } else { Err(Self::TooShort { arg, needed, got }) }
    }

    /// Refuses a shape other than `expected`.
    pub(crate) const fn check_shape(
        arg: Arg,
        expected: &[usize],
        got: &[usize],
    ) -> Result<(), Self> {
        let mut same = expected.len() == got.len();
        const_for!(axis in 0..expected.len() => {
            same = same && axis < got.len() && expected[axis] == got[axis];
        });
        if same {
            return Ok(());
        }
        Err(Self::shape(arg, expected, got))
    }

    #[cold]
    #[inline(never)]
    pub(crate) const fn shape(arg: Arg, expected: &[usize], got: &[usize]) -> Self {
        Self::Shape { arg, expected: Sizes::new(expected), got: Sizes::new(got) }
    }

    /// Panics with this error's message; in a `const`, that fails the build.
    #[track_caller]
    pub(crate) const fn raise(self) -> ! {
        panic!("{}", self.message().as_str())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message().as_str())
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Error {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.message().as_str().format(f);
    }
}

impl core::error::Error for Error {}

macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = $text] $variant,)*
        }

        impl $name {
            const fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

named! {
    /// The argument or option that an [`Error`] is about.
    Arg {
        Input = "input",
        Filter = "filter",
        Bias = "bias",
        Output = "output",
        OrigInput = "orig_input",
        OrigOutput = "orig_output",
        Argmax = "argmax",
        GradInput = "grad_input",
        GradFilter = "grad_filter",
        GradBias = "grad_bias",
        GradOutput = "grad_output",
        GradGradInput = "grad_grad_input",
        GradGradOutput = "grad_grad_output",
        Tensor = "tensor",
        Shape = "shape",
        X = "x",
        Y = "y",
        Scratch = "scratch",
        Packed = "packed weights",
        Window = "window",
        Stride = "stride",
        Dilation = "dilation",
        InputDilation = "input_dilation",
        Padding = "padding",
        OutputPadding = "output_padding",
        Reverse = "reverse",
        Groups = "groups",
        BatchGroups = "batch_groups",
        ArgmaxFromAxis = "argmax_from_axis",
        Batch = "batch",
        InputChannels = "input channels",
        OutputChannels = "output channels",
        Quant = "quant",
        FilterScales = "filter_scales",
        Multipliers = "multipliers",
        Shifts = "shifts",
        Range = "range",
        Rows = "rows",
        RowAxis = "row_axis",
        StreamBuffer = "stream's buffer",
    }
}

named! {
    /// What is wrong with a layout.
    LayoutFault {
        Repeated = "names an axis twice",
        Missing = "leaves out an axis",
        OutOfRange = "names an axis that the tensor does not have",
    }
}

named! {
    /// Why a layer cannot be streamed.
    StreamFault {
        Empty = "has no rows of input or of output",
        Scattered = "has an axis of several elements before its rows",
        Short = "has fewer input rows than a window reaches over",
        Transposed = "dilates its input or writes its rows backwards",
    }
}

named! {
    /// A padding mode that copies from the input.
    PadKind {
        Edge = "edge",
        Reflect = "reflect",
        Symmetric = "symmetric",
        Wrap = "wrap",
    }
}

#[cfg(feature = "cuda")]
named! {
    /// Why the GPU back end cannot work.
    CudaFault {
        NoDriver = "the CUDA driver's library (libcuda) was not found",
        NoCompiler = "NVRTC's library (libnvrtc) was not found",
        NoDevice = "there is no CUDA device of that number",
        OldDevice = "the GPU's compute capability is below 7.0",
        OutOfMemory = "the GPU is out of memory",
        Compile = "NVRTC could not compile a kernel for this GPU; Cuda::compiler_log says why",
        Cache = "the folder of compiled kernels cannot be written",
        OtherStream = "a buffer or graph belongs to another stream than the back end's",
    }
}
