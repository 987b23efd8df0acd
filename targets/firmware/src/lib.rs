//! What the firmwares share: start-up, the console, and the means to measure a call.
//!
//! An example is one file in `examples/`, which `targets/run example <name>` finds:
//!
//! ```ignore
//! #![no_std]
//! #![no_main]
//!
//! firmware::main!(run);
//!
//! fn run() -> Result<(), stridewise::Error> {
//!     firmware::println!("hello");
//!     Ok(())
//! }
//! ```
#![no_std]

pub mod counter;
pub mod json;
pub mod layer;
pub mod memory;
pub mod sized;

use core::fmt::Display;

pub use semihosting::{print, println, process::exit};

// The start-up code, and the critical section that a logger needs.
#[cfg(target_arch = "arm")]
use {cortex_m as _, cortex_m_rt as _};
#[cfg(target_arch = "riscv32")]
use {riscv as _, riscv_rt as _};

/// The exit code of a panic, as `embedded-test` has it.
pub const PANICKED: i32 = 134;
/// The exit code of a processor fault.
const FAULTED: i32 = 70;

/// Makes a firmware of `fn() -> Result<(), impl Display>`. An error or a panic is printed, and
/// fails the run.
#[macro_export]
macro_rules! main {
    ($run:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn main() -> ! {
            $crate::finish($run())
        }

        #[panic_handler]
        fn panic(info: &core::panic::PanicInfo) -> ! {
            $crate::println!("{info}");
            $crate::exit($crate::PANICKED)
        }
    };
}

/// Ends the run. An error is printed, and fails it.
pub fn finish(result: Result<(), impl Display>) -> ! {
    let Err(error) = result else { exit(0) };
    println!("error: {error}");
    exit(1)
}

#[cfg_attr(target_arch = "arm", unsafe(export_name = "HardFault"))]
#[cfg_attr(target_arch = "riscv32", unsafe(export_name = "ExceptionHandler"))]
extern "C" fn fault() -> ! {
    exit(FAULTED)
}
