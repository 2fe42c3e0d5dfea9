//! One device's copy of a tensor, and the list of them all.
//!
//! A buffer sits in a once-cell while it is current and is parked while it is stale. A shared
//! borrow can only fill the cell and an exclusive one alone can empty it, so a plain reference to a
//! current buffer stays good for as long as the tensor is borrowed.

use std::any::Any;
use std::fmt::Display;
use std::iter;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{Buffer, Device, Element, Error, Host, Result};

type AnyBuffer<T> = Box<dyn Buffer<T>>;

/// A [`Device`] whose type is forgotten.
trait AnyDevice<T>: Any + Display + Send + Sync {
    fn allocate_any(&self, len: usize) -> Result<AnyBuffer<T>>;
}

impl<T: Element, D: Device> AnyDevice<T> for D {
    fn allocate_any(&self, len: usize) -> Result<AnyBuffer<T>> {
        Ok(Box::new(self.allocate::<T>(len)?))
    }
}

pub(crate) struct Location<T> {
    device: Box<dyn AnyDevice<T>>,
    current: OnceLock<AnyBuffer<T>>,
    parked: Mutex<Option<AnyBuffer<T>>>,
    /// The list grows through a shared borrow, and its links never move.
    next: OnceLock<Box<Location<T>>>,
}

impl<T: Element> Location<T> {
    pub(crate) fn new<D: Device>(device: &D) -> Self {
        Self {
            device: Box::new(device.clone()),
            current: OnceLock::new(),
            parked: Mutex::new(None),
            next: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn is_on<D: Device>(&self, device: &D) -> bool {
        (&*self.device as &dyn Any).downcast_ref() == Some(device)
    }

    pub(crate) fn is_host(&self) -> bool {
        self.is_on(&Host)
    }

    pub(crate) fn name(&self) -> String {
        self.device.to_string()
    }

    /// This location and those after it.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |location| location.next.get().map(Box::as_ref))
    }

    pub(crate) fn for_each_mut(&mut self, mut visit: impl FnMut(&mut Self)) {
        let mut cursor = Some(self);
        while let Some(location) = cursor {
            visit(location);
            cursor = location.next.get_mut().map(Box::as_mut);
        }
    }

    /// The location on `device`, which is appended to the list if it is new.
    #[inline]
    pub(crate) fn on<D: Device>(&self, device: &D) -> &Self {
        let mut location = self;
        while !location.is_on(device) {
            location = location.next.get_or_init(|| Box::new(Self::new(device)));
        }
        location
    }

    #[inline]
    pub(crate) fn find_mut<D: Device>(&mut self, device: &D) -> Option<&mut Self> {
        let mut location = self;
        while !location.is_on(device) {
            location = location.next.get_mut()?;
        }
        Some(location)
    }

    #[inline]
    pub(crate) fn current(&self) -> Option<&dyn Buffer<T>> {
        self.current.get().map(Box::as_ref)
    }

    #[inline]
    pub(crate) fn current_mut(&mut self) -> Option<&mut dyn Buffer<T>> {
        self.current.get_mut().map(Box::as_mut)
    }

    pub(crate) fn is_allocated(&self) -> bool {
        self.current().is_some() || self.parked().is_some()
    }

    /// Makes this stale location current with what `write` puts in its buffer. On failure it stays
    /// stale, and keeps its memory only if it had some before. One caller at a time.
    pub(crate) fn install(
        &self,
        len: usize,
        write: impl FnOnce(&mut dyn Buffer<T>) -> Result<()>,
    ) -> Result<()> {
        let parked = self.parked().take();
        let was_parked = parked.is_some();
        let mut buffer = parked.map_or_else(|| self.device.allocate_any(len), Ok)?;
        if let Err(error) = write(&mut *buffer) {
            *self.parked() = was_parked.then_some(buffer);
            return Err(error.harmless());
        }
        let was_stale = self.current.set(buffer).is_ok();
        assert!(was_stale, "only a stale location is installed");
        Ok(())
    }

    /// Changes this current location's values in place. A write left half done makes it stale.
    pub(crate) fn overwrite(
        &mut self,
        write: impl FnOnce(&mut dyn Buffer<T>) -> Result<()>,
    ) -> Result<()> {
        let result = write(self.current_mut().expect("the location is current"));
        if let Err(Error::Interrupted(_)) = result {
            self.park();
        }
        result
    }

    /// Marks the copy stale and keeps its memory.
    #[inline]
    pub(crate) fn park(&mut self) {
        if let Some(buffer) = self.current.take() {
            *self.parked() = Some(buffer);
        }
    }

    pub(crate) fn free(&mut self) {
        self.current.take();
        self.parked().take();
    }

    fn parked(&self) -> MutexGuard<'_, Option<AnyBuffer<T>>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
