//! What can be given to a kernel by name.

use halocline_codegen::{Element, Type, Value};
use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

/// An array borrowed for `'a`, or a scalar.
///
/// An array that the kernel writes is `&mut` of any `ndarray` array, or an `ArrayViewMut`. One
/// that it only reads may also be `&` or an `ArrayView`. Slices and vectors serve as arrays of one axis.
/// A scalar is a number of exactly the type that the stencil declares.
pub trait Argument<'a>: Sealed {}

pub trait Sealed {
    fn erase(self) -> Erased;
}

/// An argument without its type and lifetime. Whoever holds one keeps the lifetime.
#[derive(Clone, Copy, Debug)]
pub enum Erased {
    Array(View),
    Scalar(Value),
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub first: *mut u8,
    pub element: Type,
    pub ndim: usize,
    /// Of the first `ndim` axes, or of the first three if there are more.
    pub shape: [i64; 3],
    pub strides: [i64; 3],
    pub writable: bool,
}

fn view<T: Element>(first: *const T, shape: &[usize], strides: &[isize], writable: bool) -> Erased {
    Erased::Array(View {
        first: first.cast_mut().cast(),
        element: T::TYPE,
        ndim: shape.len(),
        shape: [0, 1, 2].map(|axis| shape.get(axis).map_or(1, |&cells| cells as i64)),
        strides: [0, 1, 2].map(|axis| strides.get(axis).map_or(0, |&stride| stride as i64)),
        writable,
    })
}

macro_rules! arguments {
    ($([$($generics:tt)*] $type:ty => |$it:pat_param| $erased:expr;)*) => {$(
        impl<'a, $($generics)*> Argument<'a> for $type {}

        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a, $($generics)*> Sealed for $type {
            fn erase(self) -> Erased {
                let $it = self;
                $erased
            }
        }
    )*};
}

arguments! {
    [T: Element, D: Dimension] ArrayView<'a, T, D> => |it| view(it.as_ptr(), it.shape(), it.strides(), false);
    [T: Element, D: Dimension] ArrayViewMut<'a, T, D> => |mut it| view(it.as_mut_ptr(), it.shape(), it.strides(), true);
    [T: Element, D: Dimension] &'a ArrayRef<T, D> => |it| it.view().erase();
    [T: Element, D: Dimension] &'a mut ArrayRef<T, D> => |it| it.view_mut().erase();
    [T: Element, S: Data<Elem = T>, D: Dimension] &'a ArrayBase<S, D> => |it| it.view().erase();
    [T: Element, S: DataMut<Elem = T>, D: Dimension] &'a mut ArrayBase<S, D> => |it| it.view_mut().erase();
    [T: Element] &'a [T] => |it| view(it.as_ptr(), &[it.len()], &[1], false);
    [T: Element] &'a mut [T] => |it| view(it.as_mut_ptr(), &[it.len()], &[1], true);
    [T: Element] &'a Vec<T> => |it| it.as_slice().erase();
    [T: Element] &'a mut Vec<T> => |it| it.as_mut_slice().erase();
    [] Value => |it| Erased::Scalar(it);
    [] f32 => |it| Erased::Scalar(it.into());
    [] f64 => |it| Erased::Scalar(it.into());
    [] i32 => |it| Erased::Scalar(it.into());
    [] i64 => |it| Erased::Scalar(it.into());
    [] u32 => |it| Erased::Scalar(it.into());
    [] u64 => |it| Erased::Scalar(it.into());
    [] bool => |it| Erased::Scalar(it.into());
    [] u8 => |it| Erased::Scalar(it.into());
}
