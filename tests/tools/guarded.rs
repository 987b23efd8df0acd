//! Buffers that touch a page which can be neither read nor written.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use region::{Allocation, Protection, page};

/// The end of a buffer that touches the page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

// Mapping pages takes longer than most cases do.
thread_local!(static SPARE: RefCell<Vec<Allocation>> = const { RefCell::new(Vec::new()) });

pub struct Guarded<T> {
    elements: *mut [T],
    /// The first and the last are inaccessible. It is `None` only while this is dropped.
    pages: Option<Allocation>,
}

impl<T: Copy> Guarded<T> {
    pub fn new(end: End, values: &[T]) -> Self {
        let (page, bytes) = (page::size(), size_of_val(values));
        let mut pages = take_pages(bytes.next_power_of_two().max(page));
        let offset = if end == End::Front { page } else { pages.len() - page - bytes };
        // SAFETY: `take_pages` left `bytes` or more between the guards, and no one else has them. The
        // start is a page's, or a whole number of elements before one, so it is aligned.
        let start = unsafe {
            let start = pages.as_mut_ptr::<u8>().add(offset).cast::<T>();
            start.copy_from_nonoverlapping(values.as_ptr(), values.len());
            start
        };
        Self {
            elements: std::ptr::slice_from_raw_parts_mut(start, values.len()),
            pages: Some(pages),
        }
    }
}

/// `bytes` bytes, which are whole pages, between two inaccessible pages.
fn take_pages(bytes: usize) -> Allocation {
    let len = bytes + 2 * page::size();
    let spare =
        SPARE.with_borrow_mut(|spare| spare.extract_if(.., |pages| pages.len() == len).next());
    spare.unwrap_or_else(|| {
        let pages = region::alloc(len, Protection::NONE).unwrap();
        let inner = pages.as_ptr::<u8>().wrapping_add(page::size());
        // SAFETY: these pages lie in the new mapping, which nothing else points into.
        unsafe { region::protect(inner, bytes, Protection::READ_WRITE) }.unwrap();
        pages
    })
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.extend(self.pages.take()));
    }
}

impl<T> Deref for Guarded<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `new` filled the elements, and `self` owns their pages.
        unsafe { &*self.elements }
    }
}

impl<T> DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.elements }
    }
}
