//! What a kernel takes. This is all that the check knows of it, and what a library stores.

use std::fmt;
use std::ops::Range;

use halocline_codegen::{Stencil, Type, Value};

use crate::Error;
use crate::raw::Region;

/// The arrays and scalars that a kernel takes, in the stencil's order.
///
/// It prints like a function: `heat(u: &[f64; 2-D], next: &mut [f64; 2-D], rate: f64 = 0.1)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) ndim: usize,
    pub(crate) arrays: Vec<ArraySpec>,
    pub(crate) scalars: Vec<ScalarSpec>,
}

/// An array that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArraySpec {
    pub(crate) name: String,
    pub(crate) element: Type,
    pub(crate) axes: [bool; 3],
    /// The least and greatest offset touched on each axis, by reads and writes.
    pub(crate) reach: [[i64; 2]; 3],
    pub(crate) written: bool,
    pub(crate) strides: Option<[i64; 3]>,
}

/// A scalar that a kernel takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalarSpec {
    pub(crate) name: String,
    pub(crate) element: Type,
    pub(crate) default: Option<Value>,
}

impl Signature {
    pub(crate) fn new(stencil: &Stencil) -> Self {
        let arrays = stencil.arrays().iter().map(|info| {
            let written = info.is_written().then_some(&[0; 3]);
            let offsets = |axis: usize| {
                info.footprint()
                    .offsets()
                    .iter()
                    .chain(written)
                    .map(move |offset| i64::from(offset[axis]))
            };
            ArraySpec {
                name: info.name().to_owned(),
                element: info.ty(),
                axes: info.axes(),
                reach: [0, 1, 2].map(|axis| {
                    [offsets(axis).min(), offsets(axis).max()].map(Option::unwrap_or_default)
                }),
                written: info.is_written(),
                strides: None,
            }
        });
        let scalars = stencil.scalars().iter().map(|info| ScalarSpec {
            name: info.name().to_owned(),
            element: info.ty(),
            default: None,
        });
        Self {
            name: stencil.name().to_owned(),
            ndim: stencil.ndim(),
            arrays: arrays.collect(),
            scalars: scalars.collect(),
        }
    }

    /// How many axes the stencil's grid has.
    pub fn ndim(&self) -> usize {
        self.ndim
    }

    /// The arrays.
    pub fn arrays(&self) -> &[ArraySpec] {
        &self.arrays
    }

    /// The scalars.
    pub fn scalars(&self) -> &[ScalarSpec] {
        &self.scalars
    }

    pub(crate) fn set_default(&mut self, name: &str, value: Value) -> Result<(), Error> {
        let Some(index) = self.scalars.iter().position(|spec| spec.name == name) else {
            return Err(self.argument_error(name, format!("there is no such scalar in {self}")));
        };
        self.expect_type(name, self.scalars[index].element, value.ty())?;
        self.scalars[index].default = Some(value);
        Ok(())
    }

    /// A range for each of the stencil's axes, as a box.
    pub(crate) fn region(&self, cells: &[Range<usize>]) -> Result<Region, Error> {
        let index = |index: usize| i64::try_from(index).unwrap_or(i64::MAX);
        let cells = cells.iter().map(|it| index(it.start)..index(it.end));
        self.padded("region", cells, 0..1)
    }

    pub(crate) fn global_offset(&self, offset: &[i64]) -> Result<[i64; 3], Error> {
        self.padded("global offset", offset.iter().copied(), 0)
    }

    fn padded<T: Clone>(
        &self,
        what: &str,
        items: impl ExactSizeIterator<Item = T>,
        pad: T,
    ) -> Result<[T; 3], Error> {
        let (ndim, given) = (self.ndim, items.len());
        if given != ndim {
            return Err(self.call_error(format!("it has {ndim} axes, but the {what} has {given}")));
        }
        let mut padded = [pad.clone(), pad.clone(), pad];
        for (slot, item) in padded[3 - ndim..].iter_mut().zip(items) {
            *slot = item;
        }
        Ok(padded)
    }

