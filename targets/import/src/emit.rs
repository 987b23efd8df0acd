//! The text of a module. Names from the file appear only in `//` comments, quoted.

use crate::Module;
use crate::arena::{Arena, Room};
use crate::graph::{Access, Array, Graph, Kind, Origin, Port, Step, Value};
use crate::strips::Strips;

pub fn module(graph: &Graph, arena: &Arena) -> Module {
    let (inputs, input_names) = ports("input", &graph.inputs, arena);
    let (outputs, output_names) = ports("output", &graph.outputs, arena);
    let each_step =
        |line: fn(String) -> String| -> String { graph.steps.iter().map(name).map(line).collect() };
    let calls = each_step(|name| format!("    {name}::run(arena)?;\n"));
    let layers = each_step(|name| format!("    {name}::LAYER,\n"));
    let tensors = arena.len;
    let mut source = format!(
        "\
// Written by stridewise-import. Change the model, not this file.

use stridewise_ops::prelude::*;

/// The bytes of arena that [`run`] needs on this build target.
pub const ARENA_LEN: usize = Layer::arena_len(LAYERS, {tensors});

/// Computes the outputs. It overwrites the inputs, so fill them before each run.
///
/// # Errors
///
/// The arena is shorter than [`ARENA_LEN`], or is not aligned to 4 bytes.
pub fn run(arena: &mut [u8]) -> Result<(), Error> {{
    check_arena(arena, ARENA_LEN)?;
{calls}    Ok(())
}}
{inputs}{outputs}
/// The model's tensors, and the RAM and the flash of each layer.
#[allow(dead_code)]
pub const MODEL: Model = Model {{
    inputs: &[{input_names}],
    outputs: &[{output_names}],
    layers: LAYERS,
    arena_len: ARENA_LEN,
    run,
}};

const LAYERS: &[Layer] = &[
{layers}];
"
    );
    let mut files = Vec::new();
    for (index, (step, room)) in graph.steps.iter().zip(&arena.rooms).enumerate() {
        let arrays = arrays(step);
        let body = match &arena.split {
            Some(split) if split.step == index => in_strips(step, &split.strips, arena),
            _ => whole(step, arena),
        };
        source += &layer(step, &arrays, room, body);
        files.extend(arrays.iter().map(|array| (file_name(step, array), array.bytes.to_vec())));
    }
    Module { source, files }
}

/// The items for the inputs or the outputs, and the list of their constants.
fn ports(role: &str, ports: &[Port], arena: &Arena) -> (String, String) {
    let (borrow, get) = if role == "input" { ("&mut ", "get_mut") } else { ("&", "get") };
    let (mut items, mut constants) = (String::new(), Vec::new());
    for (index, Port { label, value }) in ports.iter().enumerate() {
        let name = if ports.len() == 1 { role.to_owned() } else { format!("{role}_{index}") };
        let (constant, array) = (name.to_uppercase(), array_type(value));
        let slot = slot(&format!("{constant}_SLOT"), value, arena).unwrap_or_default();
        let (Value { kind, shape, .. }, affine) = (value, value.affine_code());
        items += &format!(
            "
// The tensor {label}.
/// The {role} `{value}`.
///
/// # Errors
///
/// The arena is too short for it, or is not aligned.
#[allow(dead_code)]
pub fn {name}(arena: {borrow}[u8]) -> Result<{borrow}{array}, Error> {{
    {constant}_SLOT.{get}(arena)
}}

/// The shape, the scale and the zero point of [`{name}`].
pub const {constant}: Port = Port {{
    kind: Kind::{kind:?},
    shape: &{shape:?},
    affine: {affine},
    bytes: {constant}_SLOT.bytes(),
}};

{slot}"
        );
        constants.push(constant);
    }
    (items, constants.join(", "))
}

