//! The checks of `parameters`, on choices that the fuzzer makes.
#![no_main]

#[path = "../parameters/mod.rs"]
mod parameters;

use bytemuck::Pod;
use libfuzzer_sys::{Corpus, fuzz_target};

use parameters::Check::{self, *};
use parameters::{Draw, Source};

const CHECKS: [Check; 7] = [Window, FloatConv, IntegerConv, MaxPool, AvgPool, Pad, Affine];

struct Choices<'a>(&'a [u8]);

impl Source for Choices<'_> {
    /// An allocation of its own, so that the sanitizer sees both ends.
    type Buffer<T: Pod> = Vec<T>;

    fn byte(&mut self) -> u8 {
        self.0.split_off_first().map_or(0, |&byte| byte)
    }

    fn buffer<T: Pod>(&mut self, len: usize, fill: u8) -> Vec<T> {
        let mut buffer = vec![T::zeroed(); len];
        bytemuck::cast_slice_mut(&mut buffer).fill(fill);
        buffer
    }
}

fuzz_target!(|bytes: &[u8]| -> Corpus {
    let [check, choices @ ..] = bytes else { return Corpus::Reject };
    Draw::new(Choices(choices)).check(CHECKS[usize::from(*check) % CHECKS.len()]);
    Corpus::Keep
});
