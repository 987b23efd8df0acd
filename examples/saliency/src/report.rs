//! What the program shows of its results.

use std::io::{self, Cursor, Write};

use anyhow::Result;
use image::{GenericImage, ImageFormat, Rgb, RgbImage};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::crop::SIDE;
use crate::resnet::{CLASSES, INPUT};

/// The share of pixels below the brightest colour, so that a few outliers do not darken the rest.
const UNSATURATED: f32 = 0.995;

pub fn name(class: usize) -> &'static str {
    include_str!("../classes.txt").lines().nth(class).unwrap_or_default()
}

/// The classes, the likeliest first.
pub fn ranking(logits: &[f32]) -> Vec<usize> {
    let mut classes: Vec<_> = (0..logits.len()).collect();
    classes.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    classes
}

pub fn top_five(out: &mut impl Write, logits: &[f32]) -> io::Result<()> {
    let classes = ranking(logits);
    let odds = |class: usize| (logits[class] - logits[classes[0]]).exp();
    let total: f32 = classes.iter().copied().map(odds).sum();
    for &class in &classes[..5] {
        writeln!(out, "{:5.1}%  {class:3}  {}", 100.0 * odds(class) / total, name(class))?;
    }
    Ok(())
}

/// A PNG of the crop, and beside it each pixel's largest gradient, from black through red to white.
pub fn picture(crop: &RgbImage, gradient: &[f32]) -> Result<Vec<u8>> {
    let largest = |colours: &[f32]| colours.iter().fold(0.0, |most, each| each.abs().max(most));
    let saliency: Vec<f32> = gradient.chunks(3).map(largest).collect();
    let rank = (saliency.len() as f32 * UNSATURATED) as usize;
    let brightest = *saliency.clone().select_nth_unstable_by(rank, f32::total_cmp).1;

    let heat = RgbImage::from_fn(SIDE, SIDE, |x, y| {
        let level = saliency[(y * SIDE + x) as usize] / brightest;
        Rgb([0.0, 1.0, 2.0].map(|start| (255.0 * (3.0 * level - start)) as u8))
    });
    let (mut both, mut png) = (RgbImage::new(2 * SIDE, SIDE), Cursor::new(Vec::new()));
    both.copy_from(crop, 0, 0)?;
    both.copy_from(&heat, SIDE, 0)?;
    both.write_to(&mut png, ImageFormat::Png)?;
    Ok(png.into_inner())
}

/// A safetensors file of these three.
pub fn tensors(input: &[f32], logits: &[f32], gradient: &[f32]) -> Result<Vec<u8>> {
    let bytes = [input, logits, gradient]
        .map(|values| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
    let view = |shape: &[usize], bytes| TensorView::new(Dtype::F32, shape.to_vec(), bytes);
    let tensors = [
        ("input", view(&INPUT, &bytes[0])?),
        ("logits", view(&[1, CLASSES], &bytes[1])?),
        ("gradient", view(&INPUT, &bytes[2])?),
    ];
    Ok(safetensors::serialize(tensors, None)?)
}
