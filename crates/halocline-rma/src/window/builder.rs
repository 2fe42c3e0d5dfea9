//! Making a window.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::Window;
use crate::sys::{Hints, RawWindow};
use crate::{Error, Result, Scope};

/// The settings of a [`Window`], from [`Window::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct WindowBuilder<T> {
    len: usize,
    hints: Hints,
    element: PhantomData<T>,
}

impl<T: Pod> WindowBuilder<T> {
    pub(super) fn new(len: usize) -> Self {
        Self {
            len,
            hints: Hints::default(),
            element: PhantomData,
        }
    }

    /// Adds an info hint, such as `accumulate_ordering` = `none` (MPI 3.1 §11.2.1). All ranks must
    /// give the same hints, and MPI ignores those it does not know.
    ///
    /// `no_locks` and `same_size` are refused: MPI trusts them, and a false one corrupts memory.
    pub fn hint(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.0.insert(key.into(), value.into());
        self
    }

    /// Makes the window as [`Window::allocate`] does. Collective.
    ///
    /// # Errors
    ///
    /// As for [`Window::allocate`], and if a hint is refused.
    pub fn allocate(self, scope: &Scope) -> Result<Window<T>> {
        self.build(scope, false)
    }

    /// Makes the window as [`Window::shared`] does. Collective.
    ///
    /// # Errors
    ///
    /// As for [`Window::shared`], and if a hint is refused.
    pub fn shared(self, scope: &Scope) -> Result<Window<T>> {
        self.build(scope, true)
    }

    fn build(self, scope: &Scope, is_shared: bool) -> Result<Window<T>> {
        let (state, size, align) = (&scope.state, size_of::<T>(), align_of::<T>());
        let name = if is_shared { "shared window" } else { "window" };
        let hints = &self.hints.0;
        state.begin(&format!(
            "a new {name} of {size}-byte elements, aligned to {align}, with hints {hints:?}"
        ))?;
        self.hints.check()?;
        if size == 0 || align > RawWindow::ALIGN {
            return Err(Error::Usage(format!(
                "a window's elements must have a size, and an alignment of at most {}, but these \
                 have size {size} and alignment {align}",
                RawWindow::ALIGN
            )));
        }
        if is_shared {
            state.check_shared_windows()?;
        }
        let bytes = self
            .len
            .checked_mul(size)
            .filter(|&bytes| bytes <= RawWindow::MAX_BYTES);
        let bytes = state.agree(bytes.ok_or_else(|| {
            Error::Usage(format!(
                "{} elements of {size} bytes are too many",
                self.len
            ))
        }))?;
        let raw = match is_shared {
            true => state.node_window(bytes, &self.hints)?,
            false => state.window(state.best_flavor(), bytes, &self.hints)?,
        };
        Ok(Window::new(state.adopt(name, is_shared, raw), is_shared))
    }
}
