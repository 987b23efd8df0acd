//! Typed places in one buffer of bytes.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::Pod;

use crate::Error;

/// What the address of an arena must be a multiple of. [`stridewise::Aligned`] is.
pub const ALIGN: usize = 4;

/// Checks that `arena` is aligned, and has `needed` bytes or more.
///
/// # Errors
///
/// It is not, or has not.
#[inline]
pub fn check_arena(arena: &[u8], needed: usize) -> Result<(), Error> {
    if arena.len() < needed {
        return Err(Error::ShortArena { needed, got: arena.len() });
    }
    if arena.as_ptr().addr().is_multiple_of(ALIGN) { Ok(()) } else { Err(Error::MisalignedArena) }
}

/// Where in an arena a `T` lies, which is usually an array.
///
/// ```
/// use stridewise::Aligned;
/// use stridewise_ops::Slot;
///
/// const INPUT: Slot<[i16; 2]> = Slot::at(4);
/// const OUTPUT: Slot<[f32; 1]> = Slot::at(0);
///
/// let arena = &mut Aligned([0; 8]);
/// *INPUT.get_mut(arena)? = [3, 4];
/// let (output, others) = OUTPUT.split(arena)?;
/// *output = [others.get(INPUT)?[1].into()];
/// assert_eq!(OUTPUT.get(arena)?, &[4.0]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Slot<T> {
    start: usize,
    content: PhantomData<T>,
}

impl<T: Pod> Slot<T> {
    /// The slot that starts this many bytes into the arena.
    pub const fn at(start: usize) -> Self {
        Self { start, content: PhantomData }
    }

    /// A slot in `gap` if it fits there, and else at `top`, above everything else.
    pub const fn in_gap(gap: Range<usize>, top: usize) -> Self {
        let inside = Self::at(gap.start);
        if inside.end() <= gap.end { inside } else { Self::at(top) }
    }

    /// The bytes of the arena that it takes.
    pub const fn bytes(self) -> Range<usize> {
        self.start..self.end()
    }

    /// The offset of the first byte after it.
    pub const fn end(self) -> usize {
        self.start.saturating_add(size_of::<T>())
    }

    /// What it holds.
    ///
    /// # Errors
    ///
    /// The arena is too short, or misaligned.
    #[inline]
    pub fn get(self, arena: &[u8]) -> Result<&T, Error> {
        let bytes = arena.get(self.bytes()).ok_or(self.short(arena))?;
        bytemuck::try_from_bytes(bytes).or(Err(Error::MisalignedArena))
    }

    /// What it holds, to write.
    ///
    /// # Errors
    ///
    /// The arena is too short, or misaligned.
    #[inline]
    pub fn get_mut(self, arena: &mut [u8]) -> Result<&mut T, Error> {
        Ok(self.split(arena)?.0)
    }

    /// What it holds, to write, and the rest of the arena, to read.
    ///
    /// # Errors
    ///
    /// The arena is too short, or misaligned.
    #[inline]
    pub fn split(self, arena: &mut [u8]) -> Result<(&mut T, Others<'_>), Error> {
        let short = self.short(arena);
        let (below, rest) = arena.split_at_mut_checked(self.start).ok_or(short)?;
        let (bytes, above) = rest.split_at_mut_checked(size_of::<T>()).ok_or(short)?;
        Ok((typed(bytes)?, Others { below, above, above_start: self.end() }))
    }

    const fn short(self, arena: &[u8]) -> Error {
        Error::ShortArena { needed: self.end(), got: arena.len() }
    }
}

/// An arena without the slot that [`Slot::split`] took.
#[derive(Clone, Copy, Debug)]
pub struct Others<'a> {
    below: &'a [u8],
    above: &'a [u8],
    above_start: usize,
}

impl<'a> Others<'a> {
    /// What `slot` holds.
    ///
    /// # Errors
    ///
    /// It overlaps the slot that was taken, or the arena is too short or misaligned.
    #[inline]
    pub fn get<T: Pod>(self, slot: Slot<T>) -> Result<&'a T, Error> {
        let (needed, got) = (slot.end(), self.above_start + self.above.len());
        match slot.start.checked_sub(self.above_start) {
            _ if needed > got => Err(Error::ShortArena { needed, got }),
            Some(start) => Slot::at(start).get(self.above),
            None if needed > self.below.len() => Err(Error::Overlap),
            None => slot.get(self.below),
        }
    }
}

/// The input, the output and the scratch of a convolution.
///
/// # Errors
///
/// The slots overlap, or the arena is too short or misaligned.
#[inline]
pub fn with_scratch<I: Pod, O: Pod, S: Pod>(
    arena: &mut [u8],
    input: Slot<I>,
    output: Slot<O>,
    scratch: Slot<S>,
) -> Result<(&I, &mut O, &mut S), Error> {
    check_arena(arena, input.end().max(output.end()).max(scratch.end()))?;
    let places = [input.bytes(), output.bytes(), scratch.bytes()];
    let [input, output, scratch] = arena.get_disjoint_mut(places).or(Err(Error::Overlap))?;
    Ok((typed(input)?, typed(output)?, typed(scratch)?))
}

#[inline]
fn typed<T: Pod>(bytes: &mut [u8]) -> Result<&mut T, Error> {
    bytemuck::try_from_bytes_mut(bytes).or(Err(Error::MisalignedArena))
}
