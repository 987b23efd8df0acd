//! Quicker `f32` arithmetic for cores with no floating-point unit, long multiply or `clz`.
//!
//! The results have the bits of the operators, which are left whatever is not a normal number.

#[inline(never)]
pub fn multiply(a: f32, b: f32) -> f32 {
    let (x, y) = (a.to_bits(), b.to_bits());
    let (x_exponent, y_exponent) = (x << 1 >> 24, y << 1 >> 24);
    let exponent = (x_exponent + y_exponent).wrapping_sub(128);
    if x_exponent.wrapping_sub(1) >= 254 || y_exponent.wrapping_sub(1) >= 254 || exponent >= 253 {
        return a * b;
    }
    // The product of the two 24-bit fractions: its top 32 bits, and the 16 below them.
    let [(x_high, x_low), (y_high, y_low)] =
        [x, y].map(|bits| ((bits | 1 << 23) << 8 >> 16, bits & 0xFF));
    let lowest = x_low * y_low;
    let middle = x_high * y_low + x_low * y_high + (lowest >> 8);
    let top = x_high * y_high + (middle >> 8);
    let sticky = u32::from((middle | lowest) & 0xFF != 0);
    let (top, exponent) = if top >> 31 == 1 { (top, exponent + 1) } else { (top << 1, exponent) };
    rounded(x ^ y, exponent, top | sticky)
}

#[inline(never)]
pub fn add(a: f32, b: f32) -> f32 {
    let (x, y) = (a.to_bits(), b.to_bits());
    let (large, small) = if x << 1 < y << 1 { (y, x) } else { (x, y) };
    let (mut exponent, small_exponent) = (large << 1 >> 24, small << 1 >> 24);
    let distance = exponent - small_exponent;
    // A sum of such numbers is 0 or normal.
    if small_exponent < 32 || exponent >= 254 || distance >= 32 {
        return if small << 1 == 0 && large << 1 != 0 { f32::from_bits(large) } else { a + b };
    }
    let [first, second] = [large, small].map(|bits| (bits << 8 | 1 << 31) >> 1);
    let aligned = second >> distance | u32::from(second >> distance << distance != second);
    let mut sum = if (large ^ small) >> 31 == 0 { first + aligned } else { first - aligned };
    if sum == 0 {
        return 0.0;
    }
    while sum >> 31 == 0 {
        (sum, exponent) = (sum << 1, exponent - 1);
    }
    rounded(large, exponent, sum)
}

/// The float nearest to a `fraction` whose top bit is set, with the top bit of `sign`. That leading
/// bit adds one to the `exponent`, and rounding up may add another.
#[inline(always)]
fn rounded(sign: u32, exponent: u32, fraction: u32) -> f32 {
    let (kept, rest) = (fraction >> 8, fraction & 0xFF);
    f32::from_bits(sign >> 31 << 31 | ((exponent << 23) + kept + ((rest + (kept & 1) + 0x7F) >> 8)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_have_the_bits_of_the_processors() {
        let mut random = fastrand::Rng::with_seed(1);
        let same = |got: f32, wanted: f32| {
            got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan()
        };
        for _ in 0..2_000_000 {
            // Short fractions make ties, long runs of ones make carries, and close numbers cancel.
            let first = random.u32(..);
            let second = first ^ random.u32(..) >> random.u32(..32) ^ random.u32(..2) << 31;
            let [a, b] = [first, second].map(|bits| {
                let low = (1 << random.u32(..32)) - 1;
                f32::from_bits(if random.bool() { bits & !low } else { bits | low })
            });
            assert!(same(super::multiply(a, b), a * b), "{a:e} * {b:e}");
            assert!(same(super::add(a, b), a + b), "{a:e} + {b:e}");
        }
    }
}
