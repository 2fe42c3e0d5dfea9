//! What can be given to a launch by name.

use std::fmt;

use halocline_codegen::{Element, Type, Value};
use halocline_tensor::cuda::{Cuda, CudaBuffer, Work};
use halocline_tensor::{Element as Plain, Result as DeviceResult, SharedTensor};

use crate::raw::Region;

/// Device memory borrowed for `'a`, or a scalar.
///
/// An array is a `SharedTensor` or a `CudaBuffer`, by `&mut` if the kernel writes it, or a [`View`]
/// of one. An array of `bool` is given as `u8`. A scalar is a number of exactly the declared type.
pub trait Argument<'a>: Sealed<'a> {}

impl<'a, A: Sealed<'a>> Argument<'a> for A {}

pub trait Sealed<'a> {
    fn erase(self) -> Erased<'a>;
}

#[derive(Debug)]
pub enum Erased<'a> {
    Array(View<'a>),
    Scalar(Value),
}

/// Something whose values a launch can get on the device.
trait Storage {
    fn read<'w>(&'w self, gpu: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64>;
    fn write<'w>(&'w mut self, gpu: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64>;
}

impl<T: Plain> Storage for CudaBuffer<T> {
    fn read<'w>(&'w self, _: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64> {
        work.read_address(self)
    }

    fn write<'w>(&'w mut self, _: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64> {
        work.write_address(self)
    }
}

impl<T: Plain> Storage for SharedTensor<T> {
    fn read<'w>(&'w self, gpu: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64> {
        let buffer = SharedTensor::read(self, gpu)?;
        expect_len(buffer, self.size())?;
        work.read_address(buffer)
    }

    fn write<'w>(&'w mut self, gpu: &Cuda, work: &mut Work<'w>) -> DeviceResult<u64> {
        let size = self.size();
        // A kernel need not write every element, so the old values go along if there are any.
        let buffer = if self.is_written() {
            self.read_write(gpu)?
        } else {
            self.write_only(gpu)?
        };
        expect_len(buffer, size)?;
        work.write_address(buffer)
    }
}

/// A launch is checked against a tensor's size, but safe code can swap its buffer for a shorter one.
fn expect_len<T: Plain>(buffer: &CudaBuffer<T>, size: usize) -> DeviceResult<()> {
    halocline_tensor::Region::whole(size).check(buffer.len(), size)
}

/// The `'static` keeps a launch covariant, so that it can take arguments of shorter lives.
enum Borrow<'a> {
    Shared(&'a (dyn Storage + 'static)),
    Exclusive(&'a mut (dyn Storage + 'static)),
}

/// A tensor or buffer seen as another type or in another layout.
///
/// ```
/// use halocline_jit::codegen::Type;
/// use halocline_jit::cuda::{View, tensor::SharedTensor};
///
/// // 4 rows of 6 cells with a halo of one, on a pitch of 16, kept as bytes.
/// let mut bytes = SharedTensor::<u8>::zeros(6 * 16 * 8)?;
/// let field = View::from(&mut bytes).cast(Type::F64).layout(0, [0..1, -1..5, -1..7], [0, 16, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct View<'a> {
    borrow: Borrow<'a>,
    bytes: usize,
    pub(super) ty: Type,
    /// The extents of a dense array in C order.
    pub(super) shape: Vec<usize>,
    pub(super) layout: Option<Layout>,
}

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub first: usize,
    pub allocated: Region,
    pub strides: [i64; 3],
}

impl<'a> View<'a> {
    fn new<T: Element>(borrow: Borrow<'a>, shape: Vec<usize>, len: usize) -> Self {
        Self {
            borrow,
            bytes: len * size_of::<T>(),
            ty: T::TYPE,
            shape,
            layout: None,
        }
    }

    /// Takes the bytes as a flat array of `ty`, leaving out any that are left over.
    #[must_use]
    pub fn cast(mut self, ty: Type) -> Self {
        self.ty = ty;
        self.shape = vec![self.len()];
        self
    }

    /// Tells a stencil where the cells are. They have the indices `allocated`, halos included; the
    /// one at the start of all three ranges is element `first`; `strides` count elements. All is
    /// padded to three axes at the front, and the launch checks that it lies within the memory.
    #[must_use]
    pub fn layout(mut self, first: usize, allocated: Region, strides: [i64; 3]) -> Self {
        self.layout = Some(Layout {
            first,
            allocated,
            strides,
        });
        self
    }

    pub(super) fn len(&self) -> usize {
        self.bytes / self.ty.size()
    }

    /// Checks it against an array that a kernel declares.
    pub(super) fn fit(&mut self, ty: Type, written: bool) -> Result<(), String> {
        if (self.ty, ty) == (Type::U8, Type::Bool) {
            self.ty = ty;
        }
        if self.ty != ty {
            Err(format!(
                "its type is {}, but the kernel takes {ty}",
                self.ty
            ))
        } else if written && matches!(self.borrow, Borrow::Shared(_)) {
            Err("the kernel writes it, but it was given read-only; pass it by `&mut`".to_owned())
        } else {
            Ok(())
        }
    }

    /// Its address, for work that writes it only if `written`.
    pub(super) fn lend<'w>(
        &'w mut self,
        gpu: &Cuda,
        work: &mut Work<'w>,
        written: bool,
    ) -> DeviceResult<u64> {
        match (&mut self.borrow, written) {
            (Borrow::Exclusive(storage), true) => storage.write(gpu, work),
            (Borrow::Exclusive(storage), false) => storage.read(gpu, work),
            (Borrow::Shared(storage), false) => storage.read(gpu, work),
            (Borrow::Shared(_), true) => unreachable!("`fit` has refused this"),
        }
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("View").field("ty", &self.ty))
            .field("shape", &self.shape)
            .field("layout", &self.layout)
            .finish_non_exhaustive()
    }
}

impl<'a> Sealed<'a> for View<'a> {
    fn erase(self) -> Erased<'a> {
        Erased::Array(self)
    }
}

macro_rules! arrays {
    ($($type:ty => $borrow:ident, |$it:ident| $shape:expr, $len:expr;)*) => {$(
        impl<'a, T: Element + Plain> From<$type> for View<'a> {
            fn from($it: $type) -> Self {
                let (shape, len) = ($shape, $len);
                Self::new::<T>(Borrow::$borrow($it), shape, len)
            }
        }

        impl<'a, T: Element + Plain> Sealed<'a> for $type {
            fn erase(self) -> Erased<'a> {
                Erased::Array(self.into())
            }
        }
    )*};
}

arrays! {
    &'a SharedTensor<T> => Shared, |it| it.shape().dims().to_vec(), it.size();
    &'a mut SharedTensor<T> => Exclusive, |it| it.shape().dims().to_vec(), it.size();
    &'a CudaBuffer<T> => Shared, |it| vec![it.len()], it.len();
    &'a mut CudaBuffer<T> => Exclusive, |it| vec![it.len()], it.len();
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl<'a> Sealed<'a> for $type {
            fn erase(self) -> Erased<'a> {
                Erased::Scalar(self.into())
            }
        }
    )*};
}

scalars!(Value, bool, u8, i32, u32, i64, u64, f32, f64);
