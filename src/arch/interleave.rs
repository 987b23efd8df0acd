//! Makes pairs of the bytes of two rows.

/// The bytes of `first` and `second` in turn.
#[inline(always)]
pub fn interleave(first: [i8; 16], second: [i8; 16]) -> [i8; 32] {
    cfg_select! {
        all(target_arch = "x86_64", target_feature = "sse2") => {
            use bytemuck::must_cast;
            use core::arch::x86_64::{_mm_unpackhi_epi8, _mm_unpacklo_epi8};

            let (first, second) = (must_cast(first), must_cast(second));
            // SAFETY: SSE2 is part of the target, and the `asm!` block is empty.
            unsafe {
                let (mut low, mut high) = (_mm_unpacklo_epi8(first, second), _mm_unpackhi_epi8(first, second));
                // Or else the compiler widens the bytes first, which takes three times the shuffles.
                core::arch::asm!(
                    "/* {0} {1} */", inout(xmm_reg) low, inout(xmm_reg) high,
                    options(pure, nomem, nostack, preserves_flags),
                );
                must_cast([low, high])
            }
        }
        _ => { core::array::from_fn(|index| [first, second][index % 2][index / 2]) }
    }
}
