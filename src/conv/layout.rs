use crate::error::{Arg, Error, LayoutFault};

/// Which axis of a convolution's tensor is which.
///
/// An input or output has a batch axis, spatial axes and a feature axis. In a filter, the output
/// features take the place of the batch, and the input features that of the features.
///
/// Making a layout cannot fail: planning refuses a bad one, and says whose it is.
///
/// ```
/// use stridewise::Layout;
///
/// assert_eq!(Layout::parse("bf01"), Layout::NCHW);
/// assert_eq!(Layout::from_axes(3, 2, &[0, 1]), Layout::HWIO);
/// assert_eq!(Layout::<3>::parse("o0i"), Layout::CHANNELS_LAST);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout<const R: usize> {
    /// The tensor's axis for each role: the batch, the spatial axes in order, the features.
    axes: [u8; R],
    fault: Option<LayoutFault>,
}

impl Layout<4> {
    /// Batch, height, width, channels.
    pub const NHWC: Self = Self::CHANNELS_LAST;
    /// Batch, channels, height, width.
    pub const NCHW: Self = Self::CHANNELS_FIRST;
    /// TensorFlow Lite's and CMSIS-NN's filter.
    pub const OHWI: Self = Self::CHANNELS_LAST;
    /// PyTorch's and ONNX's filter.
    pub const OIHW: Self = Self::CHANNELS_FIRST;
    /// TensorFlow's filter.
    pub const HWIO: Self = Self::parse("01io");
    /// TensorFlow Lite's depthwise filter.
    pub const IHWO: Self = Self::parse("i01o");
    /// PyTorch's transposed filter.
    pub const IOHW: Self = Self::parse("io01");
}

impl<const R: usize> Layout<R> {
    /// The batch, the spatial axes, the features: NWC, NHWC, NDHWC, or a filter such as OHWI.
    pub const CHANNELS_LAST: Self = Self::with_features_at(R - 1);
    /// The batch, the features, the spatial axes: NCW, NCHW, NCDHW, or a filter such as OIHW.
    pub const CHANNELS_FIRST: Self = Self::with_features_at(1);

    /// A layout from one letter an axis: `b` for the batch and `f` for the features, or `o` and
    /// `i` for a filter's output and input features, and `0` to `9` for the spatial axes.
    pub const fn parse(letters: &str) -> Self {
        let letters = letters.as_bytes();
        let mut axes = [usize::MAX; R];
        const_for!(axis in 0..letters.len() => {
            let role = match letters[axis] {
                b'b' | b'o' => 0,
                b'f' | b'i' => R - 1,
                digit @ b'0'..=b'9' if ((digit - b'0') as usize) < R - 2 => (digit - b'0') as usize + 1,
                _ => return Self::faulty(LayoutFault::OutOfRange),
            };
            if axes[role] != usize::MAX {
                return Self::faulty(LayoutFault::Repeated);
            }
            axes[role] = axis;
        });
        if letters.len() < R { Self::faulty(LayoutFault::Missing) } else { Self::from_roles(axes) }
    }

    /// A layout from axis numbers, as StableHLO gives them. For a filter, `batch` is the axis of
    /// the output features and `feature` that of the input features.
    pub const fn from_axes(batch: usize, feature: usize, spatial: &[usize]) -> Self {
        if spatial.len() != R - 2 {
            let few = spatial.len() < R - 2;
            return Self::faulty(if few { LayoutFault::Missing } else { LayoutFault::OutOfRange });
        }
        let mut axes = [batch; R];
        const_for!(index in 0..spatial.len() => { axes[index + 1] = spatial[index] });
        axes[R - 1] = feature;
        Self::from_roles(axes)
    }

    /// The number of the batch axis, or of a filter's output features.
    pub const fn batch(&self) -> usize {
        self.axis(0)
    }

    /// The number of the feature axis, or of a filter's input features.
    pub const fn feature(&self) -> usize {
        self.axis(R - 1)
    }

    /// The number of the spatial axis `index`, if there are that many.
    pub const fn spatial(&self, index: usize) -> Option<usize> {
        if index < R - 2 { Some(self.axis(index + 1)) } else { None }
    }

    /// The tensor's axis for `role`.
    #[inline]
    pub(crate) const fn axis(&self, role: usize) -> usize {
        // Both are in range already; saying so spares every caller a bounds check.
        let axis = self.axes[if role < R { role } else { 0 }] as usize;
        if axis < R { axis } else { 0 }
    }

    /// The entries of `values`, which has one for each tensor axis, in the order of the roles.
    pub(crate) const fn by_role(&self, values: [usize; R]) -> [usize; R] {
        let mut ordered = values;
        const_for!(role in 0..R => { ordered[role] = values[self.axis(role)] });
        ordered
    }

    /// The inverse of [`by_role`](Self::by_role).
    pub(crate) const fn by_axis(&self, values: [usize; R]) -> [usize; R] {
        let mut ordered = values;
        const_for!(role in 0..R => { ordered[self.axis(role)] = values[role] });
        ordered
    }

    /// This layout with the batch and the features exchanged.
    pub(crate) const fn swapped(mut self) -> Self {
        (self.axes[0], self.axes[R - 1]) = (self.axes[R - 1], self.axes[0]);
        self
    }

    /// This layout with the features moved to the end.
    pub(crate) const fn with_features_last(mut self) -> Self {
        const_for!(role in 0..R - 1 => { self.axes[role] -= (self.axes[role] > self.axes[R - 1]) as u8 });
        self.axes[R - 1] = (R - 1) as u8;
        self
    }

    pub(crate) const fn check(&self, arg: Arg) -> Result<(), Error> {
        match self.fault {
            Some(fault) => Err(Error::Layout { arg, fault }),
            None => Ok(()),
        }
    }

    const fn with_features_at(feature: usize) -> Self {
        let mut axes = [feature; R];
        const_for!(role in 0..R - 1 => { axes[role] = role + (role >= feature) as usize });
        Self::from_roles(axes)
    }

    const fn from_roles(roles: [usize; R]) -> Self {
        const { assert!(2 <= R && R <= 256, "a convolution's tensors have 2 to 256 axes") };
        let (mut axes, mut seen) = ([0; R], [false; R]);
        const_for!(role in 0..R => {
            let axis = roles[role];
            if axis >= R {
                return Self::faulty(LayoutFault::OutOfRange);
            }
            if seen[axis] {
                return Self::faulty(LayoutFault::Repeated);
            }
            (axes[role], seen[axis]) = (axis as u8, true);
        });
        Self { axes, fault: None }
    }

    const fn faulty(fault: LayoutFault) -> Self {
        Self { axes: [0; R], fault: Some(fault) }
    }
}
