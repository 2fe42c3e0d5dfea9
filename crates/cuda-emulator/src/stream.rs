//! Stream queues. Work runs as late as the rules allow: only when the host waits for it, or for
//! something that waits for it.

use std::collections::VecDeque;
use std::time::Instant;

use crate::driver::{Driver, Id};
use crate::error::{Error, Fault, Result, require};
use crate::kernel::Launch;
use crate::memory::{Extent, Side};

/// `CU_STREAM_LEGACY`, another name for the null stream.
const LEGACY_STREAM: Id = 1;

pub enum Operation {
    Copy {
        from: Side,
        to: Side,
        extent: Extent,
        /// Owns the source of a copy from pageable memory, which is read when it is queued.
        _staged: Vec<u8>,
    },
    Fill {
        address: usize,
        bytes: usize,
        pattern: Vec<u8>,
    },
    Launch(Launch),
    Wait(Mark),
    /// Notes the time in an event.
    Stamp(Id),
}

/// The point in a stream at which this many of its operations have run.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: Id,
    operations: u64,
}

pub struct Stream {
    pub context: Id,
    /// Whether it takes turns with the null stream.
    blocking: bool,
    /// Its handle is gone, but its work must still run.
    destroyed: bool,
    queue: VecDeque<Operation>,
    done: u64,
    /// The furthest point that a query has found unfinished.
    polled: u64,
}

pub struct Event {
    pub context: Id,
    pub timed: bool,
    pub mark: Option<Mark>,
    pub time: Option<Instant>,
}

impl Stream {
    pub fn new(context: Id, blocking: bool) -> Self {
        Self {
            context,
            blocking,
            destroyed: false,
            queue: VecDeque::new(),
            done: 0,
            polled: 0,
        }
    }
}

impl Driver {
    /// The stream that a handle names, if its context is fit for use.
    pub fn stream(&mut self, handle: Id) -> Result<Id> {
        if handle <= LEGACY_STREAM {
            let context = self.current()?;
            return Ok(self.context(context)?.null_stream);
        }
        let stream = self.streams.get(&handle).filter(|it| !it.destroyed);
        self.check_health(stream.ok_or(Error::INVALID_HANDLE)?.context)?;
        Ok(handle)
    }

    pub fn destroy_stream(&mut self, id: Id) -> Result {
        let stream = self.streams.get_mut(&id).ok_or(Error::INVALID_HANDLE)?;
        require(!stream.destroyed, Error::INVALID_HANDLE)?;
        stream.destroyed = true;
        (self.streams).retain(|_, it| !(it.destroyed && it.queue.is_empty()));
        Ok(())
    }

    /// The point after all that a stream holds, and all that CUDA orders before its next work.
    pub fn end_of(&mut self, id: Id) -> Mark {
        let stream = &self.streams[&id];
        let (context, null) = (stream.context, self.contexts[&stream.context].null_stream);
        let takes_turns = |other: Id, it: &Stream| {
            (id == null) != (other == null) && it.context == context && it.blocking
        };
        let waits: Vec<_> = (self.streams.iter())
            .filter(|&(&other, it)| stream.blocking && takes_turns(other, it))
            .filter(|(_, it)| !it.queue.is_empty())
            .map(|(&other, _)| Operation::Wait(self.tail(other)))
            .collect();
        self.queue(id).extend(waits);
        self.tail(id)
    }

    pub fn enqueue(&mut self, id: Id, operation: Operation) {
        self.end_of(id);
        self.queue(id).push_back(operation);
    }

    /// Runs the work before `mark` and reports any fault of its context.
    pub fn wait(&mut self, mark: Mark) -> Result {
        self.run_until(mark);
        match self.streams.get(&mark.stream) {
            Some(stream) => self.check_health(stream.context),
            None => Ok(()),
        }
    }

    pub fn synchronize(&mut self, id: Id) -> Result {
        let end = self.end_of(id);
        self.wait(end)
    }

    /// The first query finds work unfinished. The second runs it, so that polling loops end.
    pub fn poll(&mut self, mark: Mark) -> Result {
        if let Some(stream) = self.streams.get_mut(&mark.stream)
            && mark.operations > stream.done.max(stream.polled)
        {
            stream.polled = mark.operations;
            return Err(Error::NOT_READY);
        }
        self.wait(mark)
    }

    pub fn has_passed(&self, mark: Mark) -> bool {
        (self.streams.get(&mark.stream)).is_none_or(|stream| stream.done >= mark.operations)
    }

    fn tail(&self, id: Id) -> Mark {
        let stream = &self.streams[&id];
        Mark {
            stream: id,
            operations: stream.done + stream.queue.len() as u64,
        }
    }

    fn queue(&mut self, id: Id) -> &mut VecDeque<Operation> {
        &mut self.streams.get_mut(&id).expect("a live stream").queue
    }

    /// Keeps its own stack, because streams that take turns make long chains of waits.
    fn run_until(&mut self, mark: Mark) {
        let mut goals = vec![mark];
        while let Some(&goal) = goals.last() {
            if self.has_passed(goal) {
                goals.pop();
            } else if let Operation::Wait(first) = self.queue(goal.stream)[0]
                && !self.has_passed(first)
            {
                goals.push(first);
            } else {
                self.step(goal.stream);
            }
        }
    }

    fn step(&mut self, id: Id) {
        let stream = self.streams.get_mut(&id).expect("a live stream");
        let operation = stream.queue.pop_front().expect("unfinished work");
        stream.done += 1;
        let context = stream.context;
        if self.check_health(context).is_ok()
            && let Err(fault) = self.run(context, operation)
        {
            fault.error.because(&fault.message);
            self.context(context).expect("a live context").fault = Some(fault);
        }
    }

    fn run(&mut self, context: Id, operation: Operation) -> std::result::Result<(), Fault> {
        let freed = |_| Fault {
            error: Error::ILLEGAL_ADDRESS,
            message: "memory was freed while a copy or a fill of it was still queued".into(),
        };
        match &operation {
            Operation::Copy {
                from, to, extent, ..
            } => {
                // SAFETY: the only pageable side of a queued copy is the source that it owns.
                unsafe { self.memory.copy(*from, *to, *extent) }.map_err(freed)
            }
            Operation::Fill {
                address,
                bytes,
                pattern,
            } => self.memory.fill(*address, *bytes, pattern).map_err(freed),
            Operation::Launch(launch) => self.run_kernel(context, launch),
            Operation::Wait(_) => Ok(()),
            Operation::Stamp(event) => {
                if let Some(event) = self.events.get_mut(event) {
                    event.time = Some(Instant::now());
                }
                Ok(())
            }
        }
    }
}
