//! The fuzzer's checks of any parameters, on 32 bits and with each core's kernels.
#![no_std]
#![no_main]

#[path = "../../../fuzz/parameters/mod.rs"]
mod parameters;

use bytemuck::Pod;
use firmware::memory::Arena;
use suite::Random;

use parameters::{Check, Draw, Source};

struct Choices<'a>(&'a mut Random, Arena<'a>);

impl<'a> Source for Choices<'a> {
    type Buffer<T: Pod> = &'a mut [T];

    fn byte(&mut self) -> u8 {
        self.0.below(256) as u8
    }

    fn buffer<T: Pod>(&mut self, len: usize, fill: u8) -> &'a mut [T] {
        defmt::unwrap!(self.1.take(len, self.0.below(4), fill))
    }
}

/// At build time, `STRIDEWISE_ROUNDS` multiplies the cases, and `DEFMT_LOG=debug` has each print its seed.
fn run(check: Check, cases: usize) {
    let cases =
        cases * option_env!("STRIDEWISE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (mut arena, mut random, mut compared) = (Arena::free_ram(), Random(1), 0);
    for _ in 0..cases {
        defmt::debug!("seed {}", random.0);
        compared += usize::from(Draw::new(Choices(&mut random, arena.scope())).check(check));
    }
    defmt::info!("{} of {} cases had values to compare", compared, cases);
    defmt::assert!(compared > cases / 50);
}

#[embedded_test::tests(default_timeout = 600)]
mod tests {
    use super::*;

    #[test]
    fn windows() {
        run(Check::Window, 20_000);
    }

    #[test]
    fn f32_convolutions() {
        run(Check::FloatConv, 3000);
    }

    #[test]
    fn i8_convolutions() {
        run(Check::IntegerConv, 6000);
    }

    #[test]
    fn max_pools() {
        run(Check::MaxPool, 6000);
    }

    #[test]
    fn average_pools() {
        run(Check::AvgPool, 6000);
    }

    #[test]
    fn pads() {
        run(Check::Pad, 3000);
    }

    #[test]
    fn scales() {
        run(Check::Affine, 3000);
    }
}
