//! Adds to a stream's buffer at the speed of a block copy, where `heapless` takes single elements.

use core::mem::MaybeUninit;
use core::slice;

use heapless::VecView;

/// Appends `values`, if they all fit.
pub(crate) fn append<T: Copy>(buffer: &mut VecView<T>, values: &[T]) -> Option<()> {
    let (start, count) = (buffer.len(), values.len());
    // `spare_capacity_mut` would link a panic.
    (count <= buffer.capacity().checked_sub(start)?).then_some(())?;
    // SAFETY: that many more elements fit, and are written before they count. A `MaybeUninit<T>`
    // has the layout of a `T`, and `values` is only read.
    unsafe {
        let room = buffer.as_mut_ptr().add(start).cast::<MaybeUninit<T>>();
        let values = slice::from_raw_parts(values.as_ptr().cast(), count);
        super::pool::copy(slice::from_raw_parts_mut(room, count), values);
        buffer.set_len(start + count);
    }
    Some(())
}
