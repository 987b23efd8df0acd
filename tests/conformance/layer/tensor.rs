//! Tensors whose rank and element type are known only at run time.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;
use stridewise::{Element, Host, In, Memory, Out, StorageMut};

use super::{Result, lift};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    F32,
    F64,
    F16,
    Bf16,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
}

impl Dtype {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::Bf16)
    }

    /// Why [`with_dtype`] has no arm for this type.
    pub fn refusal(self) -> Box<dyn std::error::Error> {
        let why = if self.is_float() { "needs the `half` feature" } else { "has no such pass" };
        format!("{self} {why}").into()
    }
}

/// Evaluates `$body` with `$T` as the element of `$dtype`, or fails if that is not in the list.
macro_rules! with_dtype {
    ($dtype:expr, any, $T:ident => $body:expr) => {
        with_dtype!($dtype, floats + i8 + u8 + i16 + u16 + i32 + u32 + i64 + u64, $T => $body)
    };
    ($dtype:expr, floats $(+ $integer:ident)*, $T:ident => $body:expr) => {
        with_dtype!($dtype, [
            f32, f64, #[cfg(feature = "half")] half::f16, #[cfg(feature = "half")] half::bf16
            $(, $integer)*
        ], $T => $body)
    };
    ($dtype:expr, [$($(#[$cfg:meta])? $type:ty),*], $T:ident => $body:expr) => {
        match $dtype {
            $($(#[$cfg])? dtype if dtype == <$type as $crate::layer::tensor::Value>::DTYPE => {
                type $T = $type;
                Ok($body)
            })*
            dtype => Err(dtype.refusal()),
        }
    };
}
pub(crate) use with_dtype;

/// An element that the files can name.
pub trait Value: Element {
    const DTYPE: Dtype;
    /// Whether this type's kernels are compiled in.
    const BUILT: bool;

    /// A number that the type can hold, or for a float `"nan"`, `"inf"` or `"-inf"`.
    fn parse(json: &serde_json::Value) -> Result<Self> {
        Self::convert(json).ok_or_else(|| format!("{json} is no {}", Self::DTYPE).into())
    }

    fn convert(json: &serde_json::Value) -> Option<Self>;
}

macro_rules! values {
    ($convert:ident: $($type:ty = $dtype:ident),*) => {$(
        impl Value for $type {
            const DTYPE: Dtype = Dtype::$dtype;
            const BUILT: bool = match option_env!("STRIDEWISE_DTYPE") {
                Some(only) => only.eq_ignore_ascii_case(stringify!($dtype)),
                None => true,
            };

            fn convert(json: &serde_json::Value) -> Option<Self> {
                $convert(json)
            }
        }
    )*};
}

values!(float: f32 = F32, f64 = F64);
#[cfg(feature = "half")]
values!(float: half::f16 = F16, half::bf16 = Bf16);
values!(integer: i8 = I8, u8 = U8, i16 = I16, u16 = U16, i32 = I32, u32 = U32, i64 = I64, u64 = U64);

fn float<T: Element>(json: &serde_json::Value) -> Option<T> {
    Some(T::from_f64(match json.as_str() {
        Some("nan") => f64::NAN,
        Some("inf") => f64::INFINITY,
        Some("-inf") => f64::NEG_INFINITY,
        _ => json.as_f64()?,
    }))
}

fn integer<T: TryFrom<i128>>(json: &serde_json::Value) -> Option<T> {
    let number = json.as_number()?;
    let whole = number.as_f64().filter(|value| value.fract() == 0.0);
    number.as_i128().or(whole.map(|value| value as i128))?.try_into().ok()
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Bytes that start on a cache line.
#[derive(Clone)]
pub struct Bytes {
    lines: Vec<CacheLine>,
    len: usize,
}

impl Bytes {
    pub fn filled(byte: u8, len: usize) -> Result<Self> {
        let (mut lines, count) = (Vec::new(), len.div_ceil(size_of::<CacheLine>()));
        lines.try_reserve_exact(count)?;
        lines.resize(count, CacheLine([byte; _]));
        Ok(Self { lines, len })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::must_cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::must_cast_slice_mut(&mut self.lines)[..self.len]
    }
}

/// The bytes of a tensor, in some memory.
pub trait Store: StorageMut<Self::Memory> + 'static {
    type Memory: Memory;

    fn cast<T: Pod>(&self) -> <Self::Memory as Memory>::Ref<'_, T>;

    fn cast_mut<T: Pod>(&mut self) -> <Self::Memory as Memory>::Mut<'_, T>;
}

impl Store for Bytes {
    type Memory = Host;

    fn cast<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    fn cast_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }
}

#[derive(Clone)]
pub struct Tensor<S = Bytes> {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: S,
}

impl Tensor {
    pub fn zeros(dtype: Dtype, shape: &[usize]) -> Result<Self> {
        let size = with_dtype!(dtype, any, T => size_of::<T>())?;
        let len = shape.iter().fold(size, |len, &size| len.saturating_mul(size));
        Ok(Self { dtype, shape: shape.to_vec(), bytes: Bytes::filled(0, len)? })
    }

    /// The bytes as elements of `T`, whatever the tensor's own type.
    #[allow(dead_code, reason = "the benchmarks look at no result")]
    pub fn values<T: Pod>(&self) -> &[T] {
        self.bytes.cast()
    }

    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        self.bytes.cast_mut()
    }
}

impl<S: Store> Tensor<S> {
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same tensor in the bytes that `copy` makes of its own.
    pub fn copied<U>(&self, copy: impl FnOnce(&S) -> Result<U>) -> Result<Tensor<U>> {
        Ok(Tensor { dtype: self.dtype, shape: self.shape.clone(), bytes: copy(&self.bytes)? })
    }

    #[inline(never)]
    pub(super) fn view<T: Value, const R: usize>(&self) -> Result<In<'_, S::Memory, T, R>> {
        self.check_dtype(T::DTYPE)?;
        Ok(stridewise::Tensor::new(self.bytes.cast(), lift(&self.shape, 1)?))
    }

    #[inline(never)]
    pub(super) fn view_mut<T: Value, const R: usize>(
        &mut self,
    ) -> Result<Out<'_, S::Memory, T, R>> {
        self.check_dtype(T::DTYPE)?;
        let shape = lift(&self.shape, 1)?;
        Ok(stridewise::Tensor::new(self.bytes.cast_mut(), shape))
    }

    fn check_dtype(&self, expected: Dtype) -> Result {
        if self.dtype == expected {
            return Ok(());
        }
        Err(format!("expected a tensor of {expected}, but got one of {}", self.dtype).into())
    }
}
