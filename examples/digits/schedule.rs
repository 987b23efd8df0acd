//! The order and the learning rate of training, whatever it runs on.

use std::array;

use stridewise::Error;

use crate::data::{self, Digit, TRAINING_COUNT};
use crate::network::{Network, Random};

const SEED: u64 = 1;
pub const EPOCHS: usize = 12;
/// The learning rate falls from this to 0 in a straight line.
const FIRST_RATE: f32 = 0.03;

/// The weights to start from, and the generator that goes on to shuffle the digits.
pub fn start() -> (Network, Random) {
    let (mut network, mut random) = (Network::ZERO, Random(SEED));
    network.randomize(&mut random);
    (network, random)
}

/// Hands `step` each digit and learning rate, for which it returns the class that it saw. Calls
/// `progress` with each epoch's number and its accuracy on the training digits.
pub fn run(
    mut random: Random,
    mut step: impl FnMut(&Digit, f32) -> Result<usize, Error>,
    mut progress: impl FnMut(usize, f64),
) -> Result<(), Error> {
    let mut order: [usize; TRAINING_COUNT] = array::from_fn(|index| index);
    for epoch in 0..EPOCHS {
        random.shuffle(&mut order);
        let mut right = 0;
        for (done, &index) in (epoch * TRAINING_COUNT..).zip(&order) {
            let rate = FIRST_RATE * (1.0 - done as f32 / (EPOCHS * TRAINING_COUNT) as f32);
            let digit = data::training(index);
            right += usize::from(step(&digit, rate)? == digit.label);
        }
        progress(epoch + 1, percent(right, TRAINING_COUNT));
    }
    Ok(())
}

/// The percentage of the test digits that have these classes.
pub fn accuracy(classes: &[usize]) -> f64 {
    let right =
        classes.iter().enumerate().filter(|&(index, &class)| data::test(index).label == class);
    percent(right.count(), classes.len())
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}
