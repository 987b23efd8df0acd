//! The eleven layers of MLPerf Tiny's keyword-spotting network, as `const` layers.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::{const_layer, singleton};
use stridewise::{AvgPool, AvgPoolPlan, Conv, ConvPlan, Cpu, Error, Layout, Padding};

const FEATURES: [usize; 4] = [1, 25, 5, 64];

const FIRST: ConvPlan<i8, 4> =
    Conv::new([1, 49, 10, 1], Layout::NHWC, [64, 10, 4, 1], Layout::OHWI)
        .stride(&[2, 2])
        .padding(Padding::Same)
        .plan();
const DEPTHWISE: ConvPlan<i8, 4> = Conv::new(FEATURES, Layout::NHWC, [1, 3, 3, 64], Layout::IHWO)
    .padding(Padding::Same)
    .groups(64)
    .plan();
const POINTWISE: ConvPlan<i8, 4> =
    Conv::new(FEATURES, Layout::NHWC, [64, 1, 1, 64], Layout::OHWI).plan();
const POOL: AvgPoolPlan<i8, 4> = AvgPool::new(FEATURES, [1, 25, 5, 1]).plan();
const DENSE: ConvPlan<i8, 4> =
    Conv::new(POOL.output_shape(), Layout::NHWC, [12, 1, 1, 64], Layout::OHWI).plan();

const SCRATCH_LEN: usize = {
    let (mut plans, mut most) = ([FIRST, DEPTHWISE, POINTWISE, DENSE].as_slice(), 0);
    while let [plan, rest @ ..] = plans {
        most = if plan.packed_scratch_len() > most { plan.packed_scratch_len() } else { most };
        plans = rest;
    }
    most
};

firmware::sized_main!(run);

fn run() -> Result<(), Error> {
    let cpu = &mut Cpu::new(singleton!([u8; SCRATCH_LEN] = [0; _]));
    let [a, b] = black_box(singleton!([[i8; FIRST.output_len()]; 2] = [[0; _]; _]));
    macro_rules! forward {
        ($layer:expr, $plan:ident, $from:ident => $to:ident) => {
            $layer.forward(cpu, &$from[..$plan.input_len()], &mut $to[..$plan.output_len()])?;
        };
    }
    macro_rules! block {
        () => {
            (const_layer!(DEPTHWISE), const_layer!(POINTWISE))
        };
    }

    forward!(const_layer!(FIRST), FIRST, a => b);
    for (depthwise, pointwise) in [block!(), block!(), block!(), block!()] {
        forward!(depthwise, DEPTHWISE, b => a);
        forward!(pointwise, POINTWISE, a => b);
    }
    forward!(POOL, POOL, b => a);
    forward!(const_layer!(DENSE), DENSE, a => b);
    Ok(())
}
