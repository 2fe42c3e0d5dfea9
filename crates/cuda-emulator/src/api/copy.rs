//! Copies in one and three dimensions. Host pointers are taken as addresses.

use super::{Status, call};
use crate::driver::{Driver, Id};
use crate::error::{Error, Result, require};
use crate::hardware::MAX_PITCH;
use crate::memory::{Extent, Kind, Side};
use crate::stream::Operation;

/// A `CUmemorytype`: what the caller says that an address is.
type Claim = u32;
const HOST: Claim = 1;
const DEVICE: Claim = 2;
const UNIFIED: Claim = 4;

/// The source's or the destination's fields of a `CUDA_MEMCPY3D`.
#[repr(C)]
struct RawSide {
    origin: [usize; 3],
    level: usize,
    claim: Claim,
    host: usize,
    device: usize,
    array_and_reserved: [usize; 2],
    pitch: usize,
    height: usize,
}

#[repr(C)]
struct Copy3d {
    from: RawSide,
    to: RawSide,
    extent: Extent,
}

impl RawSide {
    fn checked(&self, [width, height, _]: Extent) -> Result<(Claim, Side)> {
        let ([x, y, z], pitch) = (self.origin, self.pitch);
        let fits = x + width <= pitch && pitch <= MAX_PITCH && y + height <= self.height;
        require(fits && self.level == 0, Error::INVALID_VALUE)?;
        let base = if self.claim == HOST {
            self.host
        } else {
            self.device
        };
        let plane = pitch * self.height;
        let address = base + x + y * pitch + z * plane;
        let side = Side {
            address,
            pitch,
            plane,
        };
        Ok((self.claim, side))
    }
}

/// Whether the side is pageable host memory.
fn classify(driver: &Driver, (claim, side): (Claim, Side), extent: Extent) -> Result<bool> {
    match (claim, driver.memory.kind(side.address, side.span(extent))?) {
        (HOST | UNIFIED, None) => Ok(true),
        (HOST | DEVICE | UNIFIED, Some(Kind::Pinned)) => Ok(false),
        (DEVICE | UNIFIED, Some(Kind::Device(_))) => Ok(false),
        _ => Err(Error::INVALID_VALUE),
    }
}

/// Queues a copy. As in CUDA, a pageable source is read at once, and a pageable target makes the
/// call wait.
///
/// # Safety
/// A side in pageable memory must be valid for the copy.
unsafe fn copy(
    driver: &mut Driver,
    [from, to]: [(Claim, Side); 2],
    extent: Extent,
    stream: Id,
) -> Result {
    let stream = driver.stream(stream)?;
    if extent.contains(&0) {
        return Ok(());
    }
    let pageable_source = classify(driver, from, extent)?;
    let pageable_target = classify(driver, to, extent)?;
    let (mut from, to, mut staged) = (from.1, to.1, Vec::new());
    if pageable_target {
        driver.synchronize(stream)?;
        // SAFETY: the caller vouches for pageable memory.
        return unsafe { driver.memory.copy(from, to, extent) };
    }
    if pageable_source {
        staged = vec![0u8; extent.iter().product()];
        let packed = Side::packed(staged.as_mut_ptr().expose_provenance(), extent);
        // SAFETY: the caller vouches for the source, and the target has just the room.
        unsafe { driver.memory.copy(from, packed, extent) }?;
        from = packed;
    }
    let operation = Operation::Copy {
        from,
        to,
        extent,
        _staged: staged,
    };
    driver.enqueue(stream, operation);
    Ok(())
}

/// `None` for the stream means a call that is not asynchronous. Even that waits only if pinned
/// memory takes part.
///
/// # Safety
/// As for [`copy`].
unsafe fn linear(
    name: &str,
    ends: [(Claim, usize); 2],
    bytes: usize,
    stream: Option<Id>,
) -> Status {
    call(name, |driver| {
        let extent = [bytes, 1, 1];
        let sides = ends.map(|(claim, address)| (claim, Side::packed(address, extent)));
        // SAFETY: the caller vouches for pageable memory.
        unsafe { copy(driver, sides, extent, stream.unwrap_or(0)) }?;
        let is_pinned = |end: &(_, _)| driver.memory.kind(end.1, bytes) == Ok(Some(Kind::Pinned));
        if stream.is_none() && ends.iter().any(is_pinned) {
            let null_stream = driver.stream(0)?;
            driver.synchronize(null_stream)?;
        }
        Ok(())
    })
}

macro_rules! linear_copies {
    ($($blocking:ident, $queued:ident: $from:ident -> $to:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $blocking(to: usize, from: usize, bytes: usize) -> Status {
            // SAFETY: the caller vouches for host memory.
            unsafe { linear(stringify!($blocking), [($from, from), ($to, to)], bytes, None) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $queued(to: usize, from: usize, bytes: usize, stream: Id) -> Status {
            // SAFETY: the caller vouches for host memory.
            unsafe { linear(stringify!($queued), [($from, from), ($to, to)], bytes, Some(stream)) }
        }
    )*};
}

linear_copies! {
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2: HOST -> DEVICE;
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2: DEVICE -> HOST;
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2: DEVICE -> DEVICE;
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: usize,
    to_context: Id,
    from: usize,
    from_context: Id,
    bytes: usize,
    stream: Id,
) -> Status {
    call("cuMemcpyPeerAsync", |driver| {
        let ends = [(from, from_context), (to, to_context)];
        for (address, context) in ends {
            let owner = Kind::Device(driver.context(context)?.device);
            let is_owned = bytes == 0 || driver.memory.kind(address, bytes)? == Some(owner);
            require(is_owned, Error::INVALID_VALUE)?;
        }
        let extent = [bytes, 1, 1];
        let sides = ends.map(|(address, _)| (DEVICE, Side::packed(address, extent)));
        // SAFETY: neither side is pageable.
        unsafe { copy(driver, sides, extent, stream) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy3DAsync_v2(request: Option<&Copy3d>, stream: Id) -> Status {
    call("cuMemcpy3DAsync", |driver| {
        let Copy3d { from, to, extent } = request.ok_or(Error::INVALID_VALUE)?;
        let sides = [from.checked(*extent)?, to.checked(*extent)?];
        // SAFETY: the caller vouches for host memory.
        unsafe { copy(driver, sides, *extent, stream) }
    })
}
