//! Measures the doors of a layer, checks that they agree, and prints them as a row of Markdown.

use bytemuck::cast_slice;
#[cfg(target_os = "none")]
use firmware::{print, println};
use stridewise::{Element, Error};
use stridewise_ops::Model;

use crate::values::value;

#[derive(Clone, Copy)]
pub enum Door {
    OneCall,
    Packed,
    Const,
    Strips,
    Stream,
    Model,
    #[cfg(not(target_os = "none"))]
    Threads,
}

const DOORS: usize = if cfg!(target_os = "none") { 6 } else { 7 };

pub fn print_heading() {
    let (unit, last, rule) = match cfg!(target_os = "none") {
        true => ("instructions", "", ""),
        false => ("ns", " Threads |", "--:|"),
    };
    println!(
        "| Layer | Best, in {unit} | One call | Packed | `const` | Strips | Stream | Model |{last}"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|{rule}");
}

#[repr(align(64))]
struct OnCacheLine<T>(T);

/// A layer with `I` inputs and `O` outputs.
pub struct Row<T, const I: usize, const O: usize> {
    input: OnCacheLine<[T; I]>,
    output: OnCacheLine<[T; O]>,
    /// What the first door wrote.
    expected: Option<[T; O]>,
    costs: [Option<f32>; DOORS],
}

impl<T: Element, const I: usize, const O: usize> Row<T, I, O> {
    pub fn new() -> Self {
        let input = OnCacheLine(core::array::from_fn(|index| T::from_f64(value(index).into())));
        Self { input, output: OnCacheLine([T::default(); O]), expected: None, costs: [None; DOORS] }
    }

    pub fn measure(
        &mut self,
        door: Door,
        mut call: impl FnMut(&[T], &mut [T]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (input, output, mut result) = (&self.input.0[..], &mut self.output.0[..], Ok(()));
        output.fill(T::HIGHEST);
        let cost = cost(&mut || result = call(input, output));
        result.map(|()| self.record(door, cost))
    }

    /// A model overwrites its input, so it is checked on a run of its own.
    pub fn measure_model(&mut self, arena: &mut [u8], Model { inputs, outputs, run, .. }: &Model) {
        arena[inputs[0].bytes.clone()].copy_from_slice(cast_slice(&self.input.0));
        run(arena).expect("the arena suits the model");
        self.output.0.copy_from_slice(cast_slice(&arena[outputs[0].bytes.clone()]));
        self.record(Door::Model, cost(&mut || _ = run(arena)));
    }

    fn record(&mut self, door: Door, cost: f32) {
        let expected = self.expected.get_or_insert(self.output.0);
        // Every sum is a whole number, which Winograd's algorithm comes close to.
        let is_close = |(a, b): (&T, &T)| (a.to_f64() - b.to_f64()).abs() < 0.5;
        assert!(expected.iter().zip(&self.output.0).all(is_close), "door {} differs", door as u8);
        self.costs[door as usize] = Some(cost);
    }

    /// Prints each cost over the least of those on one thread.
    pub fn print(&self, name: &str) {
        let alone = self.costs[..=Door::Model as usize].iter().flatten();
        let best = alone.copied().fold(f32::INFINITY, f32::min);
        print!("| `{name}` | {best:.0} |");
        for cost in self.costs {
            match cost {
                Some(cost) => print!(" {:.2} |", cost / best),
                None => print!(" |"),
            }
        }
        println!();
    }
}

/// The instructions of one call.
#[cfg(target_os = "none")]
fn cost(call: &mut dyn FnMut()) -> f32 {
    const TICKS_PER_INSTRUCTION_ON_THE_M4: f32 = 3.2;
    firmware::counter::ticks(call) as f32 / TICKS_PER_INSTRUCTION_ON_THE_M4
}

/// The nanoseconds of a call, in the quickest of 40 bursts that take at least half a millisecond.
#[cfg(not(target_os = "none"))]
fn cost(call: &mut dyn FnMut()) -> f32 {
    let mut burst = |calls: u32| {
        let start = std::time::Instant::now();
        (0..calls).for_each(|_| std::hint::black_box(&mut *call)());
        start.elapsed().as_nanos() as f32
    };
    let calls = (0..30)
        .map(|power| 1 << power)
        .find(|&calls| burst(calls).min(burst(calls)) > 5e5)
        .unwrap_or(1);
    (0..40).map(|_| burst(calls)).fold(f32::INFINITY, f32::min) / calls as f32
}
