//! How long an arena should be, and the form of a model that best keeps to that.

use crate::Result;
use crate::arena::{self, Arena, ROOMY_SCRATCH};
use crate::graph::{Access, Graph};

/// With less scratch than this, a convolution loses more than padding beforehand can gain.
const LEAST_SCRATCH: usize = 2560;

/// A tiny model would save a few KiB below this, and take several times as long.
const LEAST_GOAL: usize = 6 << 10;

/// Lays out the graph that `lower` gives, aiming for `goal` bytes or else for an interpreter's.
///
/// Little scratch makes a convolution's borders dear, as it sets up each of them in every pass. So
/// `lower` may be asked again, with the number of an operator whose input to pad in a step before.
pub fn fit(
    lower: impl Fn(Option<usize>) -> Result<Graph>,
    goal: Option<usize>,
) -> Result<(Graph, Arena)> {
    let graph = lower(None)?;
    let goal = goal.unwrap_or_else(|| interpreter_len(&graph).max(LEAST_GOAL));
    let arena = arena::plan(&graph, goal)?;
    let cramped =
        arena.split.as_ref().filter(|split| arena.rooms[split.step].scratch < ROOMY_SCRATCH);
    let padded = cramped.and_then(|split| {
        let graph = lower(Some(graph.steps[split.step].origin.index)).ok()?;
        let arena = arena::plan(&graph, goal).ok()?;
        let mut steps = graph.steps.iter().zip(&arena.rooms);
        let fits = arena.len <= goal
            && steps.all(|(step, room)| {
                step.access != Access::Convolution || room.scratch >= LEAST_SCRATCH
            });
        fits.then_some((graph, arena))
    });
    Ok(padded.unwrap_or((graph, arena)))
}

/// A little less than the arena of TensorFlow Lite Micro on a 64-bit host. Beside whole tensors it
/// keeps records of the model and of each operator, and the scale of each channel of a convolution.
fn interpreter_len(graph: &Graph) -> usize {
    let scaled = graph
        .steps
        .iter()
        .filter(|step| step.access == Access::Convolution && step.stem != "dense");
    let channels: usize = scaled.filter_map(|step| step.output.shape.last()).sum();
    arena::whole_len(graph) + 768 + 192 * graph.steps.len() + 8 * channels
}
