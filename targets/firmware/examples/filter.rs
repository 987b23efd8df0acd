//! Filters a long signal in constant memory: a low-pass filter that keeps every fourth sample, and
//! then the peak of each stretch. Every output is checked against its formula.
#![no_std]
#![no_main]

use firmware::println;
use stridewise::{
    Affine, Aligned, Conv, ConvPlan, Cpu, Error, Layout, MaxPool, MaxPoolPlan, Packed, Padding,
    Quant, Stream,
};

const SAMPLES: usize = 400_000;
/// The most samples that arrive at once.
const BURST: usize = 100;
const STRIDE: usize = 4;
/// The filtered samples under one peak.
const STRETCH: usize = 50;

/// A triangle whose taps add up to 64.
const TAPS: [i8; 15] = [1, 2, 3, 4, 5, 6, 7, 8, 7, 6, 5, 4, 3, 2, 1];
const UNIT: Affine = Affine::new(1.0, 0);

const NWC: Layout<3> = Layout::CHANNELS_LAST;
const PLAN: ConvPlan<i16, 3> = Conv::new([1, 128, 1], NWC, [1, TAPS.len(), 1], NWC)
    .stride(&[STRIDE])
    .padding(Padding::Causal)
    .plan();
static LOW_PASS: Packed<i16, 3, Aligned<{ PLAN.packed_len() }>> =
    PLAN.pack_const(PLAN.weights(&TAPS, None).quant(Quant {
        input: UNIT,
        filter_scales: &[1.0 / 64.0],
        output: UNIT,
    }));
const PEAK: MaxPoolPlan<i16, 1> = MaxPool::new([STRETCH], [STRETCH]).stride(&[STRETCH]).plan();

firmware::main!(run);

fn run() -> Result<(), Error> {
    let mut scratch = [0; PLAN.packed_scratch_len()];
    let cpu = &mut Cpu::new(&mut scratch);
    let mut low_pass = Stream::<_, { PLAN.input_len() }>::new(&LOW_PASS);
    let mut peak = Stream::<_, { PEAK.input_len() }>::new(&PEAK);
    let (mut burst, mut smooth, mut peaks) = ([0; BURST], [0; BURST.div_ceil(STRIDE)], [0; 1]);

    let (mut time, mut smoothed, mut stretches) = (0, 0, 0);
    while time < SAMPLES {
        let burst = &mut burst[..(1 + time * 7 % BURST).min(SAMPLES - time)];
        burst.iter_mut().zip(time..).for_each(|(slot, time)| *slot = sample(time));
        time += burst.len();

        let smooth = low_pass.push(cpu, burst, &mut smooth)?;
        let peaks = peak.push(cpu, smooth, &mut peaks)?;

        for &value in &*smooth {
            assert_eq!(value, filtered(smoothed));
            smoothed += 1;
        }
        for &value in &*peaks {
            let stretch = stretches * STRETCH..(stretches + 1) * STRETCH;
            assert_eq!(Some(value), stretch.map(filtered).max());
            stretches += 1;
        }
    }
    assert_eq!([smoothed, stretches], [SAMPLES / STRIDE, SAMPLES / STRIDE / STRETCH]);

    let streams = size_of_val(&low_pass) + size_of_val(&peak);
    println!("{SAMPLES} samples gave {smoothed} filtered ones and {stretches} peaks, all right");
    println!("memory: {streams} bytes of streams and {} of scratch", scratch.len());
    Ok(())
}

/// Stands in for a converter: a slow sawtooth under noise.
fn sample(time: usize) -> i16 {
    (time % 1999 * 10) as i16 + ((time as u32).wrapping_mul(0x9E37_79B9) >> 20) as i16 - 12_000
}

/// Output `index` of the low-pass filter, by its definition.
fn filtered(index: usize) -> i16 {
    let past = (0..=index * STRIDE).rev().map(sample);
    let sum: i32 = TAPS.iter().rev().zip(past).map(|(&w, x)| i32::from(w) * i32::from(x)).sum();
    ((sum + 32) >> 6) as i16
}
