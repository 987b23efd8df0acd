//! The first model as an application would link it, to measure its flash and its stack.
#![no_std]
#![no_main]

use core::hint::black_box;

use firmware::singleton;
use model::model_0::{ARENA_LEN, run};
use stridewise_ops::Error;
use stridewise_ops::prelude::Aligned;

firmware::sized_main!(infer);

fn infer() -> Result<(), Error> {
    run(black_box(singleton!(Aligned<ARENA_LEN> = Aligned([0; _]))))
}
