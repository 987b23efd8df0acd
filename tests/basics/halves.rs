//! The 16-bit floats widen and narrow to the same bits as in the `half` crate.

use half::{bf16, f16};
use stridewise::Float;

#[test]
fn every_value_widens_alike() {
    for bits in 0..=u16::MAX {
        let (half, brain) = (f16::from_bits(bits), bf16::from_bits(bits));
        assert_eq!(half.widen().to_bits(), half.to_f32_const().to_bits(), "f16 {bits:#x}");
        assert_eq!(brain.widen().to_bits(), brain.to_f32_const().to_bits(), "bf16 {bits:#x}");
    }
}

fn assert_narrows_alike(bits: u32) {
    let sum = f32::from_bits(bits);
    assert_eq!(f16::narrow(sum).to_bits(), f16::from_f32_const(sum).to_bits(), "{bits:#x}");
    assert_eq!(bf16::narrow(sum).to_bits(), bf16::from_f32_const(sum).to_bits(), "{bits:#x}");
}

/// The low 12 bits lie below every rounding place, where all that counts is whether any is set.
#[test]
fn every_rounding_case_narrows_alike() {
    for high in 0..1 << 20 {
        [0, 1, 0x800, 0xFFF].into_iter().for_each(|low| assert_narrows_alike(high << 12 | low));
    }
}

#[test]
#[ignore = "takes a while: run it with --release"]
fn every_f32_narrows_alike() {
    (0..=u32::MAX).for_each(assert_narrows_alike);
}
