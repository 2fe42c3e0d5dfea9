//! A device written outside the crate, whose routes and failures a test controls.

use std::any::Any;
use std::cell::Cell;
use std::fmt;

use halocline_tensor::{Buffer, Device, Element, Error, Region, Result, Route};

thread_local! {
    /// How many operations pass before one fails.
    pub static FAIL_AFTER: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Which end of a direct copy a device can drive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knows {
    Nothing,
    Pull,
    Push,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Toy(pub u8, pub Knows);

pub struct ToyBuffer<T> {
    pub values: Vec<T>,
    device: Toy,
}

impl Toy {
    fn operate(self) -> Result<()> {
        let left = FAIL_AFTER.get();
        FAIL_AFTER.set(left.and_then(|left| left.checked_sub(1)));
        match left {
            Some(0) => Err(Error::device(self, "injected failure")),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Toy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "toy {}", self.0)
    }
}

impl Device for Toy {
    type Buffer<T: Element> = ToyBuffer<T>;

    fn allocate<T: Element>(&self, len: usize) -> Result<ToyBuffer<T>> {
        self.operate()?;
        Ok(ToyBuffer {
            values: vec![T::zeroed(); len],
            device: *self,
        })
    }
}

impl<T: Element> Buffer<T> for ToyBuffer<T> {
    /// Can fail before it starts, or after it has written everything.
    fn upload(&mut self, region: &Region, from: &[T]) -> Result<()> {
        region.check(self.values.len(), from.len())?;
        self.device.operate()?;
        for (index, value) in region.runs().flatten().zip(from) {
            self.values[index] = *value;
        }
        (self.device.operate()).map_err(|error| Error::Interrupted(error.into()))
    }

    /// Fails after it has written to the host.
    fn download(&self, region: &Region, to: &mut [T]) -> Result<()> {
        region.check(self.values.len(), to.len())?;
        for (index, value) in region.runs().flatten().zip(to) {
            *value = self.values[index];
        }
        self.device.operate()
    }

    fn fill(&mut self, value: T) -> Result<()> {
        self.device.operate()?;
        self.values.fill(value);
        Ok(())
    }

    fn copy_from(&mut self, source: &dyn Any) -> Result<Route> {
        match source.downcast_ref::<Self>() {
            Some(source) if self.device.1 == Knows::Pull => copy(source, self),
            _ => Ok(Route::Unknown),
        }
    }

    fn copy_to(&self, target: &mut dyn Any) -> Result<Route> {
        match target.downcast_mut::<Self>() {
            Some(target) if self.device.1 == Knows::Push => copy(self, target),
            _ => Ok(Route::Unknown),
        }
    }
}

fn copy<T: Element>(from: &ToyBuffer<T>, to: &mut ToyBuffer<T>) -> Result<Route> {
    to.device.operate()?;
    to.values.copy_from_slice(&from.values);
    Ok(Route::Taken)
}
