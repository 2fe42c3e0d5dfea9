//! A value that lives on the home rank, and the private copy through which a guard lends it.

use std::cell::{Cell, Ref, RefCell, RefMut};

use bytemuck::{Pod, bytes_of, bytes_of_mut};

use super::cells::Cells;
use crate::{Result, Scope};

/// The cells of a lock, with this rank's copy of the value that it guards.
pub(super) struct Guarded<T> {
    pub(super) cells: Cells,
    copy: RefCell<T>,
    /// Kept out of the guards, which are much cheaper to move if they hold only pointers.
    is_changed: Cell<bool>,
}

impl<T: Pod> Guarded<T> {
    /// Collective. The value starts as rank 0's.
    pub(super) fn new(scope: &Scope, name: &'static str, value: T) -> Result<Self> {
        let cells = Cells::new(
            scope,
            name,
            &format!(" of {} bytes", size_of::<T>()),
            size_of::<T>(),
        )?;
        if size_of::<T>() > 0 {
            // SAFETY: the other ranks are held up in `initialize`.
            cells.initialize(|| unsafe { cells.write(bytes_of(&value)) })?;
        }
        Ok(Self {
            cells,
            copy: RefCell::new(value),
            is_changed: Cell::new(false),
        })
    }

    /// Brings the copy up to date and lends it for writing.
    ///
    /// # Safety
    ///
    /// No other rank writes the value now. If the result is changed, then none reads or writes it
    /// at any call of [`Writer::publish`].
    #[inline]
    pub(super) unsafe fn fetch(&self) -> Result<Writer<'_, T>> {
        let mut writer = Writer {
            value: self,
            copy: self.copy.borrow_mut(),
        };
        // SAFETY: the caller's promise.
        unsafe { writer.refresh()? };
        Ok(writer)
    }

    /// Lends the copy as it was last fetched.
    pub(super) fn copy(&self) -> Ref<'_, T> {
        self.copy.borrow()
    }
}

/// The copy, while this rank holds the lock.
pub(super) struct Writer<'a, T> {
    value: &'a Guarded<T>,
    copy: RefMut<'a, T>,
}

impl<T: Pod> Writer<'_, T> {
    #[inline]
    pub(super) fn get(&self) -> &T {
        &self.copy
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut T {
        self.value.is_changed.set(size_of::<T>() > 0);
        &mut self.copy
    }

    /// # Safety
    ///
    /// No other rank writes the value now.
    #[inline]
    pub(super) unsafe fn refresh(&mut self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.value.cells.read(bytes_of_mut(&mut *self.copy)) }
    }

    /// Writes the copy back if it may have changed.
    #[inline]
    pub(super) fn publish(&mut self) -> Result<()> {
        if !self.value.is_changed.take() {
            return Ok(());
        }
        // SAFETY: promised to `fetch`.
        unsafe { self.value.cells.write(bytes_of(&*self.copy)) }
    }
}
