//! Tells how much memory a stretch of work on one thread has taken.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    static BALANCE: Cell<usize> = const { Cell::new(0) };
}

/// An allocator that keeps each thread's balance. Under any other, a [`Mark`] sees no growth.
pub struct Counting<A>(pub A);

/// A moment on one thread.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Mark {
    pub fn now() -> Self {
        Self(BALANCE.get())
    }

    /// How many more bytes the thread has allocated since then than it has freed.
    pub fn growth(self) -> usize {
        let difference = BALANCE.get().wrapping_sub(self.0).cast_signed();
        usize::try_from(difference).unwrap_or(0)
    }
}

#[inline]
fn count(allocated: usize, freed: usize) {
    BALANCE.set(BALANCE.get().wrapping_add(allocated).wrapping_sub(freed));
}

// SAFETY: Each call goes to `A` unchanged. Counting neither allocates nor panics, as the balance
// has a constant initial value and no destructor.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: The caller's promises are those that `A` asks for.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: As above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size, layout.size());
        // SAFETY: As above, and `block` came from `A`.
        unsafe { self.0.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: As above, and `block` came from `A`.
        unsafe { self.0.dealloc(block, layout) }
    }
}
