//! All the driver's state, behind one lock, and its contexts.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Fault, Result, require};
use crate::hardware;
use crate::kernel::{Function, Module, Worker};
use crate::memory::{Kind, Memory};
use crate::stream::{Event, Stream};

/// Every handle is a number that is never reused, so a stale one is noticed. Zero is null.
pub type Id = usize;

/// Leaves room for the driver's special stream handles.
const FIRST_ID: Id = 0x100;
const MAX_NESTED_CONTEXTS: usize = 64;

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);

thread_local! {
    /// A depth and a stack. It has no destructor, so it outlasts those of the program's own.
    static CONTEXTS: Cell<(usize, [Id; MAX_NESTED_CONTEXTS])> =
        const { Cell::new((0, [0; MAX_NESTED_CONTEXTS])) };
}

/// The driver, or `None` before `cuInit`.
pub fn lock() -> MutexGuard<'static, Option<Driver>> {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn current_context() -> Id {
    let (depth, stack) = CONTEXTS.get();
    depth.checked_sub(1).map_or(0, |top| stack[top])
}

pub fn push_context(context: Id) -> Result {
    let (depth, mut stack) = CONTEXTS.get();
    *stack.get_mut(depth).ok_or(Error::OUT_OF_MEMORY)? = context;
    CONTEXTS.set((depth + 1, stack));
    Ok(())
}

pub fn pop_context() -> Result<Id> {
    let (depth, stack) = CONTEXTS.get();
    let top = depth.checked_sub(1).ok_or(Error::INVALID_CONTEXT)?;
    CONTEXTS.set((top, stack));
    Ok(stack[top])
}

pub struct Context {
    pub device: usize,
    /// How often a primary context is retained; `None` for any other.
    pub retained: Option<usize>,
    pub null_stream: Id,
    /// The contexts whose memory this one's kernels may use.
    pub peers: Vec<Id>,
    pub fault: Option<Fault>,
    pub worker: Option<Worker>,
}

pub struct Driver {
    pub devices: usize,
    pub memory: Memory,
    pub contexts: BTreeMap<Id, Context>,
    pub streams: BTreeMap<Id, Stream>,
    pub events: BTreeMap<Id, Event>,
    pub modules: BTreeMap<Id, Module>,
    pub functions: BTreeMap<Id, Function>,
    next_id: Id,
}

impl Driver {
    pub fn new() -> Result<Self> {
        let devices = visible_devices();
        require(devices > 0, Error::NO_DEVICE)?;
        Ok(Self {
            devices,
            memory: Memory::new()?,
            contexts: BTreeMap::new(),
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            modules: BTreeMap::new(),
            functions: BTreeMap::new(),
            next_id: FIRST_ID,
        })
    }

    pub fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    pub fn device(&self, ordinal: i32) -> Result<usize> {
        (usize::try_from(ordinal).ok())
            .filter(|&device| device < self.devices)
            .ok_or(Error::INVALID_DEVICE)
    }

    pub fn context(&mut self, id: Id) -> Result<&mut Context> {
        self.contexts.get_mut(&id).ok_or(Error::INVALID_CONTEXT)
    }

    /// Fails if the context is gone or a fault has ruined it.
    pub fn check_health(&mut self, id: Id) -> Result {
        (self.context(id)?.fault.as_ref()).map_or(Ok(()), |fault| Err(fault.error))
    }

    /// The thread's context, if it is fit for use.
    pub fn current(&mut self) -> Result<Id> {
        let id = current_context();
        self.check_health(id).map(|()| id)
    }

    pub fn primary_context(&self, device: usize) -> Option<Id> {
        let is_primary = |it: &Context| it.device == device && it.retained.is_some();
        (self.contexts.iter()).find_map(|(&id, context)| is_primary(context).then_some(id))
    }

    pub fn create_context(&mut self, device: usize, primary: bool) -> Id {
        let (id, null_stream) = (self.new_id(), self.new_id());
        self.streams.insert(null_stream, Stream::new(id, true));
        let context = Context {
            device,
            retained: primary.then_some(0),
            null_stream,
            peers: Vec::new(),
            fault: None,
            worker: None,
        };
        self.contexts.insert(id, context);
        id
    }

    /// Drops the context with all that it owns, queued work included.
    pub fn destroy_context(&mut self, id: Id) {
        self.contexts.remove(&id);
        self.streams.retain(|_, stream| stream.context != id);
        self.events.retain(|_, event| event.context != id);
        self.modules.retain(|_, module| module.context != id);
        self.functions.retain(|_, function| function.context != id);
        let owned = (self.memory.allocations.iter()).filter(|(_, it)| it.context == id);
        for address in owned.map(|(&address, _)| address).collect::<Vec<_>>() {
            self.memory.free(address);
        }
    }

    /// The address and size of each allocation that the kernels of a context may use.
    pub fn reachable(&self, id: Id) -> Vec<(usize, usize)> {
        let peers = &self.contexts[&id].peers;
        (self.memory.allocations.iter())
            .filter(|(_, it)| {
                it.context == id || it.kind == Kind::Pinned || peers.contains(&it.context)
            })
            .map(|(&address, it)| (address, it.bytes))
            .collect()
    }
}

/// As in the real driver, the list in `CUDA_VISIBLE_DEVICES` ends at its first bad entry.
fn visible_devices() -> usize {
    let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") else {
        return hardware::DEVICES;
    };
    let exists = |entry: &&str| entry.parse().is_ok_and(|n: usize| n < hardware::DEVICES);
    let listed = list.split(',').take_while(exists).count();
    listed.min(hardware::DEVICES)
}
