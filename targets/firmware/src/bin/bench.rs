//! Measures the layer on its command line, and prints a line of JSON for each pass:
//!
//! `bench <forward|training|all> <JSON without spaces> [hashes, between commas]`
//!
//! The reference is slow, and is not run for an output whose hash is given, nor at all for `any`.
#![no_std]
#![no_main]

use firmware::layer::{Call, Failure, Layer, Passes};
use firmware::memory::{Arena, peak_stack};
use firmware::{counter, finish, print, println};

firmware::main!(run);

fn run() -> Result<(), &'static str> {
    let command = semihosting::experimental::env::args::<4096>().or(Err("the line is too long"))?;
    let mut words = (&command).flatten().skip(1);
    let passes = match words.next() {
        Some("all") => Passes::All,
        Some("training") => Passes::Training,
        _ => Passes::Forward,
    };
    let line = words.next().ok_or("no layer is given")?;
    let known = words.next().unwrap_or_default();

    let is_known = &|output: &[u8]| {
        let hash = fnv_1a(output);
        println!(r#""hash":{hash}}}"#);
        known == "any" || known.split(',').any(|known| known.parse() == Ok(hash))
    };
    let meter = &mut measure;
    let mut layer = Layer::new(line, Arena::free_ram(), passes, meter);
    layer.is_known = is_known;
    finish(match layer.rank() {
        3 => layer.run::<3>(),
        4 => layer.run::<4>(),
        5 => layer.run::<5>(),
        rank => Err(Failure::Rank(rank)),
    })
}

/// Prints the start of the pass's line, which the hash ends.
fn measure(Call { name, scratch_len, packed_len, work }: Call) {
    let (ticks, stack) = (counter::ticks(work), peak_stack(work));
    print!(
        r#"{{"pass":"{name}","ticks":{ticks},"stack":{stack},"scratch":{scratch_len},"packed":{packed_len},"#
    );
}

fn fnv_1a(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811C_9DC5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
