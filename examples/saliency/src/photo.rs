//! From a photo's file to pixels, and from pixels to the network's input.

use std::path::Path;

use anyhow::{Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageReader, Rgb, RgbImage};

const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
/// Twice what the largest phone cameras take. A small file can claim enough to exhaust memory.
const MOST_PIXELS: u64 = 400_000_000;

/// The photo as a viewer shows it: upright, and on white where it is transparent.
pub fn open(path: &Path) -> Result<RgbImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "expected 1 to {MOST_PIXELS} pixels, but got {width}×{height}"
    );
    let orientation = decoder.orientation()?;
    let mut photo = DynamicImage::from_decoder(decoder)?;
    photo.apply_orientation(orientation);
    if !photo.has_alpha() {
        return Ok(photo.into_rgb8());
    }
    let photo = photo.into_rgba8();
    Ok(RgbImage::from_fn(photo.width(), photo.height(), |x, y| {
        let [colour @ .., alpha] = photo[(x, y)].0.map(u32::from);
        Rgb(colour.map(|value| 255 - (((255 - value) * alpha + 127) / 255) as u8))
    }))
}

/// The network's input, in NHWC.
pub fn normalize(crop: &RgbImage) -> Vec<f32> {
    let standard = |(index, &value): (usize, &u8)| {
        (f32::from(value) / 255.0 - MEAN[index % 3]) / DEVIATION[index % 3]
    };
    crop.iter().enumerate().map(standard).collect()
}
