//! ResNet-18, forward and backward, on any back end.

use anyhow::Result;
use stridewise::{AvgPool, AvgPoolPlan, MaxPool, MaxPoolPlan, Padding};

use crate::checkpoint::Checkpoint;
use crate::crop::SIDE;
use crate::device::{Device, Owned};
use crate::layer::{Block, Layer, Shape};
use crate::stem;

pub const CLASSES: usize = 1000;
pub const INPUT: [usize; 4] = [1, SIDE as usize, SIDE as usize, 3];

/// A pool, with its output and the gradient of its input.
struct Pool<D: Device, P> {
    plan: P,
    output: Owned<D>,
    grad_input: Owned<D>,
}

impl<D: Device, P> Pool<D, P> {
    fn new(device: &mut D, plan: P, input: [usize; 4], output: [usize; 4]) -> Result<Self> {
        let (output, grad_input) = (Owned::zeros(device, output)?, Owned::zeros(device, input)?);
        Ok(Self { plan, output, grad_input })
    }
}

pub struct ResNet<D: Device> {
    stem: Layer<D>,
    max: Pool<D, MaxPoolPlan<f32, 4>>,
    winners: Owned<D, u32>,
    blocks: Vec<Block<D>>,
    mean: Pool<D, AvgPoolPlan<f32, 4>>,
    head: Layer<D>,
}

impl<D: Device> ResNet<D> {
    pub fn load(device: &mut D, mut checkpoint: Checkpoint) -> Result<Self> {
        let stem = stem::load(device, &mut checkpoint)?;
        let plan = MaxPool::new(stem.output_shape(), [1, 3, 3, 1])
            .stride(&[1, 2, 2, 1])
            .padding(Padding::Explicit(&[[0, 0], [1, 1], [1, 1], [0, 0]]))
            .try_plan()?;
        let max = Pool::new(device, plan, plan.input_shape(), plan.output_shape())?;
        let winners = Owned::zeros(device, max.output.shape)?;

        let (mut blocks, mut input) = (Vec::new(), max.output.shape);
        for (stage, channels) in (1..).zip([64, 128, 256, 512]) {
            for name in [0, 1].map(|index| format!("layer{stage}.{index}")) {
                let block = Block::load(device, &mut checkpoint, &name, input, channels)?;
                input = block.output.shape;
                blocks.push(block);
            }
        }

        let [_, height, width, features] = input;
        let plan = AvgPool::new(input, [1, height, width, 1]).try_plan()?;
        let mean = Pool::new(device, plan, input, plan.output_shape())?;
        let shape =
            Shape { input: mean.output.shape, channels: CLASSES, size: 1, stride: 1, relu: false };
        let head = Layer::new(device, shape, checkpoint.linear("fc", CLASSES, features)?)?;
        checkpoint.finish()?;
        Ok(Self { stem, max, winners, blocks, mean, head })
    }

    /// The logit of each class.
    pub fn forward(&mut self, device: &mut D, image: &[f32]) -> Result<Vec<f32>> {
        let Self { stem, max, winners, blocks, mean, head } = self;
        let image = Owned::new(device, image.to_vec(), INPUT)?;
        let edges = stem.forward(device, &image)?;
        max.plan.forward_argmax(device, edges.view(), max.output.view_mut(), winners.view_mut())?;
        let features =
            blocks.iter_mut().try_fold(&max.output, |input, block| block.forward(device, input))?;
        mean.plan.forward(device, features.view(), mean.output.view_mut())?;
        let logits = head.forward(device, &mean.output)?;
        Ok(device.download(&logits.array)?)
    }

    /// The gradient of `class`'s logit with respect to the image of the last forward pass.
    pub fn backward(&mut self, device: &mut D, class: usize) -> Result<Vec<f32>> {
        let Self { stem, max, winners, blocks, mean, head } = self;
        let chosen = (0..CLASSES).map(|each| f32::from(each == class)).collect();
        let mut chosen = Owned::new(device, chosen, head.output_shape())?;
        let grad = head.backward(device, &mut chosen)?;
        mean.plan.grad_input(device, grad.view(), mean.grad_input.view_mut())?;
        let grad = blocks
            .iter_mut()
            .try_rfold(&mut mean.grad_input, |grad, block| block.backward(device, grad))?;
        max.plan.grad_input_argmax(
            device,
            winners.view(),
            grad.view(),
            max.grad_input.view_mut(),
        )?;
        let grad = stem.backward(device, &mut max.grad_input)?;
        Ok(stem::to_rows(&device.download(&grad.array)?))
    }
}
