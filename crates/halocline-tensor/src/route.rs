//! Brings a tensor's values to a stale location in the fewest transfers.

use std::any::Any;

use crate::location::Location;
use crate::transfers::{Counter, Direction};
use crate::{Buffer, Element, Error, HostBuffer, Region, Result, Route};

/// The copies of one tensor, as a route sees them.
pub(crate) struct Router<'a, T> {
    /// The head of the list of locations.
    pub(crate) host: &'a Location<T>,
    pub(crate) len: usize,
    pub(crate) counter: &'a Counter,
}

impl<T: Element> Router<'_, T> {
    /// Copies the values to `target` and lets `amend` change them there. No location becomes
    /// current, not even the host on the way, unless all of that succeeds.
    pub(crate) fn bring(
        &self,
        target: &Location<T>,
        amend: impl FnOnce(&mut dyn Buffer<T>) -> Result<()>,
    ) -> Result<()> {
        let source = self.sources().next().ok_or(Error::Unwritten)?;
        target.install(self.len, |buffer| {
            if target.is_host() {
                self.download(source, buffer)?;
            } else if self.copy_directly(buffer)? == Route::Unknown {
                let Some(on_host) = self.host.current() else {
                    return self.host.install(self.len, |on_host| {
                        self.download(source, on_host)?;
                        self.upload(on_host, buffer)?;
                        amend(buffer)
                    });
                };
                self.upload(on_host, buffer)?;
            }
            amend(buffer)
        })
    }

    fn sources(&self) -> impl Iterator<Item = &dyn Buffer<T>> {
        self.host.iter().filter_map(Location::current)
    }

    fn copy_directly(&self, target: &mut dyn Buffer<T>) -> Result<Route> {
        for source in self.host.iter().skip(1).filter_map(Location::current) {
            if target.copy_from(source)? == Route::Taken || source.copy_to(target)? == Route::Taken
            {
                self.count(Direction::Direct);
                return Ok(Route::Taken);
            }
        }
        Ok(Route::Unknown)
    }

    fn download(&self, source: &dyn Buffer<T>, on_host: &mut dyn Any) -> Result<()> {
        let values: &mut HostBuffer<T> = on_host.downcast_mut().expect("the host's buffer");
        source.download(&Region::whole(self.len), values)?;
        self.count(Direction::Download);
        Ok(())
    }

    fn upload(&self, on_host: &dyn Any, target: &mut dyn Buffer<T>) -> Result<()> {
        let values: &HostBuffer<T> = on_host.downcast_ref().expect("the host's buffer");
        target.upload(&Region::whole(self.len), values)?;
        self.count(Direction::Upload);
        Ok(())
    }

    fn count(&self, direction: Direction) {
        self.counter.add(direction, self.len * size_of::<T>());
    }
}
