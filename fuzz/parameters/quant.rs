//! Scales and zero points.

use stridewise::{Affine, View, ViewMut};

use super::trial::accepted;
use super::{Draw, Source};

pub fn check(draw: &mut Draw<impl Source>) -> Option<()> {
    let reals = [draw.float(), -draw.float(), draw.float()];
    let (mut bytes, mut back) = (draw.tensor::<i8>(&[3])?, draw.tensor(&[3])?);
    let ranged = accepted(Affine::from_range::<i8>(reals[0], reals[1]));
    assert_eq!(ranged.is_some(), reals[0].is_finite() && reals[1].is_finite());
    let affine = ranged.filter(|_| draw.one_in(2)).unwrap_or_else(|| draw.affine());

    let quantized = affine.quantize(View::new(&reals, [3]), ViewMut::new(&mut bytes, [3]));
    let dequantized = affine.dequantize(View::new(&bytes, [3]), ViewMut::new(&mut back, [3]));
    let Affine { scale, zero_point } = affine;
    let valid = scale.is_finite() && scale > 0.0 && i8::try_from(zero_point).is_ok();
    assert_eq!([quantized.is_ok(), dequantized.is_ok()], [valid; 2]);
    assert!(valid || ranged != Some(affine));
    accepted(quantized)?;

    for (real, &byte) in reals.into_iter().zip(&*bytes) {
        let steps = if real.is_nan() { 0.0 } else { f64::from(real / scale) };
        let exact = (steps + f64::from(zero_point)).clamp(-128.0, 127.0);
        assert!((f64::from(byte) - exact).abs() <= 0.5);
    }
    Some(())
}
