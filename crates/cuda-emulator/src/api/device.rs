//! Starting the driver, asking about devices, and describing errors.

use std::ffi::{c_char, c_void};
use std::ptr;

use super::{Out, Status, call, copy_text, put, status};
use crate::driver::{self, Driver};
use crate::error::{Error, require};
use crate::{controls, hardware};

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    status(controls::injected_failure("cuInit").and_then(|()| {
        require(flags == 0, Error::INVALID_VALUE)?;
        let mut driver = driver::lock();
        if driver.is_none() {
            *driver = Some(Driver::new()?);
        }
        Ok(())
    }))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Status {
    status(put(version, hardware::DRIVER_VERSION))
}

/// NVRTC looks this up in any `libcuda.so.1` that it finds, and crashes if it is missing.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: *mut *const c_void, _id: *const c_void) -> Status {
    Error::NOT_SUPPORTED.0
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: i32, name: Out<*const c_char>) -> Status {
    put_static(name, Error(code).describe().map(|it| it.0.as_ptr().cast()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: i32, text: Out<*const c_char>) -> Status {
    put_static(text, Error(code).describe().map(|it| it.1.as_ptr()))
}

fn put_static(out: Out<*const c_char>, text: Option<*const c_char>) -> Status {
    let written = put(out, text.unwrap_or(ptr::null()));
    status(written.and(require(text.is_some(), Error::INVALID_VALUE)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    call("cuDeviceGetCount", |driver| {
        put(count, driver.devices as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    call("cuDeviceGet", |driver| {
        put(device, driver.device(ordinal)? as i32)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32) -> Status {
    call("cuDeviceGetName", |driver| {
        driver.device(device)?;
        // SAFETY: the caller gives room for `capacity` bytes.
        unsafe { copy_text(hardware::NAME, name, capacity) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    call("cuDeviceTotalMem", |driver| {
        driver.device(device)?;
        put(bytes, hardware::MEMORY)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: i32, device: i32) -> Status {
    call("cuDeviceGetAttribute", |driver| {
        driver.device(device)?;
        let known = hardware::attribute(attribute).ok_or_else(|| {
            Error::INVALID_VALUE.because(format!("device attribute {attribute} is not emulated"))
        })?;
        put(value, known as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) -> Status {
    call("cuDeviceCanAccessPeer", |driver| {
        let distinct = driver.device(device)? != driver.device(peer)?;
        put(can, i32::from(distinct && controls::peer_access()))
    })
}
