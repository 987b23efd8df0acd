//! One convolution as a `const` layer: `kws/conv1`, which is 1×1 from 64 channels to 64.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::{const_layer, singleton};
use stridewise::{Conv, ConvPlan, Cpu, Error, Layout, Padding};

const PLAN: ConvPlan<i8, 4> = Conv::new([1, 25, 5, 64], Layout::NHWC, [64, 1, 1, 64], Layout::OHWI)
    .padding(Padding::Same)
    .plan();

firmware::sized_main!(run);

fn run() -> Result<(), Error> {
    let input: &[i8] = black_box(singleton!([i8; PLAN.input_len()] = [0; _]));
    let output = black_box(singleton!([i8; PLAN.output_len()] = [0; _]));
    const_layer!(PLAN).forward(
        &mut Cpu::new(singleton!([u8; PLAN.packed_scratch_len()] = [0; _])),
        input,
        output,
    )
}
