//! Padding and its gradient.

use stridewise::{Pad, PadMode, View};

use super::trial::{accepted, len};
use super::{Draw, Source};

pub fn check(draw: &mut Draw<impl Source>) -> Option<()> {
    use PadMode::*;
    let (shape, pairs) = (draw.sizes::<3>(), draw.pairs());
    let mode = draw.pick(&[Constant(9_i16), Edge, Reflect, Symmetric, Wrap]);
    let new = if draw.one_in(4) { Pad::from_output } else { Pad::new };
    let plan = accepted(new(shape, pairs, mode).try_plan())?;

    let (inner, outer) = (plan.input_shape(), plan.output_shape());
    assert_eq!([plan.input_len(), plan.output_len()], [len(&inner), len(&outer)]);
    for ((inner, outer), [before, after]) in inner.into_iter().zip(outer).zip(pairs) {
        assert_eq!(outer as i128, inner as i128 + before as i128 + after as i128);
    }
    assert_eq!(Pad::from_output(outer, pairs, mode).try_plan(), Ok(plan));

    let (input, grad) = (draw.tensor(&inner)?, draw.tensor(&outer)?);
    agree!(draw, 0, outer, |backend, out| plan.forward(backend, View::new(&input, inner), out))?;
    agree!(draw, 0, inner, |backend, out| plan.grad_input(backend, View::new(&grad, outer), out))
        .map(drop)
}
