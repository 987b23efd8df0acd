//! A layer that is given by its shapes alone, as in `benches/host.jsonl`, and tensors to run it on.

use serde::Deserialize;
use serde_json::Map;
use stridewise::Element;

use crate::layer::description::{Description, Quantization};
use crate::layer::tensor::{Dtype, Tensor, with_dtype};
use crate::layer::{Call, Kernel, Layer, Machine, Result, Role};

/// A longer tensor repeats its random values, with this prime period.
const MOST_DRAWN: usize = 1_000_003;

/// Gives a tensor its values.
pub type Fill = fn(Tensor) -> Result<Tensor>;

#[derive(Clone, Deserialize)]
pub struct Line {
    pub id: String,
    #[serde(default)]
    pub family: String,
    pub passes: Vec<Call>,
    pub dtype: Dtype,
    pub input: Vec<usize>,
    pub filter: Option<Vec<usize>>,
    #[serde(flatten)]
    pub keys: Map<String, serde_json::Value>,
}

impl Line {
    /// The layer, with weights from `fill`.
    pub fn layer(&self, fill: Fill) -> Result<Layer> {
        let mut keys = self.keys.clone();
        if self.filter.is_none() {
            // It tells the peers which axis of a pool is which.
            keys.remove("input_layout");
        }
        let mut description = Description::parse(keys)?;
        let (filter, bias) = match (&mut description, &self.filter) {
            (Description::Conv(options), Some(shape)) => {
                let channels = options.output_channels(shape)?;
                let (filter, bias, zero_point) = match self.dtype {
                    Dtype::I8 => (Dtype::I8, Dtype::I32, -11),
                    Dtype::I16 => (Dtype::I8, Dtype::I64, 0),
                    float => (float, float, 0),
                };
                let filter = fill(Tensor::zeros(filter, shape)?)?;
                let bias = fill(Tensor::zeros(bias, &[channels])?)?;
                if !self.dtype.is_float() {
                    options.quantization.get_or_insert_with(|| Quantization {
                        input_scale: 0.05,
                        input_zero_point: zero_point,
                        filter_scales: vec![0.01; channels],
                        output_scale: 2.0,
                        output_zero_point: 0,
                    });
                }
                (Some(filter), Some(bias))
            }
            (_, Some(_)) => return Err("only a convolution has a `filter`".into()),
            (_, None) => (None, None),
        };
        Ok(Layer { description, dtype: self.dtype, input_shape: self.input.clone(), filter, bias })
    }
}

/// Floats below 1, whose sums fit the 16-bit types too, or integers below 100, as the peers take.
pub fn randomize(mut tensor: Tensor) -> Result<Tensor> {
    let high = if tensor.dtype().is_float() { 1.0 } else { 100.0 };
    with_dtype!(tensor.dtype(), any, T => {
        let low = T::LOWEST.to_f64().max(-high);
        let values = tensor.values_mut();
        let drawn = values.len().min(MOST_DRAWN);
        values[..drawn].fill_with(|| T::from_f64(low + (high - low) * fastrand::f64()));
        let (first, rest) = values.split_at_mut(drawn);
        rest.chunks_mut(MOST_DRAWN).for_each(|part| part.copy_from_slice(&first[..part.len()]));
    })?;
    Ok(tensor)
}

/// The tensors that `call` reads, from `fill`, and zeros for those that it writes. A saved argmax
/// is a real one, of `u32`.
pub fn operands<E: Machine>(
    layer: &Layer,
    call: Call,
    kernel: &Kernel<'_, E::Store>,
    engine: E,
    fill: Fill,
) -> Result<[Vec<Tensor>; 2]> {
    let (reads, writes) = layer.signature(call);
    let zeros = |&role| layer.tensor::<u32>(kernel, role);
    let inputs = reads.iter().map(|role| match role {
        Role::Argmax => {
            let mut kernel = layer.kernel::<u32, _>(Call::Argmax, engine, 0)?;
            let [reads, writes] = operands(layer, Call::Argmax, &kernel, engine, fill)?;
            Ok(engine.run(&mut kernel, &mut [], [&reads, &writes])?.swap_remove(1))
        }
        _ => fill(zeros(role)?),
    });
    Ok([inputs.collect::<Result<_>>()?, writes.iter().map(zeros).collect::<Result<_>>()?])
}
