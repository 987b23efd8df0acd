//! Adds to a stream's buffer at the speed of a block copy, where `heapless` takes single elements.

use core::mem::MaybeUninit;
use core::slice;

use heapless::VecView;

/// Appends `values`, if they all fit.
pub(crate) fn append<T: Copy>(buffer: &mut VecView<T>, values: &[T]) -> Option<()> {
    let room = buffer.spare_capacity_mut().get_mut(..values.len())?;
    // SAFETY: a `MaybeUninit<T>` has the layout of a `T`, and these are only read.
    let values =
        unsafe { slice::from_raw_parts(values.as_ptr().cast::<MaybeUninit<T>>(), values.len()) };
    super::pool::copy(room, values);
    // SAFETY: that many more elements fit, and have just been written.
    unsafe { buffer.set_len(buffer.len() + values.len()) };
    Some(())
}
