//! Plans in the caller's memory.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use crate::axes::MAX_RANK;
use crate::call::{Call, Result};
use crate::status::Status;

/// What a plan works out. Lengths of tensors count elements, and the others bytes. A length that an
/// operation has no use for is 0.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sizes {
    /// As many entries as the rank, and then zeros.
    pub output_shape: [isize; MAX_RANK],
    pub input_len: usize,
    pub output_len: usize,
    pub filter_len: usize,
    pub bias_len: usize,
    /// The scratch of every call but a convolution's gradients and its packed forward pass.
    pub scratch_len: usize,
    /// The buffer of packed weights.
    pub packed_len: usize,
    /// The scratch of `sw_conv_packed_forward_*`.
    pub packed_scratch_len: usize,
}

/// The `SW_CONV_WORDS` of a host.
pub const HOST_CONV_WORDS: usize = 640;
/// The `SW_CONV_WORDS` of a microcontroller.
pub const MCU_CONV_WORDS: usize = 128;

/// `cbindgen.toml` makes the same choice for C, and never the smaller where this is the larger.
const CONV_WORDS: usize = if cfg!(any(
    target_pointer_width = "64",
    target_os = "linux",
    target_os = "android",
    windows
)) {
    HOST_CONV_WORDS
} else {
    MCU_CONV_WORDS
};

/// A planned convolution. Like every plan, it may be copied, and shared among threads.
#[repr(C)]
pub struct ConvPlan {
    pub sizes: Sizes,
    opaque: MaybeUninit<[u64; CONV_WORDS]>,
}

/// A convolution and its packed weights, which it points to. It does not need its plan.
#[repr(C)]
pub struct ConvLayer {
    pub sizes: Sizes,
    opaque: MaybeUninit<[u64; CONV_WORDS]>,
}

/// A planned max or average pool.
#[repr(C)]
pub struct PoolPlan {
    pub sizes: Sizes,
    opaque: MaybeUninit<[usize; 64]>,
}

/// Planned padding.
#[repr(C)]
pub struct PadPlan {
    pub sizes: Sizes,
    opaque: MaybeUninit<[usize; 32]>,
}

/// A value of the crate that C holds.
pub(crate) trait Held {
    /// The struct that C declares for it.
    type Holder;
    /// The argument's name.
    const NAME: &'static str = "plan";
    /// Tells it from memory that holds anything else. See [`tag`].
    const TAG: u32;
}

/// A tag for each operation and element type. The elements all differ in size.
pub(crate) const fn tag<T>(operation: u8) -> u32 {
    u32::from_be_bytes([b's', b'w', operation, size_of::<T>() as u8])
}

/// What lies in a holder.
#[repr(C)]
pub(crate) struct Slot<P> {
    pub sizes: Sizes,
    tag: u32,
    pub value: P,
}

impl<P: Held> Slot<P> {
    fn within(holder: NonNull<P::Holder>) -> *mut Self {
        const {
            assert!(size_of::<Self>() <= size_of::<P::Holder>(), "enlarge the opaque part");
            assert!(align_of::<Self>() <= align_of::<P::Holder>(), "align the opaque part");
        }
        holder.cast().as_ptr()
    }
}

impl Call {
    /// What a successful call has stored in `holder`.
    #[inline(always)]
    pub(crate) fn load<'a, P: Held>(&mut self, holder: *const P::Holder) -> Result<&'a Slot<P>> {
        let slot = Slot::<P>::within(self.claim(P::NAME, holder)?);
        // SAFETY: `claim` checked the holder, which `within` finds large enough. Only
        // `Vacancy::fill` writes the tag, together with a value.
        let slot = unsafe { ((*slot).tag == P::TAG).then(|| &*slot) };
        slot.ok_or_else(|| self.refuse(P::NAME, Status::NotPlanned))
    }

    /// Checks `holder`, to be filled once nothing else can fail.
    #[inline(always)]
    pub(crate) fn reserve<P: Held>(&mut self, holder: *mut P::Holder) -> Result<Vacancy<P>> {
        Ok(Vacancy(Slot::within(self.claim(P::NAME, holder)?)))
    }
}

/// A holder that a call has claimed.
pub(crate) struct Vacancy<P>(*mut Slot<P>);

impl<P: Held> Vacancy<P> {
    #[inline(always)]
    pub fn fill(&self, sizes: &Sizes, value: &P) {
        const { assert!(!core::mem::needs_drop::<P>()) };
        // SAFETY: `reserve` checked the holder, which `within` finds large enough, and its claim
        // keeps it apart from both sources. Saying so spares firmware a `memmove`.
        unsafe {
            (&raw mut (*self.0).sizes).copy_from_nonoverlapping(sizes, 1);
            (&raw mut (*self.0).value).copy_from_nonoverlapping(value, 1);
            (*self.0).tag = P::TAG;
        }
    }
}

/// The [`Sizes`] that every kind of plan has.
macro_rules! sizes {
    ($plan:ident, $axes:expr) => {
        $crate::plan::Sizes {
            output_shape: $axes.lower($plan.output_shape()).map(usize::cast_signed),
            input_len: $plan.input_len(),
            output_len: $plan.output_len(),
            scratch_len: $plan.scratch_len(stridewise::Pass::Forward),
            ..Default::default()
        }
    };
}

pub(crate) use sizes;
