//! Trains a small convolutional network on handwritten digits with this crate's gradients,
//! quantizes it to `i8`, and tests both on digits that it did not train on.
//!
//! ```text
//! cargo run --release --example digits
//! ```

mod data;
mod network;
mod schedule;

use std::time::Instant;

use stridewise::{Cpu, Error};

use data::{Digit, TEST_COUNT, TRAINING_COUNT};
use network::{
    Activations, INK, Image, Network, QUANTIZED_SCRATCH_LEN, QuantizedNetwork, SIDE,
    TRAINING_SCRATCH_LEN, Workspace,
};
use schedule::{EPOCHS, accuracy};

const DIGITS_DRAWN: usize = 4;

fn train(cpu: &mut Cpu, progress: impl FnMut(usize, f64)) -> Result<Network, Error> {
    let ((mut network, random), mut workspace) = (schedule::start(), Workspace::ZERO);
    let step =
        |digit: &Digit, rate| network.train(cpu, &mut workspace, &digit.image, digit.label, rate);
    schedule::run(random, step, progress)?;
    Ok(network)
}

/// The class of each test digit, by `network` and by its `i8` form.
fn predict(cpu: &mut Cpu, network: &Network) -> Result<[Vec<usize>; 2], Error> {
    let (mut reals, mut integers) = (Activations::filled(0.0), Activations::filled(0));
    let mut quantized = QuantizedNetwork::ZERO;
    let calibration = (0..TRAINING_COUNT).map(|index| data::training(index).image);
    quantized.quantize(cpu, network, &mut reals, calibration)?;

    let mut scratch = [0; QUANTIZED_SCRATCH_LEN];
    let small_cpu = &mut Cpu::new(&mut scratch).limit_isa(cpu.isa());
    let images = || (0..TEST_COUNT).map(|index| data::test(index).image);
    let real = images().map(|image| network.classify(cpu, &mut reals, &image));
    let integer = images().map(|image| quantized.classify(small_cpu, &mut integers, &image));
    Ok([real.collect::<Result<_, _>>()?, integer.collect::<Result<_, _>>()?])
}

fn draw_row(image: &Image, row: usize) -> String {
    const SHADES: [&str; 5] = ["  ", "░░", "▒▒", "▓▓", "██"];
    let shade = |&pixel| SHADES[usize::from(pixel) * SHADES.len() / usize::from(INK + 1)];
    image[row * SIDE..][..SIDE].iter().map(shade).collect()
}

fn draw_digits([real, integer]: &[Vec<usize>; 2]) {
    let print = |cell: &dyn Fn(usize) -> String| {
        let cells: Vec<_> = (0..DIGITS_DRAWN).map(|index| format!("{:18}", cell(index))).collect();
        println!("  {}", cells.join(" ").trim_end());
    };
    for row in 0..SIDE {
        print(&|index| draw_row(&data::test(index).image, row));
    }
    print(&|index| format!("    label {}", data::test(index).label));
    print(&|index| format!("  f32 {}, i8 {}", real[index], integer[index]));
}

fn print_memory(job: &str, [weights, tensors, scratch]: [usize; 3]) {
    let total = weights + tensors + scratch;
    println!("{job}: {total} bytes ({weights} weights, {tensors} tensors, {scratch} scratch)");
}

fn main() -> Result<(), Error> {
    let start = Instant::now();
    let mut scratch = [0; TRAINING_SCRATCH_LEN];
    let cpu = &mut Cpu::new(&mut scratch);
    println!(
        "Training on {TRAINING_COUNT} handwritten digits (UCI; Alpaydin and Kaynak, CC BY 4.0)"
    );
    let network = train(cpu, |epoch, accuracy| {
        println!("  epoch {epoch:2} of {EPOCHS}: {accuracy:5.1}% right");
    })?;
    let classes = predict(cpu, &network)?;

    println!();
    draw_digits(&classes);
    println!("\nInstruction set: {}", cpu.isa());
    print_memory(
        "Memory to train in f32",
        [size_of::<Network>(), size_of::<Workspace>(), TRAINING_SCRATCH_LEN],
    );
    print_memory(
        "Memory to classify in i8",
        [size_of::<QuantizedNetwork>(), size_of::<Activations<i8>>(), QUANTIZED_SCRATCH_LEN],
    );
    let [real, integer] = classes.map(|classes| accuracy(&classes));
    println!(
        "Accuracy on {TEST_COUNT} digits it did not train on: f32 {real:.2}%, i8 {integer:.2}%"
    );
    println!("Time: {:.2} s", start.elapsed().as_secs_f64());
    Ok(())
}

#[test]
fn every_instruction_set_trains_to_97_percent_and_i8_is_within_a_point() -> Result<(), Error> {
    for isa in stridewise::Isa::available() {
        let mut scratch = [0; TRAINING_SCRATCH_LEN];
        let cpu = &mut Cpu::new(&mut scratch).limit_isa(isa);
        let network = train(cpu, |_, _| ())?;
        let [real, integer] = predict(cpu, &network)?.map(|classes| accuracy(&classes));
        assert!(real >= 97.0 && (real - integer).abs() <= 1.0, "{isa}: f32 {real}%, i8 {integer}%");
    }
    Ok(())
}
