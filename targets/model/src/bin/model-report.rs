//! Runs each model, on the host or as firmware, and prints its arena and its outputs as JSON.
//!
//! Firmware that has the argument `count` prints what each layer takes instead.
#![cfg_attr(target_os = "none", no_std, no_main)]

use core::fmt::Debug;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use model::MODELS;
use stridewise_ops::{Error, Kind, Model, Port};

/// What an arena holds before each case. As a float it is NaN.
const POISON: u8 = 0xFF;

core::cfg_select! {
    target_os = "none" => {
        use firmware::memory::Arena;
        use firmware::{counter, println};
        use stridewise_ops::Layer;

        firmware::main!(run);

        fn run() -> Result<(), Error> {
            let words = semihosting::experimental::env::args::<64>();
            let counts = words.is_ok_and(|words| (&words).flatten().any(|word| word == "count"));
            let mut ram = Arena::free_ram();
            for (model, inputs) in MODELS {
                let mut ram = ram.scope();
                let arena = ram.take(model.arena_len, 0, 0).expect("the arena exceeds the RAM");
                if counts { count(model, inputs, arena) } else { answer(model, inputs, arena) }?;
            }
            Ok(())
        }

        fn count(model: &Model, mut inputs: &[u8], arena: &mut [u8]) -> Result<(), Error> {
            fill(model, &mut inputs, arena);
            println!("[");
            for (index, layer) in model.layers.iter().enumerate() {
                let Layer { name, ram, flash, scratch, run } = layer;
                let mut result = Ok(());
                let ticks = counter::ticks(&mut || result = run(arena));
                result?;
                println!(r#"{}{{"name":"{name}","ticks":{ticks},"#, comma(index));
                println!(r#""ram":{ram},"scratch":{},"flash":{flash}}}"#, scratch.len());
            }
            println!("]");
            Ok(())
        }
    }
    _ => {
        fn main() -> Result<(), Error> {
            MODELS.iter().try_for_each(|(model, inputs)| {
                let mut words = vec![0_u32; model.arena_len.div_ceil(4)];
                answer(model, inputs, &mut cast_slice_mut(&mut words)[..model.arena_len])
            })
        }
    }
}

/// Prints the outputs for each case in `inputs`, or for one random case if that is empty.
fn answer(model: &Model, mut inputs: &[u8], arena: &mut [u8]) -> Result<(), Error> {
    println!(r#"{{"arena":{},"cases":[["#, model.arena_len);
    loop {
        fill(model, &mut inputs, arena);
        (model.run)(arena)?;
        for (index, port) in model.outputs.iter().enumerate() {
            let bytes = &arena[port.bytes.clone()];
            match port.kind {
                Kind::F32 => {
                    println!(r#"{}{{"bits":{:?}}}"#, comma(index), cast_slice::<_, u32>(bytes))
                }
                Kind::I8 => print_integers::<i8>(index, bytes),
                Kind::U8 => print_integers::<u8>(index, bytes),
                Kind::I16 => print_integers::<i16>(index, bytes),
            }
        }
        if inputs.is_empty() {
            println!("]]}}");
            return Ok(());
        }
        println!("],[");
    }
}

/// Takes the next case from `inputs`, or else makes the same noise everywhere.
fn fill(model: &Model, inputs: &mut &[u8], arena: &mut [u8]) {
    arena.fill(POISON);
    let mut state = 1_u32;
    let mut noise = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    };
    for Port { kind, bytes, .. } in model.inputs {
        let bytes = &mut arena[bytes.clone()];
        match inputs.split_off(..bytes.len()) {
            Some(given) => bytes.copy_from_slice(given),
            None if !inputs.is_empty() => panic!("the file of inputs ends within a case"),
            None if *kind == Kind::F32 => {
                cast_slice_mut(bytes).fill_with(|| f32::from(noise()) / 128.0 - 1.0)
            }
            None => bytes.fill_with(&mut noise),
        }
    }
}

fn print_integers<T: Pod + Debug>(index: usize, bytes: &[u8]) {
    println!(r#"{}{{"integers":{:?}}}"#, comma(index), cast_slice::<_, T>(bytes));
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}
