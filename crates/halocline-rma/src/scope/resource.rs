//! A window that a scope owns, and the user's handle to it.

use std::cell::Cell;
use std::rc::Rc;

use super::State;
use crate::sys::RawWindow;
use crate::{Error, Result, abort};

/// What the scope knows of an object.
#[derive(Debug)]
pub(super) struct Resource {
    /// The user's word for it.
    pub(super) name: &'static str,
    /// Its number in the scope, the same on all ranks.
    pub(super) id: u64,
    /// Its handle lends references into it, so it must outlive the handle.
    pub(super) lends: bool,
    pub(super) is_dropped: Cell<bool>,
    pub(super) is_freed: Cell<bool>,
    /// The guards that this rank has taken on it and not given back.
    pub(super) guards: Cell<usize>,
    pub(super) window: RawWindow,
}

impl Resource {
    /// Other ranks may be waiting for what the guard holds, so no collective call could succeed.
    pub(super) fn abort_if_held(&self, when: &str) {
        if self.guards.get() > 0 {
            abort(format_args!(
                "a guard of a {} was leaked or still alive {when}",
                self.name
            ));
        }
    }

    /// Collective.
    pub(super) fn free(&self) -> Result<()> {
        self.is_freed.set(true);
        self.window.free()
    }
}

/// The one handle to an object on this rank. Dropping it is local: it lets the scope free the object
/// at a later collective call.
#[derive(Debug)]
pub(crate) struct Handle {
    pub(super) scope: Rc<State>,
    pub(super) resource: Rc<Resource>,
}

impl Handle {
    #[inline]
    pub(crate) fn scope(&self) -> &State {
        &self.scope
    }

    #[inline]
    pub(crate) fn window(&self) -> &RawWindow {
        &self.resource.window
    }

    /// While a guard is counted, or if the handle lends, the object cannot be freed.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        !self.resource.is_freed.get()
    }

    #[inline]
    pub(crate) fn check_live(&self) -> Result<()> {
        if self.is_live() {
            Ok(())
        } else {
            Err(Error::Freed(self.resource.name))
        }
    }

    #[inline]
    pub(crate) fn guards(&self) -> usize {
        self.resource.guards.get()
    }

    #[inline]
    pub(crate) fn add_guard(&self) {
        self.resource.guards.set(self.guards() + 1);
    }

    /// Ends a guard by running `release`. What a panicking rank guarded may be half changed, and
    /// a failed release leaves others waiting, so both end the job.
    #[inline]
    pub(crate) fn end_guard(&self, release: impl FnOnce() -> Result<()>) {
        let name = self.resource.name;
        if std::thread::panicking() {
            abort(format_args!("panicked while holding a {name}"));
        }
        self.resource.guards.set(self.guards() - 1);
        if let Err(error) = release() {
            abort(format_args!("a {name} could not be released: {error}"));
        }
    }

    /// Collective.
    pub(crate) fn free(self) -> Result<()> {
        self.check_live()?;
        let (scope, name, id) = (Rc::clone(&self.scope), self.resource.name, self.resource.id);
        drop(self);
        scope.begin(&format!("`free` of object {id} (a {name})"))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.resource.abort_if_held("when it was dropped");
        self.resource.is_dropped.set(true);
    }
}
