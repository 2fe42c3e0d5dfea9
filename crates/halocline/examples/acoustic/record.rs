//! Saves the traces, and draws them as a shot record.

use halocline::ndarray::{Array2, Array3, ArrayView3, Axis, s};
use halocline::prelude::*;
use halocline::sim::{write_npy, write_png};

use crate::common;
use crate::survey::Survey;

/// Saves what the command line asks for, from the root's `traces`. Returns their norm there.
pub fn save<T: Float, const D: usize>(
    world: &World,
    survey: &Survey<D>,
    traces: Option<Array3<f64>>,
) -> Result<f64, Error> {
    let (args, mut norm) = (survey.args, 0.0);
    common::on_root(world, || {
        let traces = traces.expect("the root has the traces");
        let traces = traces.mapv_into_any(T::from_f64);
        let squares = traces.iter().map(|&value| value.into() * value.into());
        norm = squares
            .fold(0.0, |sum: f64, square: f64| sum + square)
            .sqrt();

        match &args.common.output {
            Some(path) if survey.sources.len() > 1 => write_npy(path, traces.view())?,
            Some(path) => write_npy(path, traces.index_axis(Axis(0), 0))?,
            None => (),
        }
        if let Some(path) = args.common.picture("acoustic") {
            // Of the default plane of receivers, the line through the middle.
            let line = survey.model[D - 2];
            let shown = match args.receivers {
                None if D == 3 => survey.model[0] / 2 * line..(survey.model[0] / 2 + 1) * line,
                _ => 0..survey.receivers.len(),
            };
            write_png(&path, picture(traces.slice(s![.., .., shown])).view())?;
            common::mention(world, &path);
        }
        Ok(())
    })?;
    Ok(norm)
}

/// Time runs down and receivers across, shot beside shot. A cube root brings out faint reflections.
fn picture<T: Float>(traces: ArrayView3<T>) -> Array2<f64> {
    let (shots, steps, receivers) = traces.dim();
    let width = (steps / (shots * receivers)).max(1);
    Array2::from_shape_fn((steps.max(1), shots * receivers * width), |(step, x)| {
        let at = [x / width / receivers, step, x / width % receivers];
        traces.get(at).map_or(0.0, |&value| value.into().cbrt())
    })
}
