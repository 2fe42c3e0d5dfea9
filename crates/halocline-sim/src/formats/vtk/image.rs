//! A `.vti` file whose values lie raw at known offsets, so that any process can write any box.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::Pod;
use halocline_codegen::Type;
use ndarray::ArrayView3;

use super::escape;
use crate::formats::Staged;
use crate::formats::error::{FileError, naming};
use crate::formats::npy::write_interleaved;

const ENDING: &str = "\n  </AppendedData>\n</VTKFile>\n";

/// The bytes of the length with which each array starts.
const LENGTH: u64 = 8;

/// Arrays on one lattice of points. Everything is in the order x, y, z.
#[derive(Debug)]
pub(crate) struct Image {
    pub(crate) points: [usize; 3],
    pub(crate) origin: [f64; 3],
    pub(crate) spacing: [f64; 3],
    pub(crate) time: f64,
    pub(crate) arrays: Vec<PointArray>,
}

#[derive(Debug)]
pub(crate) struct PointArray {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) components: usize,
}

impl Image {
    /// Stages `target` with everything but the values.
    pub(crate) fn stage(&self, target: &Path) -> Result<Staged, FileError> {
        let header = self.header();
        let mut staged = Staged::create(target)?;
        staged.append(header.as_bytes())?;
        naming(target, || {
            let file = File::options().write(true).open(staged.path())?;
            let at = |array| header.len() as u64 + self.offset(array);
            for (number, array) in self.arrays.iter().enumerate() {
                file.write_all_at(&self.bytes(array).to_ne_bytes(), at(number))?;
            }
            Ok(file.write_all_at(ENDING.as_bytes(), at(self.arrays.len()))?)
        })?;
        Ok(staged)
    }

    /// Writes a box of array number `array` into the staged file. Any further components stay zero.
    pub(crate) fn write_box<T: Pod>(
        &self,
        staged: &Path,
        array: usize,
        [x, y, z]: [usize; 3],
        components: &[ArrayView3<'_, T>],
    ) -> Result<(), FileError> {
        // In the file x is the contiguous axis.
        let [nx, ny, nz] = self.points;
        let reversed = components.iter().map(|view| view.t().into_dyn());
        write_interleaved(
            staged,
            self.header().len() as u64 + self.offset(array) + LENGTH,
            (&[nz, ny, nx], self.arrays[array].components),
            &[z, y, x],
            &reversed.collect::<Vec<_>>(),
            |value| value,
        )
    }

    fn bytes(&self, array: &PointArray) -> u64 {
        let points = self.points.iter().product::<usize>();
        (points * array.components * array.ty.size()) as u64
    }

    /// From the end of the header to array number `array`.
    fn offset(&self, array: usize) -> u64 {
        let before = self.arrays[..array].iter();
        before.map(|array| LENGTH + self.bytes(array)).sum()
    }

    fn header(&self) -> String {
        let order = if cfg!(target_endian = "little") {
            "LittleEndian"
        } else {
            "BigEndian"
        };
        let extent = self.points.map(|len| format!("0 {}", len - 1)).join(" ");
        let [origin, spacing] =
            [self.origin, self.spacing].map(|xyz| xyz.map(|x| format!("{x:?}")).join(" "));
        // Filters start from the first scalar and the first vector.
        let active = [("Scalars", 1), ("Vectors", 3)].map(|(role, components)| {
            let first = self.arrays.iter().find(|a| a.components == components);
            first.map_or(String::new(), |array| {
                format!(r#" {role}="{}""#, escape(&array.name))
            })
        });
        let arrays = self.arrays.iter().enumerate().map(|(number, array)| {
            format!(
                r#"        <DataArray type="{}" Name="{}" NumberOfComponents="{}" format="appended" offset="{}"/>"#,
                type_name(array.ty),
                escape(&array.name),
                array.components,
                self.offset(number),
            )
        });
        let (active, arrays) = (active.concat(), arrays.collect::<Vec<_>>().join("\n"));
        let time = self.time;
        format!(
            r#"<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="{order}" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{spacing}">
    <FieldData>
      <DataArray type="Float64" Name="TimeValue" NumberOfTuples="1" format="ascii">{time:?}</DataArray>
    </FieldData>
    <Piece Extent="{extent}">
      <PointData{active}>
{arrays}
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
_"#
        )
    }
}

fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Bool | Type::U8 => "UInt8",
        Type::I32 => "Int32",
        Type::U32 => "UInt32",
        Type::I64 => "Int64",
        Type::U64 => "UInt64",
        Type::F32 => "Float32",
        Type::F64 => "Float64",
        ty => unreachable!("a field cannot have the type {ty}"),
    }
}
