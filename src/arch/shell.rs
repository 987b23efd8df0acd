//! What the shells of all instruction sets share.

/// Implements `Register` from an expression for each operation. Types that are not given are the
/// register's own, and the rows after `or` are those of depthwise tiles.
macro_rules! register {
    (@or_self) => { Self };
    (@or_self $type:ty) => { $type };
    ($math:ident in $register:ident, $enable:ident, $rows:tt $(or $depthwise_rows:tt)? $(masks $masks:literal)? $(, $inputs:ty, $weights:ty)? {
        $($method:ident $([$($generics:tt)*])? ($($argument:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*
    }) => {
        impl Register<$math> for $register {
            type Inputs = register!(@or_self $($inputs)?);
            type Weights = register!(@or_self $($weights)?);

            const LANES: usize = size_of::<Self>() / size_of::<<$math as Math>::Acc>();
            const ROWS: [usize; 4] = $rows;
            $(const DEPTHWISE_ROWS: [usize; 4] = $depthwise_rows;)?
            $(const MASKS: bool = $masks;)?

            #[inline(always)]
            unsafe fn enable<U>(body: impl FnOnce() -> U) -> U {
                // SAFETY: the caller has the instruction set.
                unsafe { $enable(body) }
            }

            #[inline(always)]
            unsafe fn zero() -> Self {
                // SAFETY: a register may hold any bits.
                unsafe { core::mem::zeroed() }
            }

            #[inline(always)]
            unsafe fn load(from: *const <$math as Math>::Acc) -> Self {
                // SAFETY: the caller has a register's worth of elements there.
                unsafe { read(from) }
            }

            #[inline(always)]
            unsafe fn store(sums: Self, to: *mut <$math as Math>::Acc) {
                // SAFETY: as in `load`.
                unsafe { to.cast::<Self>().write_unaligned(sums) }
            }

            $(#[inline(always)]
            unsafe fn $method $(<$($generics)*>)? ($($argument: $type),*) -> register!(@or_self $($result)?) {
                // SAFETY: the caller has the instruction set, and `LANES` elements behind a pointer.
                unsafe { $body }
            })*
        }
    };
}

pub(super) use register;

/// The `U` that starts at `from`, at any alignment.
#[inline(always)]
pub unsafe fn read<T, U>(from: *const T) -> U {
    // SAFETY: the caller has that many bytes there, and `U` is a number or a register.
    unsafe { from.cast::<U>().read_unaligned() }
}
