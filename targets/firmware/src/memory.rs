//! The RAM: statics at the bottom, the stack at the top, and what is free between them.

use core::arch::asm;
use core::hint::black_box;
use core::slice;
use core::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;

/// The most that [`peak_stack`] paints, and what [`Arena::free_ram`] leaves for the stack.
const STACK: usize = 32 * 1024;
const PAINT: u32 = 0xC5AC_CE55;
/// What an arena puts on each side of a slice: two of the widest stores, of bytes that all differ.
const GUARD: &[u8; 32] = b"0123456789ABCDEFGHIJKLMNOPQRSTUV";
/// The slices that one arena, or one of its scopes, can hand out.
const MOST_SLICES: usize = 64;

unsafe extern "C" {
    safe static _ram_start: u8;
    /// The end of the statics.
    safe static __sheap: u8;
    safe static _stack_start: u8;
}

/// Gives the firmware only this many bytes of RAM. It fails to link if its statics leave less than
/// 8 KiB of them for the stack.
#[macro_export]
macro_rules! limit_ram {
    ($bytes:expr) => {
        core::arch::global_asm!(".globl _ram_limit", ".set _ram_limit, {}", const $bytes);
    };
}

/// `&mut` to a static that starts as `$value`, so that a large buffer is not on the stack. It
/// panics if it is evaluated twice.
#[macro_export]
macro_rules! singleton {
    ($type:ty = $value:expr) => {{
        static ONCE: $crate::memory::Once = $crate::memory::Once::new();
        static mut VALUE: $type = $value;
        ONCE.claim();
        let pointer = &raw mut VALUE;
        // SAFETY: the static has no other name, and `claim` lets one caller through.
        unsafe { &mut *pointer }
    }};
}

/// Lets one caller through. These firmwares have one thread, and no interrupts.
#[derive(Default)]
pub struct Once(AtomicBool);

impl Once {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub fn claim(&self) {
        assert!(!self.0.load(Ordering::Relaxed), "this memory is taken");
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The bytes that statics take.
pub fn statics_len() -> usize {
    (&raw const __sheap).addr() - (&raw const _ram_start).addr()
}

/// The lowest address that is kept for the stack.
fn stack_floor() -> usize {
    ((&raw const _stack_start).addr() - STACK).max((&raw const __sheap).addr())
}

/// The bytes of stack that `work` takes, found by painting the stack and seeing what is left.
///
/// # Panics
///
/// If no paint is left.
#[inline(never)]
pub fn peak_stack(work: &mut dyn FnMut()) -> usize {
    let (work, floor) = (black_box(work), stack_floor() as *mut u32);
    let top: *mut u32;
    // SAFETY: this only reads the stack pointer.
    unsafe {
        #[cfg(target_arch = "arm")]
        asm!("mov {}, sp", out(reg) top, options(nomem, nostack));
        #[cfg(target_arch = "riscv32")]
        asm!("mv {}, sp", out(reg) top, options(nomem, nostack));
    }
    let mut word = floor;
    // SAFETY: nothing lives between the floor and the stack pointer. No interrupt is enabled, and
    // these loops call nothing.
    unsafe {
        while word < top {
            word.write_volatile(PAINT);
            word = word.add(1);
        }
        work();
        word = floor;
        while word < top && word.read_volatile() == PAINT {
            word = word.add(1);
        }
    }
    assert!(word > floor, "the stack has overflowed");
    top.addr() - word.addr()
}

/// Hands out slices of a buffer, each between guard bytes.
///
/// # Panics
///
/// When it ends, if a guard has been overwritten.
pub struct Arena<'a> {
    free: &'a mut [u8],
    guards: [&'a [u8]; 2 * MOST_SLICES],
    guard_count: usize,
}

impl Arena<'static> {
    /// The RAM that neither the statics nor the stack take.
    ///
    /// # Panics
    ///
    /// If it has been taken already.
    pub fn free_ram() -> Self {
        static ONCE: Once = Once::new();
        ONCE.claim();
        let start = (&raw const __sheap).addr();
        // SAFETY: the linker puts nothing there, and `claim` lets one caller through.
        Self::new(unsafe { slice::from_raw_parts_mut(start as *mut u8, stack_floor() - start) })
    }
}

impl<'a> Arena<'a> {
    fn new(free: &'a mut [u8]) -> Self {
        Self { free, guards: [&[]; _], guard_count: 0 }
    }

    /// An arena whose slices return to this one when it ends.
    pub fn scope(&mut self) -> Arena<'_> {
        Arena::new(self.free)
    }

    /// `len` elements whose every byte is `fill`, `offset` elements past a multiple of 8 bytes.
    pub fn take<T: Pod>(&mut self, len: usize, offset: usize, fill: u8) -> Option<&'a mut [T]> {
        let bytes = self.take_bytes(len.checked_mul(size_of::<T>())?, offset * size_of::<T>())?;
        bytes.fill(fill);
        Some(bytemuck::cast_slice_mut(bytes))
    }

    fn take_bytes(&mut self, len: usize, offset: usize) -> Option<&'a mut [u8]> {
        self.free.split_off_mut(..self.free.as_ptr().addr().wrapping_neg() % 8 + offset)?;
        self.guard()?;
        let bytes = self.free.split_off_mut(..len)?;
        self.guard().map(|()| bytes)
    }

    fn guard(&mut self) -> Option<()> {
        let guard = self.free.split_off_mut(..GUARD.len())?;
        guard.copy_from_slice(GUARD);
        *self.guards.get_mut(self.guard_count)? = guard;
        self.guard_count += 1;
        Some(())
    }

    /// Whether nothing has been written beside any of its slices.
    pub fn is_intact(&self) -> bool {
        // The compiler may otherwise assume that borrowed bytes have not changed.
        black_box(&self.guards[..self.guard_count]).iter().all(|guard| guard == GUARD)
    }
}

impl Drop for Arena<'_> {
    fn drop(&mut self) {
        assert!(self.is_intact(), "bytes beside a buffer have been overwritten");
    }
}
