//! What bare metal must have. No path leads here once the library is optimised, which
//! `tests/cost/compare.py` checks by looking for its symbol.

#[panic_handler]
#[inline(never)]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
