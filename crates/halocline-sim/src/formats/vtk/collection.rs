//! The `.pvd` file that lists the frames of a time series, which is replaced whole after each.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::escape;
use crate::formats::Staged;
use crate::formats::error::{Cause, FileError, naming, require_regular};

const OPENING: &str = r#"<?xml version="1.0"?>
<!-- halocline time series, version 1 -->
<VTKFile type="Collection" version="1.0">
  <Collection>
"#;
const CLOSING: &str = "  </Collection>\n</VTKFile>\n";
const ENTRY: &str = r#"    <DataSet timestep=""#;

/// The time of each frame, and its lines in the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Collection(Vec<(f64, String)>);

impl Collection {
    /// The frames before `time` in a file that we wrote, or none if there is no file.
    pub(crate) fn read_before(path: &Path, time: f64) -> Result<Self, FileError> {
        naming(path, || {
            match fs::metadata(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
                metadata => require_regular(&metadata?)?,
            }
            let frames = String::from_utf8(fs::read(path)?).ok();
            let frames = frames.and_then(|text| Self::parse(&text));
            let mut frames = frames.ok_or(Cause::ForeignCollection)?;
            frames.0.retain(|&(earlier, _)| earlier < time);
            Ok(frames)
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let mut frames: Vec<(f64, String)> = Vec::new();
        let entries = text.strip_prefix(OPENING)?.strip_suffix(CLOSING)?;
        for line in entries.split_inclusive('\n') {
            let time: f64 = line.strip_prefix(ENTRY)?.split_once('"')?.0.parse().ok()?;
            match frames.last_mut() {
                Some((last, lines)) if *last == time => lines.push_str(line),
                Some((last, _)) if *last > time => return None,
                _ => frames.push((time, line.to_owned())),
            }
        }
        Some(Self(frames))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a frame, given the name of each of its parts and its file, relative to ours.
    pub(crate) fn push(&mut self, time: f64, parts: &[(String, String)]) {
        let line = |(part, (name, file)): (usize, &(String, String))| {
            let (name, file) = (escape(name), escape(file));
            format!("{ENTRY}{time:?}\" part=\"{part}\" name=\"{name}\" file=\"{file}\"/>\n")
        };
        self.0
            .push((time, parts.iter().enumerate().map(line).collect()));
    }

    pub(crate) fn write(&self, path: &Path) -> Result<(), FileError> {
        let entries: String = self.0.iter().map(|(_, lines)| lines.as_str()).collect();
        let mut staged = Staged::create(path)?;
        staged.append([OPENING, &entries, CLOSING].concat().as_bytes())?;
        staged.commit()
    }
}
