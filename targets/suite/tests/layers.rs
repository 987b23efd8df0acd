//! Every operation and gradient against the reference, and against other frameworks' answers.
#![no_std]
#![no_main]

use firmware::json::Json;
use firmware::layer::{Call, Failure, Layer, Passes, Result};
use firmware::memory::Arena;
use suite as _;

const LAYERS: &str = include_str!("../layers.jsonl");
const CASES: &str = include_str!(concat!(env!("OUT_DIR"), "/cases.jsonl"));

fn run<'a>(line: &'a str, arena: Arena<'a>, meter: &'a mut dyn FnMut(Call)) -> Result<'a> {
    let layer = Layer::new(line, arena, Passes::All, meter);
    match layer.rank() {
        3 => layer.run::<3>(),
        4 => layer.run::<4>(),
        rank => Err(Failure::Rank(rank)),
    }
}

/// Runs every pass of the `lines` whose operation is `op`.
fn check(lines: &str, op: &str) {
    let (mut arena, mut layers, mut passes, mut failed) = (Arena::free_ram(), 0, 0, 0);
    let text = |line, key| Json(line).get(key).map_or("", Json::text);
    for line in lines.lines().filter(|line| text(line, "op") == op) {
        let meter = &mut |call: Call| {
            (call.work)();
            passes += 1;
        };
        if let Err(failure) = run(line, arena.scope(), meter) {
            defmt::error!("{}: {}", text(line, "id"), defmt::Display2Format(&failure));
            failed += 1;
        }
        layers += 1;
    }
    defmt::info!("{} passes of {} layers", passes, layers);
    defmt::assert!(layers > 0 && failed == 0);
}

/// Writes the byte at `index` of an arena's slice of three.
fn stray(index: isize) {
    let mut arena = Arena::free_ram();
    let start = defmt::unwrap!(arena.take::<u8>(3, 1, 0)).as_mut_ptr().addr();
    // SAFETY: the byte is a guard's. Writing it breaks the arena's borrow on purpose, as a faulty
    // kernel would, and only `is_intact` reads it, through `black_box`.
    unsafe { (start.wrapping_add_signed(index) as *mut u8).write_volatile(0) };
}

#[embedded_test::tests]
mod tests {
    use super::*;

    #[test]
    fn conv_matches_the_reference() {
        check(LAYERS, "conv");
    }

    #[test]
    fn conv_transpose_matches_the_reference() {
        check(LAYERS, "conv_transpose");
    }

    #[test]
    fn max_pool_matches_the_reference() {
        check(LAYERS, "max_pool");
    }

    #[test]
    fn avg_pool_matches_the_reference() {
        check(LAYERS, "avg_pool");
    }

    #[test]
    fn pad_matches_the_reference() {
        check(LAYERS, "pad");
    }

    #[test]
    fn conv_conforms() {
        check(CASES, "conv");
    }

    #[test]
    fn conv_transpose_conforms() {
        check(CASES, "conv_transpose");
    }

    #[test]
    fn max_pool_conforms() {
        check(CASES, "max_pool");
    }

    #[test]
    fn avg_pool_conforms() {
        check(CASES, "avg_pool");
    }

    #[test]
    fn pad_conforms() {
        check(CASES, "pad");
    }

    #[test]
    fn a_wrong_answer_is_caught() {
        let line = r#"{"op":"pad","mode":"edge","padding":[[0,0],[0,0],[0,1]],
            "given":{"input":{"dtype":"i8","shape":[1,1,2],"data":[1,2]}},
            "expect":{"output":{"data":[1,2,3]}}}"#;
        let meter = &mut |call: Call| (call.work)();
        let result = run(line, Arena::free_ram(), meter);
        defmt::assert!(matches!(result, Err(Failure::Differs { from: "the case", index: 2, .. })));
    }

    #[test]
    #[should_panic]
    fn a_byte_before_a_buffer_is_caught() {
        stray(-1);
    }

    #[test]
    #[should_panic]
    fn a_byte_after_a_buffer_is_caught() {
        stray(3);
    }

    #[test]
    fn an_unwritten_output_is_caught() {
        let line = r#"{"op":"max_pool","dtype":"i8","input":[1,2,2],"window":[1,2,1]}"#;
        let meter = &mut |_: Call| ();
        let result = run(line, Arena::free_ram(), meter);
        defmt::assert!(matches!(result, Err(Failure::Differs { from: "the reference", .. })));
    }
}
