//! timm's scaling and cropping for this model. It follows Pillow's arithmetic to the bit, as one
//! level of difference in some pixels moves the logits by 0.1.

use std::ops::Range;

use image::{Rgb, RgbImage};

/// The side of the square that the network sees.
pub const SIDE: u32 = 224;
/// What the photo's shorter side is scaled to: `SIDE` over the model's `crop_pct` of 0.95.
const SCALED_SIDE: u64 = 235;
/// The fraction bits of a weight.
const PRECISION: u32 = 22;

/// The middle of the scaled photo. Only that part is scaled, as a thin photo would grow huge.
pub fn middle(photo: &RgbImage) -> RgbImage {
    let (width, height) = photo.dimensions();
    let [columns, rows] = [width, height].map(|side| Taps::along(side, width.min(height)));
    let (top, bottom) = (rows[0].pixels.start, rows[SIDE as usize - 1].pixels.end);
    let narrow = RgbImage::from_fn(SIDE, bottom - top, |x, y| {
        columns[x as usize].blend(|column| photo[(column, top + y)])
    });
    RgbImage::from_fn(SIDE, SIDE, |x, y| rows[y as usize].blend(|row| narrow[(x, row - top)]))
}

/// The pixels of a row or a column that make up one scaled pixel.
struct Taps {
    pixels: Range<u32>,
    weights: Vec<i32>,
}

impl Taps {
    /// Those of each pixel of the crop, along a side of the photo.
    fn along(side: u32, shorter_side: u32) -> Vec<Self> {
        let scaled = (SCALED_SIDE * u64::from(side) / u64::from(shorter_side)) as f64;
        let margin = ((scaled - f64::from(SIDE)) / 2.0).round_ties_even();
        let step = f64::from(side) / scaled;
        let centre = |pixel| (margin + f64::from(pixel) + 0.5) * step;
        (0..SIDE).map(|pixel| Self::around(centre(pixel), step.max(1.0), side)).collect()
    }

    /// A filter that is `stretch` times its usual width, to smooth what shrinks.
    fn around(centre: f64, stretch: f64, side: u32) -> Self {
        let [start, end] = [-2.0, 2.0].map(|reach| (centre + reach * stretch + 0.5) as u32);
        let pixels = start..end.min(side);
        let weights = pixels.clone().map(|at| bicubic((f64::from(at) - centre + 0.5) / stretch));
        let total: f64 = weights.clone().sum();
        let fixed = |weight: f64| (weight / total * f64::from(1 << PRECISION)).round() as i32;
        Self { pixels, weights: weights.map(fixed).collect() }
    }

    fn blend(&self, pixel: impl Fn(u32) -> Rgb<u8>) -> Rgb<u8> {
        let mut sums = [1 << (PRECISION - 1); 3];
        for (at, weight) in self.pixels.clone().zip(&self.weights) {
            for (sum, value) in sums.iter_mut().zip(pixel(at).0) {
                *sum += weight * i32::from(value);
            }
        }
        Rgb(sums.map(|sum| (sum >> PRECISION).clamp(0, 255) as u8))
    }
}

/// Keys's cubic, with `a` = −0.5.
fn bicubic(distance: f64) -> f64 {
    match distance.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
        _ => 0.0,
    }
}
