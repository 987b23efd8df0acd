//! The checks that turn C's pointers into slices.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::{self, NonNull};
use core::slice;

use stridewise::{Cpu, Error};

use crate::axes::Axes;
use crate::status::{Fault, LastError, Status};

/// What every call takes first. Start from zeros, and use one for each thread.
#[repr(C)]
pub struct Context {
    /// Working memory of any alignment. Nothing is kept in it between calls.
    pub scratch: *mut c_void,
    /// In bytes. A plan's `sizes` say how many it needs.
    pub scratch_len: usize,
    pub error: LastError,
}

/// The call has recorded why. It has no size, which keeps each `?` to one branch.
pub(crate) struct Refused;

pub(crate) type Result<T = ()> = core::result::Result<T, Refused>;

/// An argument's name, address and number of elements.
pub(crate) struct Buffer<P>(pub &'static str, pub P, pub usize);

/// The size and the alignment of a type, in one register.
#[derive(Clone, Copy)]
#[repr(align(4))]
struct Element(u16, u16);

impl Element {
    const fn of<T>() -> Self {
        const { assert!(size_of::<T>() <= u16::MAX as usize) };
        Self(size_of::<T>() as u16, align_of::<T>() as u16)
    }
}

/// The first of some checked elements, and their number. The checks are compiled for no type.
type Elements = NonNull<[()]>;

/// One call from C.
///
/// Memory that is written must overlap nothing else. So it is *claimed*, as are the context and
/// plans, and each later argument is checked against the claims. What is only read borrows the
/// call, and so comes last.
pub(crate) struct Call {
    context: NonNull<Context>,
    status: Cell<Status>,
    /// Ranges of addresses. The most is the context, a layer, its weights, the scratch and an output.
    claims: [[usize; 2]; 5],
    claimed: usize,
}

impl Call {
    /// # Safety
    ///
    /// `context`, and each pointer that `body` gives the call, meets the header's contract: if it
    /// is aligned and not null, it points to as many elements as the caller says.
    #[inline(always)]
    pub unsafe fn run(context: *mut Context, body: impl FnOnce(&mut Self) -> Result) -> Status {
        let Some(context) = NonNull::new(context) else { return Status::Null };
        if !context.is_aligned() {
            return Status::Misaligned;
        }
        let status = Cell::new(Status::Ok);
        let mut call = Self { context, status, claims: [[0; 2]; 5], claimed: 1 };
        call.claims[0] = [context.addr().get(), context.addr().get() + size_of::<Context>()];
        let _ = body(&mut call);
        call.status.get()
    }

    #[cold]
    #[inline(never)]
    pub fn record(&self, fault: Fault) -> Refused {
        // SAFETY: `run` checked the pointer, and no reference to the context is kept.
        unsafe { (*self.context.as_ptr()).error.set(fault) };
        self.status.set(fault.status());
        Refused
    }

    #[cold]
    #[inline(never)]
    pub fn refuse(&self, name: &'static str, status: Status) -> Refused {
        self.record(Fault::Argument { name, status })
    }

    /// Records an error that counts `axes`.
    #[cold]
    #[inline(never)]
    pub fn fail(&self, error: &Error, axes: Axes) -> Refused {
        self.record(Fault::Crate(*error, axes))
    }

    /// Records the error of a kernel, which names no axis.
    #[inline(always)]
    pub fn finish(&self, result: core::result::Result<(), Error>) -> Result {
        result.as_ref().copied().map_err(|error| self.fail(error, Axes::NONE))
    }

    /// Checks that `buffer` starts with a tensor of `shape`, whose product does not overflow.
    #[inline(never)]
    fn check(
        &self,
        buffer: &Buffer<*mut ()>,
        shape: &[usize],
        Element(size, align): Element,
    ) -> Result<Elements> {
        let (&Buffer(name, pointer, got), needed) = (buffer, shape.iter().product::<usize>());
        let status = 'refused: {
            // This is what a negative `int` becomes.
            if got.cast_signed() < 0 {
                break 'refused Status::NegativeSize;
            }
            // An empty slice may have any pointer in C, but not in Rust.
            let pointer =
                if needed == 0 { ptr::without_provenance_mut(align.into()) } else { pointer };
            let Some(pointer) = NonNull::new(pointer) else { break 'refused Status::Null };
            let start = pointer.addr().get();
            if start & (usize::from(align) - 1) != 0 {
                break 'refused Status::Misaligned;
            }
            if got < needed {
                return Err(self.too_short(buffer, needed));
            }
            let bytes = needed.cast_signed().checked_mul(size as isize);
            let Some(end) = bytes.and_then(|bytes| start.checked_add_signed(bytes)) else {
                break 'refused Status::TooLarge;
            };
            let claims = self.claims.get(..self.claimed).unwrap_or_default();
            if needed > 0 && claims.iter().any(|&[from, to]| start < to && from < end) {
                break 'refused Status::Overlap;
            }
            return Ok(NonNull::slice_from_raw_parts(pointer, needed));
        };
        Err(self.refuse(name, status))
    }

    #[cold]
    #[inline(never)]
    fn too_short(&self, &Buffer(name, _, got): &Buffer<*mut ()>, needed: usize) -> Refused {
        self.record(Fault::Short { name, needed, got })
    }

    /// Keeps every later argument off these bytes.
    #[inline(always)]
    pub fn protect(&mut self, start: usize, len: usize) -> Result {
        let Some(claim) = self.claims.get_mut(self.claimed) else {
            return Err(self.refuse("context", Status::Internal));
        };
        *claim = [start, start + len];
        self.claimed += 1;
        Ok(())
    }

    #[inline(never)]
    fn check_and_claim(
        &mut self,
        buffer: &Buffer<*mut ()>,
        shape: &[usize],
        element: Element,
    ) -> Result<Elements> {
        let elements = self.check(buffer, shape, element)?;
        self.protect(elements.addr().get(), elements.len() * usize::from(element.0))?;
        Ok(elements)
    }

    /// Checks one struct, and keeps every later argument off it.
    #[inline(always)]
    pub fn claim<T>(&mut self, name: &'static str, pointer: *const T) -> Result<NonNull<T>> {
        let buffer = Buffer(name, pointer.cast_mut().cast(), 1);
        Ok(self.check_and_claim(&buffer, &[], Element::of::<T>())?.cast())
    }

    #[inline(always)]
    pub fn write<'a, T>(
        &mut self,
        Buffer(name, pointer, len): Buffer<*mut T>,
        shape: &[usize],
    ) -> Result<&'a mut [T]> {
        let elements =
            self.check_and_claim(&Buffer(name, pointer.cast(), len), shape, Element::of::<T>())?;
        // SAFETY: the elements are checked, and the claim keeps the call's other slices off them.
        Ok(unsafe { slice::from_raw_parts_mut(elements.cast().as_ptr(), elements.len()) })
    }

    #[inline(always)]
    pub fn read<T>(
        &self,
        Buffer(name, pointer, len): Buffer<*const T>,
        shape: &[usize],
    ) -> Result<&[T]> {
        let elements =
            self.check(&Buffer(name, pointer.cast_mut().cast(), len), shape, Element::of::<T>())?;
        // SAFETY: the elements are checked, also against all that the call writes.
        Ok(unsafe { slice::from_raw_parts(elements.cast().as_ptr(), elements.len()) })
    }

    /// One struct, such as a description.
    #[inline(always)]
    pub fn get<T>(&self, name: &'static str, pointer: *const T) -> Result<&T> {
        // SAFETY: `read` has checked one element.
        Ok(unsafe { &*self.read(Buffer(name, pointer, 1), &[])?.as_ptr() })
    }

    /// The back end, on the context's scratch.
    #[inline(always)]
    pub fn cpu<'a>(&mut self) -> Result<Cpu<'a>> {
        self.scratch().map(Cpu::new)
    }

    #[inline(never)]
    fn scratch<'a>(&mut self) -> Result<&'a mut [u8]> {
        // SAFETY: `run` checked the pointer.
        let Context { scratch, scratch_len, .. } = *unsafe { self.context.as_ref() };
        self.write(Buffer("scratch", scratch.cast(), scratch_len), &[scratch_len])
    }
}

/// The [`Buffer`] of an argument, under the argument's name.
macro_rules! buffer {
    ($pointer:ident, $len:expr) => {
        $crate::call::Buffer(stringify!($pointer), $pointer, $len)
    };
}

/// Defines functions for C. Each takes a context before the arguments that are written here, and
/// its body has the [`Call`] under the name in brackets.
macro_rules! export {
    ($(
        $(#[$doc:meta])*
        fn $name:ident[$call:ident]($($argument:ident: $type:ty),* $(,)?) $body:block
    )*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            context: *mut $crate::Context,
            $($argument: $type),*
        ) -> $crate::status::Status {
            let body = |$call: &mut $crate::call::Call| $body;
            // SAFETY: the header's contract covers the context and every argument.
            unsafe { $crate::call::Call::run(context, body) }
        }
    )*};
}

pub(crate) use {buffer, export};
