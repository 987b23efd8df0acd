//! The trained weights, under the names that timm and torchvision give them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// What PyTorch's batch norm adds to the variance.
const EPSILON: f32 = 1e-5;

/// A layer's filter, in OIHW order, and its bias.
pub struct Parameters {
    pub filter: Vec<f32>,
    pub bias: Vec<f32>,
}

/// The tensors of a file that have not been taken yet.
pub struct Checkpoint<'a>(BTreeMap<String, TensorView<'a>>);

impl<'a> Checkpoint<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self(SafeTensors::deserialize(bytes)?.tensors().into_iter().collect()))
    }

    /// The convolution `conv`, with the batch norm `norm` that follows it folded in.
    pub fn folded(&mut self, conv: &str, norm: &str, shape: [usize; 4]) -> Result<Parameters> {
        let mut filter = self.take(conv, "weight", &shape)?;
        let mut statistic = |name| self.take(norm, name, &shape[..1]);
        let (scale, mut bias) = (statistic("weight")?, statistic("bias")?);
        let (mean, variance) = (statistic("running_mean")?, statistic("running_var")?);
        for (channel, weights) in filter.chunks_mut(shape[1..].iter().product()).enumerate() {
            let factor = scale[channel] / (variance[channel] + EPSILON).sqrt();
            weights.iter_mut().for_each(|weight| *weight *= factor);
            bias[channel] -= mean[channel] * factor;
        }
        Ok(Parameters { filter, bias })
    }

    pub fn linear(&mut self, layer: &str, outputs: usize, inputs: usize) -> Result<Parameters> {
        let filter = self.take(layer, "weight", &[outputs, inputs])?;
        Ok(Parameters { filter, bias: self.take(layer, "bias", &[outputs])? })
    }

    /// Refuses tensors that are left over. A ResNet-34 has all of ours, and would give nonsense.
    pub fn finish(self) -> Result<()> {
        match self.0.keys().find(|name| !name.ends_with(".num_batches_tracked")) {
            Some(name) => bail!("ResNet-18 has no tensor {name:?}"),
            None => Ok(()),
        }
    }

    fn take(&mut self, layer: &str, part: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let name = format!("{layer}.{part}");
        let tensor = self.0.remove(&name).with_context(|| format!("{name} is missing"))?;
        let (dtype, got) = (tensor.dtype(), tensor.shape());
        ensure!(
            (dtype, got) == (Dtype::F32, shape),
            "expected {name} to be F32 {shape:?}, but got {dtype} {got:?}"
        );
        Ok(tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }
}
