//! Arrays in `.npy` files, with no code of the product.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::super::plain_heat::{Grid, header};
use crate::harness::Launcher;

/// Values in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<_> = values.into_iter().take(shape.iter().product()).collect();
        assert_eq!(values.len(), shape.iter().product::<usize>());
        let shape = shape.to_vec();
        Self { shape, values }
    }

    /// Values between `low` and `high` with no pattern.
    pub fn noise(shape: &[usize], low: f64, high: f64) -> Self {
        let noise = Self::parse(&Grid::noise(shape).to_npy()).expect("the file is ours");
        Self::new(
            shape,
            noise.values.iter().map(|x| low + (x - 1.0) * (high - low)),
        )
    }

    pub fn save(&self, launcher: &Launcher, name: &str) -> Result<()> {
        let mut bytes = header("<f8", &self.shape);
        bytes.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
        Ok(fs::write(launcher.folder().join(name), bytes)?)
    }

    /// Saves a 2-D array as big-endian `f32` in Fortran order.
    pub fn save_oddly(&self, launcher: &Launcher, name: &str) -> Result<()> {
        let mut bytes = header(">f4", &self.shape);
        let order = bytes.windows(5).position(|word| word == b"False");
        bytes[order.context("the header has no order")?..][..5].copy_from_slice(b"True ");
        for column in 0..self.shape[1] {
            let values = self.values[column..].iter().step_by(self.shape[1]);
            bytes.extend(values.flat_map(|&value| (value as f32).to_be_bytes()));
        }
        Ok(fs::write(launcher.folder().join(name), bytes)?)
    }

    /// Reads a file of `f64` or `f32`.
    pub fn load(launcher: &Launcher, name: &str) -> Result<Self> {
        Self::parse(&launcher.read(name)?).with_context(|| format!("reading {name}"))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let (head, data) = bytes.split_at_checked(128).context("it has no header")?;
        let text = String::from_utf8_lossy(head);
        let shape = text.split(['(', ')']).nth(1).context("it has no shape")?;
        let shape = shape.split(", ").map(str::parse);
        let shape: Vec<usize> = shape.collect::<Result<_, _>>()?;
        let values: Vec<f64> = if head == header("<f4", &shape) {
            let words = data.as_chunks().0.iter();
            words.map(|&word| f32::from_le_bytes(word).into()).collect()
        } else {
            ensure!(head == header("<f8", &shape), "its header is {text}");
            let words = data.as_chunks().0.iter();
            words.map(|&word| f64::from_le_bytes(word)).collect()
        };
        ensure!(
            values.len() == shape.iter().product::<usize>(),
            "its length is wrong"
        );
        Ok(Self { shape, values })
    }
}
