//! The steps between layers. Both buffers of each have `len` elements.

use stridewise::{Affine, Cpu, axpby, clamp_grad};

use crate::call::{buffer, export};

export! {
    /// Takes `grad` back through a clamp: it becomes 0 where `output` is at or beyond a bound.
    fn sw_clamp_grad_f32[call](
        output: *const f32, low: f32, high: f32, grad: *mut f32, len: usize,
    ) {
        let grad = call.write(buffer!(grad, len), &[len])?;
        let output = call.read(buffer!(output, len), &[len])?;
        call.finish(clamp_grad(&mut Cpu::new(&mut []), output, low, high, grad))
    }

    /// `y = a * x + b * y`. Where `b` is 0, `y` is not read.
    fn sw_axpby_f32[call](a: f32, x: *const f32, b: f32, y: *mut f32, len: usize) {
        let y = call.write(buffer!(y, len), &[len])?;
        call.finish(axpby(&mut Cpu::new(&mut []), a, call.read(buffer!(x, len), &[len])?, b, y))
    }
}

macro_rules! conversions {
    ($($doc:literal $method:ident: $($name:ident $from:ty => $to:ty),*;)*) => {
        export! {$($(
            #[doc = $doc]
            fn $name[call](
                scale: f32, zero_point: i32, input: *const $from, output: *mut $to, len: usize,
            ) {
                let output = call.write(buffer!(output, len), &[len])?;
                let input = call.read(buffer!(input, len), &[len])?;
                call.finish(Affine::new(scale, zero_point).$method(input, output))
            }
        )*)*}
    };
}

conversions! {
    " `output = round(input / scale) + zero_point`, with halves away from zero. It saturates."
    quantize: sw_quantize_i8 f32 => i8, sw_quantize_i16 f32 => i16;
    " `output = scale * (input - zero_point)`."
    dequantize: sw_dequantize_i8 i8 => f32, sw_dequantize_i16 i16 => f32;
}
