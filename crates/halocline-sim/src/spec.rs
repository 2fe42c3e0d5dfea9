//! How a field is declared: what lies beyond its edges, and where on the grid it lives.

/// What a stencil reads beyond an edge of the grid. An edge that is not periodic is a wall.
///
/// Where ghosts of two axes meet in a corner, the later axis is applied last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Boundary<T> {
    /// Every ghost holds this value.
    Value(T),
    /// Zero gradient: ghost −k holds cell k − 1, or face k. A short axis reflects again.
    Mirror,
    /// Like [`Mirror`](Self::Mirror) with the sign changed, so a field on cells is zero at the wall.
    /// A face on the wall is no ghost: steps set it like any other, and must keep it zero.
    OddMirror,
    /// The axis wraps round. Both sides of an axis must say so.
    Periodic,
}

/// A field's boundaries and placement.
///
/// [`Sim::field`](crate::Sim::field) also takes one [`Boundary`] for all sides, an array of one an
/// axis, or an array of `[low, high]` pairs.
///
/// ```
/// use halocline_sim::{Boundary::*, FieldSpec};
///
/// // A velocity across axis 1 of a channel that is periodic along axis 0.
/// let v = FieldSpec::<f64, 2>::new([Periodic, OddMirror]).faces(1);
/// // A coefficient that varies along axis 1 alone.
/// let coriolis = FieldSpec::<f64, 2>::new(Mirror).along(&[1]);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSpec<T, const D: usize> {
    pub(crate) sides: [[Boundary<T>; 2]; D],
    pub(crate) faces: Vec<usize>,
    pub(crate) along: Option<Vec<usize>>,
}

impl<T, const D: usize> FieldSpec<T, D> {
    /// A field with a value in every cell.
    pub fn new(boundaries: impl Into<Self>) -> Self {
        boundaries.into()
    }

    /// Puts the field on the faces across `axis`: face `i` lies between cells `i - 1` and `i`.
    /// Between walls `n` cells have `n + 1` faces, and on a periodic axis `n`. Call it for several
    /// axes to get edges and corners.
    ///
    /// Expressions go by index alone: beside cell `i` a step reads face `i`, half a cell lower.
    /// [`forward_derivative`](halocline_codegen::difference::forward_derivative) and its kin move
    /// between the two, and nothing checks that they were used.
    #[must_use]
    pub fn faces(mut self, axis: usize) -> Self {
        self.faces.push(axis);
        self
    }

    /// Lets the field vary along these axes only. It has length 1 on the others, takes little
    /// memory, and can be read by steps but not set.
    #[must_use]
    pub fn along(mut self, axes: &[usize]) -> Self {
        self.along = Some(axes.to_vec());
        self
    }
}

impl<T, const D: usize> From<[[Boundary<T>; 2]; D]> for FieldSpec<T, D> {
    fn from(sides: [[Boundary<T>; 2]; D]) -> Self {
        Self {
            sides,
            faces: Vec::new(),
            along: None,
        }
    }
}

impl<T: Copy, const D: usize> From<[Boundary<T>; D]> for FieldSpec<T, D> {
    fn from(axes: [Boundary<T>; D]) -> Self {
        axes.map(|both| [both; 2]).into()
    }
}

impl<T: Copy, const D: usize> From<Boundary<T>> for FieldSpec<T, D> {
    fn from(all: Boundary<T>) -> Self {
        [all; D].into()
    }
}
