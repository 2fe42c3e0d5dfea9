//! The cells that a call covers unless it is told: all at which the stencil stays in its arrays.

use super::argument::View;
use crate::Error;
use crate::raw::Region;
use crate::signature::{ArraySpec, Signature};

pub(crate) fn interior<'a, I>(signature: &Signature, views: impl Fn() -> I) -> Result<Region, Error>
where
    I: Iterator<Item = (&'a ArraySpec, &'a View)>,
{
    let mut region = [0..1, 0..1, 0..1];
    for (axis, range) in region.iter_mut().enumerate().skip(3 - signature.ndim) {
        let shown = signature.shown_axis(axis);
        let along = || {
            views()
                .filter(|(spec, _)| spec.axes[axis])
                .map(|(spec, view)| (spec, view, spec.spread(view.shape, 1)[axis]))
        };
        let Some((first, first_view, cells)) = along().next() else {
            return Err(signature.call_error(format!(
                "no array lies on axis {shown}, so the call needs a region"
            )));
        };
        if let Some((spec, view, _)) = along().find(|&(.., theirs)| theirs != cells) {
            let problem = format!(
                "its shape is {:?}, but `{}` has shape {:?}; they must agree on axis {shown} unless the call has a region",
                &view.shape[..view.ndim],
                first.name,
                &first_view.shape[..first_view.ndim],
            );
            return Err(signature.argument_error(&spec.name, problem));
        }
        let margin = |side: fn([i64; 2]) -> i64| {
            along()
                .map(|(spec, ..)| side(spec.reach[axis]))
                .fold(0, i64::max)
        };
        let (below, above) = (margin(|reach| -reach[0]), margin(|reach| reach[1]));
        if below + above > 0 && cells <= below + above {
            let width = |spec: &ArraySpec| spec.reach[axis][1].max(0) - spec.reach[axis][0].min(0);
            let widest = along()
                .map(|(spec, ..)| spec)
                .max_by_key(|spec| width(spec))
                .unwrap_or(first);
            let needed = below + above + 1;
            let problem = format!(
                "it is too small: it has {cells} cells on axis {shown}, but the stencil spans {needed}"
            );
            return Err(signature.argument_error(&widest.name, problem));
        }
        *range = below..cells - above;
    }
    Ok(region)
}
