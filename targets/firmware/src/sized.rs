//! For the `size-*` firmwares, which link no formatting and have their weights in flash.

use semihosting::io::{Write, stdout};

/// Makes a firmware of `fn() -> Result<(), _>`, which prints its peak stack as four bytes.
#[macro_export]
macro_rules! sized_main {
    ($run:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn main() -> ! {
            $crate::sized::report(|| $run().is_ok())
        }

        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! {
            $crate::exit($crate::PANICKED)
        }
    };
}

#[doc(hidden)]
#[inline(never)]
pub fn report(run: fn() -> bool) -> ! {
    let (run, mut succeeded) = (core::hint::black_box(run), false);
    let stack = crate::memory::peak_stack(&mut || succeeded = run()).to_le_bytes();
    let written = succeeded && stdout().is_ok_and(|mut out| out.write(&stack).is_ok());
    crate::exit(i32::from(!written))
}

/// A `&'static` packed `i8` layer for the `const` plan `$plan`, with a bias, a ReLU and weights
/// that stand in for trained ones.
#[macro_export]
macro_rules! const_layer {
    ($plan:ident) => {{
        use stridewise::{Affine, Aligned, Packed, Quant};
        const FILTER: [i8; $plan.filter_len()] = $crate::sized::ramp();
        const QUANT: Quant = Quant {
            input: Affine::new(0.05, -11),
            filter_scales: &[0.001; $plan.bias_len()],
            output: Affine::new(0.05, -20),
        };
        static LAYER: Packed<i8, 4, Aligned<{ $plan.packed_len() }>> = $plan.pack_const(
            $plan.weights(&FILTER, Some(&[100; $plan.bias_len()])).quant(QUANT).clamp(-20, 127),
        );
        &LAYER
    }};
}

/// Weights that differ from their neighbours.
pub const fn ramp<const N: usize>() -> [i8; N] {
    let (mut values, mut index) = ([0; N], 0);
    while index < N {
        values[index] = (index % 251) as i8;
        index += 1;
    }
    values
}
