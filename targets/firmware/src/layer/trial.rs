//! The tensors of a layer, and the comparison of what a pass writes.

use stridewise::{Cpu, Element, Error, Reference, View, ViewMut};

use super::keys::Keys;
use super::{Call, Failure, Layer, Passes, Result};
use crate::json::Json;
use crate::memory::Arena;

/// How far a float may be off, as a share of the largest finite magnitude in its tensor.
const TOLERANCE: f64 = 1e-4;

pub struct Tensors<'a> {
    keys: Keys<'a>,
    arena: Arena<'a>,
    /// How many elements past an aligned address each starts.
    offset: usize,
    random: u32,
}

impl<'a> Tensors<'a> {
    pub fn new(keys: Keys<'a>, arena: Arena<'a>, passes: Passes) -> Self {
        Self { keys, arena, offset: usize::from(passes == Passes::All), random: 1 }
    }

    pub fn zeros<T: Element>(&mut self, len: usize) -> Result<'a, &'a mut [T]> {
        self.arena.take(len, self.offset, 0).ok_or(Failure::OutOfMemory)
    }

    /// A number in `-1.0..=1.0`.
    pub fn random(&mut self) -> f32 {
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.random as i32 as f32 / i32::MAX as f32
    }

    /// The case's tensor `role`, or else random values other than 0: floats up to 1, and integers
    /// up to what an `i16` holds.
    pub fn given<T: Element, const R: usize>(
        &mut self,
        role: &'static str,
        shape: [usize; R],
    ) -> Result<'a, View<'a, T, R>> {
        Ok(View::new(self.values(role, shape.iter().product())?, shape))
    }

    #[inline(never)]
    fn values<T: Element>(&mut self, role: &'static str, len: usize) -> Result<'a, &'a [T]> {
        let values = self.zeros(len)?;
        if let Some(data) = data(self.keys, "given", role) {
            return parse(data, values).map(|()| &*values).ok_or(Failure::Value(role));
        }
        let high = if is_float::<T>() { 1.0 } else { T::HIGHEST.to_f64().min(32767.0) as f32 };
        for value in &mut *values {
            while *value == T::default() {
                *value = T::from_f64((high * self.random()).into());
            }
        }
        Ok(values)
    }
}

fn is_float<T: Element>() -> bool {
    T::HIGHEST.to_f64().is_infinite()
}

fn data<'a>(keys: Keys<'a>, group: &str, role: &str) -> Option<Json<'a>> {
    keys.0.get(group)?.get(role)?.get("data")
}

fn parse<T: Element>(data: Json, values: &mut [T]) -> Option<()> {
    let mut scalars = data.scalars();
    for value in values {
        *value = T::from_f64(scalars.next()?.parse().ok()?);
    }
    scalars.next().is_none().then_some(())
}

/// A pass of a layer.
#[derive(Clone, Copy)]
pub struct Pass<const R: usize> {
    pub name: &'static str,
    /// What a case calls the tensor that it writes.
    pub role: &'static str,
    pub shape: [usize; R],
    pub scratch_len: usize,
    pub packed_len: usize,
}

impl<const R: usize> Pass<R> {
    pub fn new(
        name: &'static str,
        role: &'static str,
        shape: [usize; R],
        scratch_len: usize,
    ) -> Self {
        Self { name, role, shape, scratch_len, packed_len: 0 }
    }
}

type Outcome = core::result::Result<(), Error>;

/// Checks a pass whose call is the same on both back ends.
macro_rules! check {
    ($layer:expr, $pass:expr, |$backend:ident, $out:ident| $call:expr) => {
        $layer.check($pass, |$backend, $out| $call, &mut |$backend, $out| $call)?
    };
}
pub(super) use check;

impl<'a> Layer<'a> {
    /// `on_cpu` is inlined, so that the meter sees the one frame of a function that makes the call.
    #[inline(never)]
    pub(super) fn check<T: Element, const R: usize>(
        &mut self,
        Pass { name, role, shape, scratch_len, packed_len }: Pass<R>,
        mut on_cpu: impl FnMut(&mut Cpu, ViewMut<T, R>) -> Outcome,
        on_reference: &mut dyn FnMut(&mut Reference, ViewMut<T, R>) -> Outcome,
    ) -> Result<'a> {
        let (mut arena, offset) = (self.tensors.arena.scope(), self.tensors.offset);
        let len = shape.iter().product();
        let (Some(scratch), Some(got), Some(wanted)) = (
            arena.take(scratch_len, offset, 0xFF),
            arena.take(len, offset, 0x5A),
            arena.take(len, offset, 0xA5),
        ) else {
            return Err(Failure::OutOfMemory);
        };

        let (cpu, mut result) = (&mut Cpu::new(scratch), Ok(()));
        let work = &mut || result = on_cpu(cpu, ViewMut::new(got, shape));
        (self.meter)(Call { name, scratch_len, packed_len, work });
        result?;
        if (self.is_known)(bytemuck::cast_slice(got)) {
            return Ok(());
        }

        let differs = |from| move |index| Failure::Differs { pass: name, from, index };
        on_reference(&mut Reference, ViewMut::new(wanted, shape))?;
        compare(got, wanted).map_err(differs("the reference"))?;
        if let Some(data) = data(self.keys, "expect", role) {
            parse(data, wanted).ok_or(Failure::Value(role))?;
            compare(got, wanted).map_err(differs("the case"))?;
        }
        Ok(())
    }
}

/// The error is the index of the first element that differs.
#[inline(never)]
fn compare<T: Element>(got: &[T], wanted: &[T]) -> core::result::Result<(), usize> {
    let sizes = wanted.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite());
    let tolerance = if is_float::<T>() { TOLERANCE * sizes.fold(0.0, f64::max) } else { 0.0 };
    let close = |a: f64, b: f64| (a - b).abs() <= tolerance || a.is_nan() && b.is_nan();
    let differs = |(got, wanted): (&T, &T)| got != wanted && !close(got.to_f64(), wanted.to_f64());
    got.iter().zip(wanted).position(differs).map_or(Ok(()), Err)
}
