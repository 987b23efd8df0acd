//! One 2×2 max pool.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::singleton;
use stridewise::{Cpu, Error, MaxPool, MaxPoolPlan};

const PLAN: MaxPoolPlan<i8, 4> =
    MaxPool::new([1, 32, 32, 16], [1, 2, 2, 1]).stride(&[1, 2, 2, 1]).plan();

firmware::sized_main!(run);

fn run() -> Result<(), Error> {
    let input: &[i8] = black_box(singleton!([i8; PLAN.input_len()] = [0; _]));
    let output = black_box(singleton!([i8; PLAN.output_len()] = [0; _]));
    PLAN.forward(&mut Cpu::new(&mut []), input, output)
}
