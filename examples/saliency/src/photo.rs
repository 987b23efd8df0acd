//! From a photo's file to pixels, and from pixels to the network's input.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];
/// Twice what the largest phone cameras take. A small file can claim enough to exhaust memory.
const MOST_PIXELS: u64 = 400_000_000;

/// The photo as a viewer shows it: upright, and on white where it is transparent.
pub fn open(path: &Path) -> Result<RgbImage> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))),
        "expected 1 to {MOST_PIXELS} pixels, but got {width}×{height}"
    );
    if is_jpeg {
        // `image` would make up what the file lacks, and has no switch for its decoder's strict mode.
        let options = DecoderOptions::default()
            .set_strict_mode(true)
            .set_max_width(usize::MAX)
            .set_max_height(usize::MAX);
        let decoded =
            JpegDecoder::new_with_options(BufReader::new(File::open(path)?), options).decode();
        ensure!(!decoded.is_err_and(|error| error.is_recoverable_eof()), "the JPEG is cut short");
    }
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