fn layer(
    step: &Step,
    arrays: &[Array],
    room: &Room,
    (mut slots, body): (String, String),
) -> String {
    let Step { origin: Origin { index, operator, label }, output, code, .. } = step;
    let constants = arrays.iter().map(|array| {
        let (Array { name, element, len, .. }, file) = (array, file_name(step, array));
        format!("const {name}: &[{element}; {len}] = &from_bytes(*include_bytes!({file:?}));\n")
    });
    let Room { used, gap, top, scratch: goal } = room;
    let (ram, flash, scratch) = if step.access == Access::Convolution {
        let place = match gap.is_empty() {
            true => format!("at({top})"),
            false => format!("in_gap({gap:?}, {top})"),
        };
        if output.kind != Kind::F32 {
            slots += &format!("const SCRATCH_GOAL: usize = {goal};\n");
        }
        slots +=
            &format!("const SCRATCH: Slot<[u8; PLAN.packed_scratch_len()]> = Slot::{place};\n");
        (
            format!("{used} + PLAN.packed_scratch_len()"),
            "size_of_val(&PACKED)".to_owned(),
            "SCRATCH.bytes()",
        )
    } else {
        let flash: usize = arrays.iter().map(|array| array.bytes.len()).sum();
        (used.to_string(), flash.to_string(), "0..0")
    };

    let (name, call) = (name(step), indented(&format!("{body}\nOk(())")));
    let paragraphs = [
        "use stridewise_ops::prelude::*;".to_owned(),
        constants.collect(),
        code.items.clone(),
        slots,
        format!("#[inline(never)]\npub fn run(arena: &mut [u8]) -> Result<(), Error> {{\n{call}}}"),
        format!(
            "\
pub const LAYER: Layer = Layer {{
    name: {name:?},
    ram: {ram},
    flash: {flash},
    scratch: {scratch},
    run,
}};"
        ),
    ];
    let paragraphs = paragraphs.iter().filter(|text| !text.is_empty()).map(|text| indented(text));
    let inputs = step.inputs.iter().map(|(_, value)| format!("`{value}`"));
    format!(
        "
// Operator {index}, {operator}, for the tensor {label}.
/// From {} to `{output}`.
mod {name} {{
{}}}
",
        inputs.collect::<Vec<_>>().join(" and "),
        paragraphs.collect::<Vec<_>>().join("\n"),
    )
}

/// The slots of a step's tensors, and the statements that run it.
fn whole(step: &Step, arena: &Arena) -> (String, String) {
    let (mut slots, mut reads) = (String::new(), String::new());
    for (index, (name, value)) in step.inputs.iter().enumerate() {
        let constant = name.to_uppercase();
        let becomes_output = index == 0 && step.access == Access::InPlace;
        if becomes_output && arena.offset(value) == arena.offset(&step.output) {
            continue;
        }
        let Some(slot) = slot(&constant, value, arena) else { continue };
        slots += &slot;
        reads += &match becomes_output {
            true => format!("output.copy_from_slice(others.get({constant})?);\n"),
            false => format!("let {name} = others.get({constant})?;\n"),
        };
    }
    slots.extend(slot("OUTPUT", &step.output, arena));
    let borrows = if step.access == Access::Convolution {
        "let (input, output, scratch) = with_scratch(arena, INPUT, OUTPUT, SCRATCH)?;\n".to_owned()
    } else if reads.is_empty() {
        "let output = OUTPUT.get_mut(arena)?;\n".to_owned()
    } else {
        format!("let (output, others) = OUTPUT.split(arena)?;\n{reads}")
    };
    (slots, borrows + &step.code.call)
}

/// As [`whole`], for a convolution in strips.
fn in_strips(step: &Step, strips: &Strips, arena: &Arena) -> (String, String) {
    let mut slots =
        "// Each strip of the output overwrites input that the earlier ones have used up.\n"
            .to_owned();
    let mut calls = Vec::new();
    for (index, [input_rows, rows]) in strips.rows.iter().enumerate() {
        let tensors = [("INPUT", &step.inputs[0].1, input_rows), ("OUTPUT", &step.output, rows)];
        for (role, value, rows) in tensors {
            let start = arena.offset(value).unwrap_or(0) + rows.start * value.row_len();
            let mut strip = value.clone();
            strip.shape[1] = rows.len();
            slots += &slot_at(&format!("{role}_{index}"), &strip, start);
        }
        calls.push(format!(
            "\
let (input, output, scratch) = with_scratch(arena, INPUT_{index}, OUTPUT_{index}, SCRATCH)?;
PACKED.forward_rows(&mut Cpu::new(scratch), {rows:?}, input, output)?;"
        ));
    }
    (slots, calls.join("\n"))
}

/// The tables of a step, and its constant inputs.
fn arrays(step: &Step) -> Vec<Array> {
    let inputs = step.inputs.iter().filter_map(|(name, value)| {
        value.constant().map(|bytes| Array::new(name, value.kind, bytes.clone()))
    });
    step.code.tables.iter().cloned().chain(inputs).collect()
}

fn slot(name: &str, value: &Value, arena: &Arena) -> Option<String> {
    Some(slot_at(name, value, arena.offset(value)?))
}

fn slot_at(name: &str, value: &Value, start: usize) -> String {
    format!("const {name}: Slot<{}> = Slot::at({start});\n", array_type(value))
}

fn array_type(value: &Value) -> String {
    format!("[{}; {}]", value.kind, value.len())
}

fn name(step: &Step) -> String {
    format!("{}_{}", step.stem, step.origin.index)
}

fn file_name(step: &Step, array: &Array) -> String {
    format!("{}.{}", name(step), array.name.to_lowercase())
}

fn indented(text: &str) -> String {
    text.lines()
        .map(|line| format!("{}{line}\n", if line.is_empty() { "" } else { "    " }))
        .collect()
}
