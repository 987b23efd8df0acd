//! Where each tensor lies in the arena.
//!
//! Tensors are placed here. The length of a convolution's scratch depends on the build target, so
//! the module itself chooses between the widest gap of that step and the space above its tensors.

use std::cmp::Reverse;
use std::ops::Range;

use stridewise_ops::ALIGN;

use crate::graph::{Access, Graph, Port, Value};
use crate::strips::Strips;
use crate::{MAX_ARENA_LEN, Result};

/// The most scratch that a layer takes on a microcontroller. It only ranks the layouts.
const SCRATCH_LEN: usize = 8 << 10;
/// With this much, a layer is nearly as quick.
pub const ROOMY_SCRATCH: usize = 4 << 10;
/// Strips link more code, so they must save this many bytes, and an eighth of the tensors.
const LEAST_SAVING: usize = 4 << 10;
/// Where scratch is short of room, this many bytes repay them.
const LEAST_CRAMPED_SAVING: usize = 1 << 10;
/// There each strip saves less than the last, and costs as much to set up.
const MOST_STRIPS: usize = 6;

pub struct Arena {
    /// Of each buffer of the graph.
    offsets: Vec<usize>,
    pub split: Option<Split>,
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

/// The convolution that runs in strips.
#[derive(Clone)]
pub struct Split {
    pub step: usize,
    pub strips: Strips,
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
    /// The most scratch that keeps the arena to its goal.
    pub scratch: usize,
}

/// Memory that is needed from the step `first` to the step `last`.
#[derive(Clone, Copy)]
struct Block {
    len: usize,
    first: usize,
    last: usize,
}

impl Block {
    fn is_alive(&self, step: usize) -> bool {
        self.first <= step && step <= self.last
    }
}

/// The most bytes that are alive at once, if nothing runs in strips.
pub fn whole_len(graph: &Graph) -> usize {
    peak(&blocks(graph, None).0, graph.steps.len()).0
}

/// Places the tensors, for an arena that should have `goal` bytes with the scratch.
pub fn plan(graph: &Graph, goal: usize) -> Result<Arena> {
    let (steps, split) = (graph.steps.len(), split(graph, goal));
    let (blocks, places) = blocks(graph, split.as_ref());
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
            split: split.clone(),
            rooms: rooms(&blocks, &starts, steps, goal),
            len,
        })
    });
    Ok(arenas.min_by_key(|arena| cost(graph, arena)).expect("there are six"))
}

/// Cuts the fullest step in two if that saves much, and finer if its scratch needs the room.
fn split(graph: &Graph, goal: usize) -> Option<Split> {
    let steps = graph.steps.len();
    let (before, step) = peak(&blocks(graph, None).0, steps);
    let rows = graph.steps.get(step)?.code.rows.as_ref()?;
    let cut = |most| {
        let split = Split { step, strips: rows.strips(most)? };
        let (blocks, _) = blocks(graph, Some(&split));
        Some((split, used(&blocks, step), peak(&blocks, steps).0))
    };
    let halves = cut(2).filter(|&(.., peak)| peak + LEAST_SAVING.max(before / 8) <= before);
    let chosen = match halves.as_ref().map_or(before, |&(_, used, _)| used) + ROOMY_SCRATCH > goal {
        true => cut(MOST_STRIPS)
            .filter(|&(_, used, peak)| used + LEAST_CRAMPED_SAVING <= before && peak <= before),
        false => None,
    };
    chosen.or(halves).map(|(split, ..)| split)
}

/// The bytes that are alive during `step`.
fn used(blocks: &[Block], step: usize) -> usize {
    blocks.iter().filter(|block| block.is_alive(step)).map(|block| block.len).sum()
}

/// The most bytes that are alive at once, and the first step that has them.
fn peak(blocks: &[Block], steps: usize) -> (usize, usize) {
    let used = (0..=steps).map(|step| (used(blocks, step), step));
    used.min_by_key(|&(used, _)| Reverse(used)).unwrap_or_default()
}

/// The blocks in the order of their first steps, and for each buffer its block and its offset in
/// that. The step of `split` overwrites its input if that is dead.
fn blocks(graph: &Graph, split: Option<&Split>) -> (Vec<Block>, Vec<(usize, usize)>) {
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
        let strips = split.filter(|split| split.step == index);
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
        if let Some(Split { strips: Strips { lead, .. }, .. }) = strips {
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

fn rooms(blocks: &[Block], starts: &[usize], steps: usize, goal: usize) -> Vec<Room> {
    let room = |step| {
        let alive = blocks.iter().zip(starts).filter(|(block, _)| block.is_alive(step));
        let (gaps, top) = gaps(alive.map(|(block, &start)| start..start + block.len));
        let used = top - gaps.iter().map(Range::len).sum::<usize>();
        let gap = gaps.into_iter().max_by_key(Range::len).unwrap_or_default();
        Room { used, scratch: gap.len().max(goal.saturating_sub(top)), gap, top }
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
