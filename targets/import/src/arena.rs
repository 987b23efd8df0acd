//! Where each tensor lies in the arena.
//!
//! Tensors are placed here. The length of a convolution's scratch depends on the build target, so
//! the module itself chooses between the widest gap of that step and the space above its tensors.

use std::cmp::Reverse;
use std::ops::Range;

use stridewise_ops::ALIGN;

use crate::graph::{Access, Graph, Port, Value};
use crate::{MAX_ARENA_LEN, Result};

/// The most scratch that a layer takes on a microcontroller. It only ranks the layouts.
const SCRATCH_LEN: usize = 8 << 10;
/// Strips link more code, so they must save this many bytes, and an eighth of the tensors.
const LEAST_SAVING: usize = 4 << 10;

pub struct Arena {
    /// Of each buffer of the graph.
    offsets: Vec<usize>,
    /// The convolution that runs in strips, if one does.
    pub in_strips: Option<usize>,
    /// Of each step.
    pub rooms: Vec<Room>,
    /// The end of the highest tensor.
    pub len: usize,
}

impl Arena {
    /// Where `value` starts, unless it is a constant.
    pub fn offset(&self, value: &Value) -> Option<usize> {
        value.buffer().map(|buffer| self.offsets[buffer])
    }
}

/// The arena during one step.
#[derive(Default)]
pub struct Room {
    /// The bytes of the tensors that are alive.
    pub used: usize,
    /// The widest free space below `top`.
    pub gap: Range<usize>,
    /// The end of the highest of them.
    pub top: usize,
}

/// Memory that is needed from the step `first` to the step `last`.
#[derive(Clone, Copy)]
struct Block {
    len: usize,
    first: usize,
    last: usize,
}

pub fn plan(graph: &Graph) -> Result<Arena> {
    let steps = graph.steps.len();
    let whole = blocks(graph, None);
    let (before, fullest) = peak(&whole.0, steps);
    let split = blocks(graph, Some(fullest));
    let saved = before.saturating_sub(peak(&split.0, steps).0);
    let in_strips = (saved >= LEAST_SAVING.max(before / 8)).then_some(fullest);
    let (blocks, places) = if in_strips.is_some() { split } else { whole };
    let (least, _) = peak(&blocks, steps);
    require!(
        least <= MAX_ARENA_LEN,
        "the tensors take {least} bytes at once, and the limit is {MAX_ARENA_LEN}"
    );

    // Turns at the two ends are best for a chain. With branches, either of the others may be.
    let by_birth: Vec<_> = (0..blocks.len()).collect();
    let (mut by_size, mut by_life) = (by_birth.clone(), by_birth.clone());
    by_life.sort_by_key(|&index| Reverse(blocks[index].last - blocks[index].first));
    by_size.sort_by_key(|&index| Reverse(blocks[index].len));
    let layouts = [
        place(&blocks, &by_birth, least),
        place(&blocks, &by_size, 0),
        place(&blocks, &by_life, 0),
    ];
    let arenas = layouts.into_iter().flat_map(|starts| {
        let ends = starts.iter().zip(&blocks).map(|(start, block)| start + block.len);
        let len = ends.clone().max().unwrap_or(0);
        let upside_down = ends.map(|end| len - end).collect();
        [starts, upside_down].map(|starts: Vec<_>| Arena {
            offsets: places.iter().map(|&(block, offset)| starts[block] + offset).collect(),
            in_strips,
            rooms: rooms(&blocks, &starts, steps),
            len,
        })
    });
    Ok(arenas.min_by_key(|arena| cost(graph, arena)).expect("there are six"))
}

/// The most bytes that are alive at once, and the first step that has them.
fn peak(blocks: &[Block], steps: usize) -> (usize, usize) {
    let alive = |step| blocks.iter().filter(move |block| block.first <= step && step <= block.last);
    let used = (0..=steps).map(|step| (alive(step).map(|block| block.len).sum(), step));
    used.min_by_key(|&(used, _)| Reverse(used)).unwrap_or_default()
}

