//! One border of zeros around an image.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::singleton;
use stridewise::{Cpu, Error, Pad, PadMode, PadPlan};

const PLAN: PadPlan<i8, 4> =
    Pad::new([1, 32, 32, 16], [[0, 0], [1, 1], [1, 1], [0, 0]], PadMode::Constant(0)).plan();

firmware::sized_main!(run);

fn run() -> Result<(), Error> {
    let input: &[i8] = black_box(singleton!([i8; PLAN.input_len()] = [0; _]));
    let output = black_box(singleton!([i8; PLAN.output_len()] = [0; _]));
    PLAN.forward(&mut Cpu::new(&mut []), input, output)
}
