//! Any parameters at all give an error or a plan that keeps its promises, and a plan whose tensors
//! are small gives the reference's answers.
//!
//! The fuzzer runs this on a host, and `targets/suite` on 32 bits, so it needs no heap.

/// Runs a call on both back ends, and is the buffer that it wrote unless both refused it.
macro_rules! agree {
    ($draw:ident, $scratch_len:expr, $shape:expr, |$backend:ident, $out:ident| $call:expr) => {
        $draw.agree($scratch_len, $shape, &mut |$backend, $out| $call, &mut |$backend, $out| $call)
    };
}

mod conv;
mod draw;
mod pad;
mod pool;
mod quant;
mod trial;
mod window;

use core::ops::DerefMut;

use bytemuck::Pod;

pub use draw::Draw;

/// Where choices and memory come from.
pub trait Source {
    type Buffer<T: Pod>: DerefMut<Target = [T]>;

    fn byte(&mut self) -> u8;

    /// `len` elements whose every byte is `fill`.
    fn buffer<T: Pod>(&mut self, len: usize, fill: u8) -> Self::Buffer<T>;
}

#[derive(Clone, Copy, Debug)]
pub enum Check {
    Window,
    FloatConv,
    IntegerConv,
    MaxPool,
    AvgPool,
    Pad,
    Affine,
}

impl<S: Source> Draw<S> {
    /// Panics on a broken promise. Returns whether the parameters led to values to compare.
    pub fn check(&mut self, check: Check) -> bool {
        let compared = match check {
            Check::Window => window::check(self),
            Check::FloatConv => conv::float(self),
            Check::IntegerConv => conv::integer(self),
            Check::MaxPool => pool::max(self),
            Check::AvgPool => pool::avg(self),
            Check::Pad => pad::check(self),
            Check::Affine => quant::check(self),
        };
        compared.is_some()
    }
}