/// The blocks in the order of their first steps, and for each buffer its block and its offset in
/// that. The step `in_strips` runs in strips if it can.
fn blocks(graph: &Graph, in_strips: Option<usize>) -> (Vec<Block>, Vec<(usize, usize)>) {
    let buffers = |ports: &[Port]| ports.iter().filter_map(|port| port.value.buffer()).collect();
    let [inputs, outputs]: [Vec<_>; 2] = [buffers(&graph.inputs), buffers(&graph.outputs)];
    let mut last_use = vec![0; graph.buffers.len()];
    for (index, step) in graph.steps.iter().enumerate() {
        let values = step.inputs.iter().map(|(_, value)| value).chain([&step.output]);
        values.filter_map(Value::buffer).for_each(|buffer| last_use[buffer] = index);
    }
    outputs.iter().for_each(|&buffer| last_use[buffer] = graph.steps.len());

    let (mut blocks, mut places) = (Vec::new(), vec![(0, 0); graph.buffers.len()]);
    let block = |buffer: usize, first| Block {
        len: graph.buffers[buffer].next_multiple_of(ALIGN),
        first,
        last: last_use[buffer],
    };
    for buffer in inputs {
        places[buffer] = (blocks.len(), 0);
        blocks.push(block(buffer, 0));
    }
    for (index, step) in graph.steps.iter().enumerate() {
        let output = step.output.buffer().expect("a step writes a buffer");
        let mut inputs = step.inputs.iter().map(|(_, value)| value.buffer());
        let strips = step.code.strips.as_ref().filter(|_| in_strips == Some(index));
        let overwritten = inputs.next().flatten().filter(|&first| {
            let read_again = last_use[first] > index || inputs.any(|other| other == Some(first));
            (step.access == Access::InPlace || strips.is_some()) && !read_again
        });
        let Some(input) = overwritten else {
            places[output] = (blocks.len(), 0);
            blocks.push(block(output, index));
            continue;
        };
        let place @ (shared, _) = places[input];
        if let Some(strips) = strips {
            let lead = strips.lead.next_multiple_of(ALIGN);
            blocks[shared].len += lead;
            places.iter_mut().filter(|place| place.0 == shared).for_each(|place| place.1 += lead);
        }
        (places[output], blocks[shared].last) = (place, last_use[output]);
    }
    (blocks, places)
}

/// The start of each block. In this `order`, each goes as near as it can to 0 or to `ceiling`.
fn place(blocks: &[Block], order: &[usize], ceiling: usize) -> Vec<usize> {
    let mut starts = vec![0; blocks.len()];
    for (done, &index) in order.iter().enumerate() {
        let Block { len, first, last } = blocks[index];
        let rivals = order[..done]
            .iter()
            .filter(|&&other| blocks[other].first <= last && first <= blocks[other].last);
        let (gaps, top) =
            gaps(rivals.map(|&other| starts[other]..starts[other] + blocks[other].len));
        let gaps = gaps.into_iter().chain(std::iter::once(top..ceiling.max(top + len)));
        let ends = gaps.filter(|gap| gap.len() >= len).flat_map(|gap| [gap.start, gap.end - len]);
        let distance =
            |&start: &usize| start.min(ceiling.checked_sub(start + len).unwrap_or(start));
        starts[index] = ends.min_by_key(distance).unwrap_or(top);
    }
    starts
}

/// The free ranges below and between `taken`, and the end of the highest.
fn gaps(taken: impl Iterator<Item = Range<usize>>) -> (Vec<Range<usize>>, usize) {
    let mut taken: Vec<_> = taken.collect();
    taken.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut top) = (Vec::new(), 0);
    for range in taken {
        gaps.extend((range.start > top).then_some(top..range.start));
        top = top.max(range.end);
    }
    (gaps, top)
}

fn rooms(blocks: &[Block], starts: &[usize], steps: usize) -> Vec<Room> {
    let room = |step| {
        let alive = blocks.iter().zip(starts).filter(|(b, _)| b.first <= step && step <= b.last);
        let (gaps, top) = gaps(alive.map(|(block, &start)| start..start + block.len));
        let used = top - gaps.iter().map(Range::len).sum::<usize>();
        Room { used, gap: gaps.into_iter().max_by_key(Range::len).unwrap_or_default(), top }
    };
    (0..steps).map(room).collect()
}

/// How high the steps reach with the most scratch, from the highest down.
fn cost(graph: &Graph, arena: &Arena) -> Vec<usize> {
    let reach = graph.steps.iter().zip(&arena.rooms).map(|(step, room)| {
        let above = step.access == Access::Convolution && room.gap.len() < SCRATCH_LEN;
        room.top + if above { SCRATCH_LEN } else { 0 }
    });
    let mut reach: Vec<_> = reach.collect();
    reach.sort_unstable_by_key(|&end| Reverse(end));
    reach
}
