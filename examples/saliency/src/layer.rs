//! The parts of a residual network. Each keeps its output and the gradient of its input, in NHWC.

use anyhow::Result;
use stridewise::{Algorithm, Conv, ConvPlan, Layout, Packed, Padding, Weights, axpby, clamp_grad};

use crate::checkpoint::{Checkpoint, Parameters};
use crate::device::{Device, Owned};
use crate::resnet::INPUT;

/// A square convolution, padded by half its size. An odd element of padding goes before.
#[derive(Clone, Copy)]
pub struct Shape {
    pub input: [usize; 4],
    pub channels: usize,
    pub size: usize,
    pub stride: usize,
    pub relu: bool,
}

impl Shape {
    pub fn filter(&self) -> [usize; 4] {
        [self.channels, self.input[3], self.size, self.size]
    }

    fn plan(&self) -> Result<ConvPlan<f32, 4>> {
        let padding = [self.size, self.size - 1].map(|taps| taps as isize / 2);
        let conv = Conv::new(self.input, Layout::NHWC, self.filter(), Layout::OIHW);
        // The max pool after the stem needs equal pixels to give equal sums: see `stem`.
        let conv =
            conv.algorithm(if self.input == INPUT { Algorithm::Direct } else { Algorithm::Auto });
        Ok(conv.stride(&[self.stride; 2]).padding(Padding::Explicit(&[padding; 2])).try_plan()?)
    }
}

/// A packed convolution, and room for its output.
pub struct Convolution<D: Device> {
    packed: Packed<f32, 4, D::Packed>,
    output: Owned<D>,
}

impl<D: Device> Convolution<D> {
    pub fn forward(device: &mut D, shape: Shape, parameters: Parameters) -> Result<Self> {
        let plan = shape.plan()?;
        let filter = Owned::new(device, parameters.filter, plan.filter_shape())?;
        let bias = Owned::new(device, parameters.bias, plan.bias_shape())?;
        let weights = Weights::new(filter.view(), Some(bias.view()));
        Self::pack(
            device,
            &plan,
            if shape.relu { weights.clamp(0.0, f32::INFINITY) } else { weights },
        )
    }

    /// What `ConvPlan::grad_input` runs, as a plan of its own: that would pack the filter each
    /// time.
    pub fn grad_input(device: &mut D, shape: Shape, filter: Vec<f32>) -> Result<Self> {
        let plan = shape.plan()?.geometry().grad_input().plan(Algorithm::Auto);
        let filter = Owned::new(device, filter, plan.filter_shape())?;
        Self::pack(device, &plan, Weights::new(filter.view(), None))
    }

    fn pack(
        device: &mut D,
        plan: &ConvPlan<f32, 4>,
        weights: Weights<f32, 4, D::Memory>,
    ) -> Result<Self> {
        let (room, output) =
            (device.room_to_pack(plan)?, Owned::zeros(device, plan.output_shape())?);
        Ok(Self { packed: plan.pack(device, weights, room)?, output })
    }

    fn run(&mut self, device: &mut D, input: &Owned<D>) -> Result<&mut Owned<D>> {
        self.packed.forward(device, input.view(), self.output.view_mut())?;
        Ok(&mut self.output)
    }
}

/// A convolution with its bias, and perhaps a ReLU.
pub struct Layer<D: Device> {
    pub forward: Convolution<D>,
    pub backward: Convolution<D>,
    pub relu: bool,
}

impl<D: Device> Layer<D> {
    pub fn new(device: &mut D, shape: Shape, parameters: Parameters) -> Result<Self> {
        let backward = Convolution::grad_input(device, shape, parameters.filter.clone())?;
        Ok(Self {
            forward: Convolution::forward(device, shape, parameters)?,
            backward,
            relu: shape.relu,
        })
    }

    pub fn output_shape(&self) -> [usize; 4] {
        self.forward.output.shape
    }

    pub fn forward(&mut self, device: &mut D, input: &Owned<D>) -> Result<&mut Owned<D>> {
        self.forward.run(device, input)
    }

    /// The gradient of the input. It overwrites `grad`, which is that of the output.
    pub fn backward(&mut self, device: &mut D, grad: &mut Owned<D>) -> Result<&mut Owned<D>> {
        if self.relu {
            relu_grad(device, &self.forward.output, grad)?;
        }
        self.backward.run(device, grad)
    }
}

/// `relu(second(first(input)) + input)`. Where it halves the image, so does a shortcut on `input`.
pub struct Block<D: Device> {
    first: Layer<D>,
    second: Layer<D>,
    shortcut: Option<Layer<D>>,
    pub output: Owned<D>,
}

impl<D: Device> Block<D> {
    pub fn load(
        device: &mut D,
        checkpoint: &mut Checkpoint,
        name: &str,
        input: [usize; 4],
        channels: usize,
    ) -> Result<Self> {
        let mut load = |parts: [&str; 2], shape: Shape| {
            let [conv, norm] = parts.map(|part| format!("{name}.{part}"));
            Layer::new(device, shape, checkpoint.folded(&conv, &norm, shape.filter())?)
        };
        let halves = channels != input[3];
        let shape =
            Shape { input, channels, size: 3, stride: if halves { 2 } else { 1 }, relu: true };
        let first = load(["conv1", "bn1"], shape)?;
        let output = first.output_shape();
        let second =
            load(["conv2", "bn2"], Shape { input: output, stride: 1, relu: false, ..shape })?;
        let shortcut = halves.then(|| {
            load(["downsample.0", "downsample.1"], Shape { size: 1, relu: false, ..shape })
        });
        Ok(Self {
            first,
            second,
            shortcut: shortcut.transpose()?,
            output: Owned::zeros(device, output)?,
        })
    }

    pub fn forward(&mut self, device: &mut D, input: &Owned<D>) -> Result<&Owned<D>> {
        let middle = self.first.forward(device, input)?;
        let sum = self.second.forward(device, middle)?;
        let skipped = match &mut self.shortcut {
            Some(shortcut) => shortcut.forward(device, input)?,
            None => input,
        };
        axpby(device, 1.0, skipped.view(), 1.0, sum.view_mut())?;
        // A ReLU is its own gradient, taken of a copy of its input.
        axpby(device, 1.0, sum.view(), 0.0, self.output.view_mut())?;
        relu_grad(device, sum, &mut self.output)?;
        Ok(&self.output)
    }

    /// As [`Layer::backward`].
    pub fn backward(&mut self, device: &mut D, grad: &mut Owned<D>) -> Result<&mut Owned<D>> {
        relu_grad(device, &self.output, grad)?;
        let middle = self.second.backward(device, grad)?;
        let sum = self.first.backward(device, middle)?;
        let skipped = match &mut self.shortcut {
            Some(shortcut) => shortcut.backward(device, grad)?,
            None => grad,
        };
        axpby(device, 1.0, skipped.view(), 1.0, sum.view_mut())?;
        Ok(sum)
    }
}

/// Zeroes `grad` where `output` is not positive.
fn relu_grad<D: Device>(device: &mut D, output: &Owned<D>, grad: &mut Owned<D>) -> Result<()> {
    Ok(clamp_grad(device, output.view(), 0.0, f32::INFINITY, grad.view_mut())?)
}
