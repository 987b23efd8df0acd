//! From a photo's file to pixels, and from pixels to the network's input.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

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
    // The decoder would make up what a JPEG lacks.
    if is_jpeg && let Err(error) = skip_jpeg(&mut BufReader::new(File::open(path)?)) {
        ensure!(error.kind() == ErrorKind::UnexpectedEof, error);
        bail!("the JPEG is cut short");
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

/// Reads up to the marker that ends the image. It steps over segments, as a thumbnail in one has
/// such a marker too.
fn skip_jpeg(file: &mut (impl BufRead + Seek)) -> io::Result<()> {
    loop {
        file.skip_until(0xFF)?;
        let (mut marker, mut len) = ([0xFF], [0; 2]);
        while marker == [0xFF] {
            file.read_exact(&mut marker)?;
        }
        match marker {
            [0xD9] => return Ok(()),
            // An escaped byte of a scan, and the markers that have no segment.
            [0x00 | 0x01 | 0xD0..=0xD8] => {}
            _ => {
                file.read_exact(&mut len)?;
                file.seek_relative(u16::from_be_bytes(len).saturating_sub(2).into())?;
            }
        }
    }
}

/// The network's input, in NHWC.
pub fn normalize(crop: &RgbImage) -> Vec<f32> {
    let standard = |(index, &value): (usize, &u8)| {
        (f32::from(value) / 255.0 - MEAN[index % 3]) / DEVIATION[index % 3]
    };
    crop.iter().enumerate().map(standard).collect()
}
