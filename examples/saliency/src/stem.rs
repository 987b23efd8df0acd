//! The first convolution, which is 7×7 with a stride of 2, on three colours.
//!
//! Three channels leave most of a register idle in the input's gradient. So that takes each 2×2
//! square of pixels as twelve channels, on which the same sums are a 4×4 convolution with a stride
//! of 1.
//!
//! The forward pass is a direct sum. Winograd's algorithm would round the equal pixels of a plain
//! background differently, which breaks the max pool's ties in another way than PyTorch does.

use anyhow::Result;

use crate::checkpoint::Checkpoint;
use crate::device::Device;
use crate::layer::{Convolution, Layer, Shape};
use crate::resnet::INPUT;

const ACROSS: usize = INPUT[2] / 2;
const PIXELS: Shape = Shape { input: INPUT, channels: 64, size: 7, stride: 2, relu: true };
const SQUARES: Shape = Shape { input: [1, ACROSS, ACROSS, 12], size: 4, stride: 1, ..PIXELS };

/// The layer's backward pass gives squares: see [`to_rows`].
pub fn load<D: Device>(device: &mut D, checkpoint: &mut Checkpoint) -> Result<Layer<D>> {
    let parameters = checkpoint.folded("conv1", "bn1", PIXELS.filter())?;
    let mut filter = vec![0.0; SQUARES.filter().iter().product()];
    for (index, &weight) in parameters.filter.iter().enumerate() {
        let (output, colour) = (index / (3 * 7 * 7), index / (7 * 7) % 3);
        // A row and a column of zeros come first, so that the padding of 3 is two whole squares.
        let (y, x) = (index / 7 % 7 + 1, index % 7 + 1);
        let channel = (y % 2 * 2 + x % 2) * 3 + colour;
        filter[((output * 12 + channel) * 4 + y / 2) * 4 + x / 2] = weight;
    }
    Ok(Layer {
        forward: Convolution::forward(device, PIXELS, parameters)?,
        backward: Convolution::grad_input(device, SQUARES, filter)?,
        relu: PIXELS.relu,
    })
}

/// Parts each row of squares into its two rows of pixels.
pub fn to_rows(squares: &[f32]) -> Vec<f32> {
    let mut rows = Vec::with_capacity(squares.len());
    for row in squares.chunks(ACROSS * 12) {
        for half in [0..6, 6..12] {
            row.chunks(12).for_each(|square| rows.extend(&square[half.clone()]));
        }
    }
    rows
}
