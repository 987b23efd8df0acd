//! The fields of FlatBuffers tables. The library's verifier checks each before it is read.

use std::cell::RefCell;

use flatbuffers::{
    InvalidFlatbuffer, SIZE_UOFFSET, Verifiable, Verifier, VerifierOptions,
    field_index_to_field_offset,
};

use crate::{Error, MAX_FILE_LEN, Result};

static OPTIONS: VerifierOptions = VerifierOptions {
    max_depth: 1,
    max_tables: usize::MAX,
    // This bounds the work on a file whose tables all point to one long vector.
    max_apparent_size: 2 * MAX_FILE_LEN,
    ignore_missing_null_terminator: false,
};

impl From<InvalidFlatbuffer> for Error {
    fn from(error: InvalidFlatbuffer) -> Self {
        Self(error.to_string().trim().to_owned()).at("the file is truncated or corrupt")
    }
}

/// A number as a file stores it.
pub trait Scalar: Verifiable + Copy + Default {
    /// `bytes` has the type's size.
    fn decode(bytes: &[u8]) -> Self;

    fn decode_all(bytes: &[u8]) -> Vec<Self> {
        bytes.chunks_exact(size_of::<Self>()).map(Self::decode).collect()
    }
}

macro_rules! scalar {
    ($($type:ty)*) => {$(
        impl Scalar for $type {
            fn decode(bytes: &[u8]) -> Self {
                bytes.try_into().map(Self::from_le_bytes).unwrap_or_default()
            }
        }
    )*};
}

scalar!(i8 u8 i16 i32 u32 i64 u64 f32);

pub struct Reader<'a> {
    bytes: &'a [u8],
    verifier: RefCell<Verifier<'static, 'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, verifier: RefCell::new(Verifier::new(&OPTIONS, bytes)) }
    }

    pub fn root(&'a self) -> Result<Table<'a>> {
        Ok(Table { reader: self, at: Some(self.follow(0)?) })
    }

    pub fn range(&self, start: usize, len: usize) -> Result<&'a [u8]> {
        self.verifier.borrow_mut().range_in_buffer(start, len)?;
        Ok(&self.bytes[start..][..len])
    }

    fn follow(&self, offset_at: usize) -> Result<usize> {
        Ok(offset_at.saturating_add(self.verifier.borrow_mut().get_uoffset(offset_at)? as usize))
    }
}

/// A table, whose fields go by their number in the schema. One that is absent has no field set.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    reader: &'a Reader<'a>,
    at: Option<usize>,
}

impl<'a> Table<'a> {
    pub fn has(self, field: u16) -> Result<bool> {
        Ok(self.find(field)?.is_some())
    }

    /// This table, or an absent one.
    pub fn only_if(self, present: bool) -> Self {
        Self { at: self.at.filter(|_| present), ..self }
    }

    pub fn get<T: Scalar>(self, field: u16) -> Result<T> {
        self.get_or(field, T::default())
    }

    pub fn get_or<T: Scalar>(self, field: u16, default: T) -> Result<T> {
        let Some(at) = self.find(field)? else { return Ok(default) };
        T::run_verifier(&mut self.reader.verifier.borrow_mut(), at)?;
        Ok(T::decode(self.reader.range(at, size_of::<T>())?))
    }

    pub fn flag(self, field: u16) -> Result<bool> {
        Ok(self.get::<u8>(field)? != 0)
    }

    pub fn table(self, field: u16) -> Result<Self> {
        let at = self.find(field)?.map(|at| self.reader.follow(at)).transpose()?;
        Ok(Self { at, ..self })
    }

    pub fn bytes(self, field: u16) -> Result<&'a [u8]> {
        Ok(self.vector(field, 1)?.1)
    }

    pub fn text(self, field: u16) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes(field)?).into_owned())
    }

    pub fn numbers<T: Scalar>(self, field: u16) -> Result<Vec<T>> {
        Ok(T::decode_all(self.vector(field, size_of::<T>())?.1))
    }

    /// Refuses more than `limit` tables, which are `what`.
    pub fn tables(self, field: u16, what: &str, limit: usize) -> Result<Vec<Self>> {
        let (start, offsets) = self.vector(field, SIZE_UOFFSET)?;
        let count = offsets.len() / SIZE_UOFFSET;
        require!(count <= limit, "the model has {count} {what}, and the limit is {limit}");
        let follow = |index| self.reader.follow(start + index * SIZE_UOFFSET);
        (0..count).map(|index| Ok(Self { at: Some(follow(index)?), ..self })).collect()
    }

    /// Where the elements of a vector start, and their bytes.
    fn vector(self, field: u16, element_size: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.table(field)?.at else { return Ok((0, &[])) };
        let len = self.reader.verifier.borrow_mut().get_uoffset(at)? as usize;
        let start = at + SIZE_UOFFSET;
        Ok((start, self.reader.range(start, len.saturating_mul(element_size))?))
    }

    fn find(self, field: u16) -> Result<Option<usize>> {
        let Some(at) = self.at else { return Ok(None) };
        let mut verifier = self.reader.verifier.borrow_mut();
        let mut table = verifier.visit_table(at)?;
        let found = table.deref(field_index_to_field_offset(field))?;
        table.finish();
        Ok(found)
    }
}