    /// The place of the array or scalar `name` among its kind.
    pub(crate) fn find(&self, name: &str, is_array: bool) -> Result<usize, Error> {
        let array = || self.arrays.iter().position(|spec| spec.name == name);
        let scalar = || self.scalars.iter().position(|spec| spec.name == name);
        if is_array { array() } else { scalar() }.ok_or_else(|| {
            let problem = match (array(), scalar()) {
                (Some(_), _) => "it is a scalar, but the kernel takes an array".to_owned(),
                (_, Some(_)) => "it is an array, but the kernel takes a scalar".to_owned(),
                _ => format!("there is no such argument in {self}"),
            };
            self.argument_error(name, problem)
        })
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        self.argument_error(name, format!("it is missing from the call of {self}"))
    }

    /// A padded axis as the stencil's author numbers it.
    pub(crate) fn shown_axis(&self, axis: usize) -> usize {
        axis + self.ndim - 3
    }

    pub(crate) fn expect_type(&self, name: &str, wanted: Type, given: Type) -> Result<(), Error> {
        if wanted == given {
            return Ok(());
        }
        Err(self.argument_error(
            name,
            format!("its type is {given}, but the kernel takes {wanted}"),
        ))
    }

    pub(crate) fn argument_error(&self, name: &str, problem: String) -> Error {
        Error::Argument {
            kernel: self.name.clone(),
            name: name.to_owned(),
            problem,
        }
    }

    pub(crate) fn call_error(&self, problem: String) -> Error {
        Error::Call {
            kernel: self.name.clone(),
            problem,
        }
    }
}

impl ArraySpec {
    /// The name that it is bound by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its element type.
    pub fn ty(&self) -> Type {
        self.element
    }

    /// How many axes it has, which may be fewer than the grid has.
    pub fn ndim(&self) -> usize {
        self.axes.iter().filter(|&&on| on).count()
    }

    /// Whether the kernel writes it.
    pub fn is_written(&self) -> bool {
        self.written
    }

    /// The strides that the kernel was compiled for, padded to three axes, if they are fixed.
    pub fn fixed_strides(&self) -> Option<[i64; 3]> {
        self.strides
    }

    /// Moves an item for each of the array's own axes to its place among the three of the grid.
    pub(crate) fn spread(&self, items: [i64; 3], elsewhere: i64) -> [i64; 3] {
        let mut items = items.into_iter();
        self.axes.map(|on| {
            if on {
                items.next().unwrap_or(elsewhere)
            } else {
                elsewhere
            }
        })
    }

    pub(crate) fn wrong_ndim(&self, given: usize) -> String {
        format!("it has {given} axes, but the kernel takes {}", self.ndim())
    }

    /// The items on the array's own axes.
    pub(crate) fn shown(&self, items: [i64; 3]) -> Vec<i64> {
        (0..3)
            .filter(|&axis| self.axes[axis])
            .map(|axis| items[axis])
            .collect()
    }
}

impl ScalarSpec {
    /// The name that it is bound by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type.
    pub fn ty(&self) -> Type {
        self.element
    }

    /// The value that it has unless a call gives one. Only a library's kernels have these.
    pub fn default_value(&self) -> Option<Value> {
        self.default
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrays = self.arrays.iter().map(|spec| {
            let access = if spec.written { "&mut " } else { "&" };
            format!(
                "{}: {access}[{}; {}-D]",
                spec.name,
                spec.element,
                spec.ndim()
            )
        });
        let scalars = self.scalars.iter().map(|spec| match spec.default_value() {
            Some(value) => format!("{}: {} = {value}", spec.name, spec.element),
            None => format!("{}: {}", spec.name, spec.element),
        });
        write!(
            f,
            "{}({})",
            self.name,
            arrays.chain(scalars).collect::<Vec<_>>().join(", ")
        )
    }
}
