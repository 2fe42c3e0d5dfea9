//! The driver's functions, and just enough on top to keep the tests short.

use std::ffi::{CStr, CString, c_char};
use std::{fs, ptr};

use bytemuck::Pod;

pub type Handle = usize;

// All that these tests pass as a host address comes from the helpers below or from the driver.
unsafe extern "C" {
    safe fn cuInit(flags: u32) -> i32;
    safe fn cuCtxCreate_v2(context: &mut Handle, flags: u32, device: i32) -> i32;
    safe fn cuCtxDestroy_v2(context: Handle) -> i32;
    pub safe fn cuCtxSynchronize() -> i32;
    pub safe fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) -> i32;
    pub safe fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32) -> i32;
    pub safe fn cuMemAlloc_v2(address: &mut usize, bytes: usize) -> i32;
    pub safe fn cuMemAllocHost_v2(address: &mut usize, bytes: usize) -> i32;
    pub safe fn cuMemFree_v2(address: usize) -> i32;
    pub safe fn cuMemsetD32Async(to: usize, value: u32, count: usize, stream: Handle) -> i32;
    pub safe fn cuStreamCreate(stream: &mut Handle, flags: u32) -> i32;
    pub safe fn cuStreamDestroy_v2(stream: Handle) -> i32;
    pub safe fn cuStreamSynchronize(stream: Handle) -> i32;
    pub safe fn cuStreamQuery(stream: Handle) -> i32;
    pub safe fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> i32;
    pub safe fn cuEventCreate(event: &mut Handle, flags: u32) -> i32;
    pub safe fn cuEventRecord(event: Handle, stream: Handle) -> i32;
    pub safe fn cuEventSynchronize(event: Handle) -> i32;
    pub safe fn cuEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle) -> i32;
    pub safe fn cuFuncGetAttribute(value: &mut i32, attribute: i32, function: Handle) -> i32;
    pub safe fn cuFuncSetAttribute(function: Handle, attribute: i32, value: i32) -> i32;
    pub safe fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: &mut i32,
        function: Handle,
        threads: i32,
        shared_bytes: usize,
    ) -> i32;

    pub fn cuMemcpyDtoHAsync_v2(to: *mut u32, from: usize, bytes: usize, stream: Handle) -> i32;
    fn cuMemcpyHtoD_v2(to: usize, from: *const u8, bytes: usize) -> i32;
    fn cuMemcpyDtoH_v2(to: *mut u8, from: usize, bytes: usize) -> i32;
    fn cuModuleLoad(module: &mut Handle, path: *const c_char) -> i32;
    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char) -> i32;
    fn cuEmulatorGetFault(text: *mut c_char, capacity: i32) -> i32;
    fn cuLaunchKernel(
        function: Handle,
        gx: u32,
        gy: u32,
        gz: u32,
        bx: u32,
        by: u32,
        bz: u32,
        shared_bytes: u32,
        stream: Handle,
        arguments: *const *const u8,
        extra: *const u8,
    ) -> i32;
    fn cuLaunchCooperativeKernel(
        function: Handle,
        gx: u32,
        gy: u32,
        gz: u32,
        bx: u32,
        by: u32,
        bz: u32,
        shared_bytes: u32,
        stream: Handle,
        arguments: *const *const u8,
    ) -> i32;
}

pub const PLAIN: &str = include_str!("kernels/plain.cu");
pub const GROUPS: &str = include_str!("kernels/groups.cu");
pub const FAULTY: &str = include_str!("kernels/faulty.cu");

/// The result of a call that must succeed.
#[track_caller]
pub fn get<T: Default>(call: impl FnOnce(&mut T) -> i32) -> T {
    let mut value = T::default();
    assert_eq!(call(&mut value), 0);
    value
}

/// A context for one test, so that its faults reach no other. It is current while it lives.
pub struct Context(pub Handle);

impl Context {
    pub fn new() -> Self {
        Self::on(0)
    }

    pub fn on(device: i32) -> Self {
        assert_eq!(cuInit(0), 0);
        Self(get(|context| cuCtxCreate_v2(context, 0, device)))
    }

    /// Waits, and returns the error code and the description of any fault.
    pub fn fault(&self) -> (i32, String) {
        let (code, mut text) = (cuCtxSynchronize(), [0u8; 512]);
        // SAFETY: the buffer has this room.
        let status = unsafe { cuEmulatorGetFault(text.as_mut_ptr().cast(), 512) };
        assert_eq!(status, 0);
        let text = CStr::from_bytes_until_nul(&text).unwrap();
        (code, text.to_str().unwrap().to_owned())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        cuCtxDestroy_v2(self.0);
    }
}

pub fn allocate(bytes: usize) -> usize {
    get(|address| cuMemAlloc_v2(address, bytes))
}

pub fn upload<T: Pod>(values: &[T]) -> usize {
    let (address, bytes) = (allocate(size_of_val(values)), size_of_val(values));
    // SAFETY: the slice holds this many bytes.
    let status = unsafe { cuMemcpyHtoD_v2(address, values.as_ptr().cast(), bytes) };
    assert_eq!(status, 0);
    address
}

#[track_caller]
pub fn download<T: Pod>(address: usize, len: usize) -> Vec<T> {
    let (mut values, bytes) = (vec![T::zeroed(); len], len * size_of::<T>());
    // SAFETY: the vector holds this many bytes, and any bytes are valid for it.
    let status = unsafe { cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), address, bytes) };
    assert_eq!(status, 0);
    values
}

/// Looks a kernel up in a module made from `source`.
pub fn try_load(source: &str, name: &str) -> Result<Launch, i32> {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("module.cubin");
    fs::write(&image, "").unwrap();
    fs::write(image.with_extension("cu"), source).unwrap();
    let [image, name] = [image.to_str().unwrap(), name].map(|it| CString::new(it).unwrap());
    let (mut module, mut function) = (0, 0);
    let check = |code| if code == 0 { Ok(()) } else { Err(code) };
    // SAFETY: both are C strings.
    unsafe {
        check(cuModuleLoad(&mut module, image.as_ptr()))?;
        check(cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
    }
    Ok(Launch {
        function,
        grid: [1; 3],
        block: [1; 3],
        shared_bytes: 0,
        stream: 0,
        cooperative: false,
    })
}

pub fn load(source: &str, name: &str) -> Launch {
    try_load(source, name).unwrap()
}

#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub cooperative: bool,
}

impl Launch {
    pub fn sized(self, blocks: u32, threads: u32) -> Self {
        self.shaped([blocks, 1, 1], [threads, 1, 1])
    }

    pub fn shaped(self, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            grid,
            block,
            ..self
        }
    }

    pub fn shared(self, shared_bytes: u32) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }

    pub fn cooperative(self) -> Self {
        Self {
            cooperative: true,
            ..self
        }
    }

    /// Queues a kernel whose parameters are all pointers or 64-bit integers.
    pub fn queue(self, arguments: &[usize]) -> i32 {
        self.queue_bytes(&arguments.iter().map(bytemuck::bytes_of).collect::<Vec<_>>())
    }

    pub fn queue_bytes(self, arguments: &[&[u8]]) -> i32 {
        let pointers: Vec<_> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let (f, [gx, gy, gz], [bx, by, bz]) = (self.function, self.grid, self.block);
        let (shared, stream, values) = (self.shared_bytes, self.stream, pointers.as_ptr());
        // SAFETY: each test passes the parameters that its kernel declares.
        unsafe {
            if self.cooperative {
                cuLaunchCooperativeKernel(f, gx, gy, gz, bx, by, bz, shared, stream, values)
            } else {
                cuLaunchKernel(
                    f,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared,
                    stream,
                    values,
                    ptr::null(),
                )
            }
        }
    }

    /// Runs a kernel whose first parameter receives `len` results.
    #[track_caller]
    pub fn results<T: Pod>(self, len: usize, others: &[usize]) -> Vec<T> {
        let out = allocate(len * size_of::<T>());
        assert_eq!(self.queue(&[&[out], others].concat()), 0);
        download(out, len)
    }
}
