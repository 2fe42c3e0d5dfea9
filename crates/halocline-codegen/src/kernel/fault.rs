//! What a checked kernel reports when it skips an access.

use std::fmt;
use std::panic::Location;

use super::Kernel;
use super::statement::Primitive;

/// The first index or copy that a checked kernel found to be wrong while it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    problem: String,
    at: &'static Location<'static>,
}

impl Fault {
    /// The 64-bit words in a fault record. A later release may need more.
    pub const WORDS: usize = 5;

    /// The line of the access.
    pub fn location(&self) -> &'static Location<'static> {
        self.at
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.problem)
    }
}

impl std::error::Error for Fault {}

impl Kernel {
    /// Reads the record that this kernel's checked form was given, after it has run. `None` if
    /// there was no fault, or if `record` is not [`Fault::WORDS`] long.
    pub fn fault(&self, record: &[u64]) -> Option<Fault> {
        let record: &[u64; Fault::WORDS] = record.try_into().ok()?;
        let &(primitive, at) = self
            .sites
            .get(usize::try_from(record[0]).ok()?.checked_sub(1)?)?;
        let array = self.parameters.get(usize::try_from(record[1]).ok()?)?;
        let (name, [first, count, len]) = (
            &array.name,
            [2, 3, 4].map(|word| i128::from(record[word] as i64)),
        );
        let problem = match primitive {
            Primitive::Copy {
                alignment: Some(alignment),
                ..
            } if first >= 0 && count >= 0 && first + count <= len => format!(
                "the copy of elements {first}..{} of `{name}`, each of {} bytes, is not aligned to {alignment} bytes",
                first + count,
                array.ty.size(),
            ),
            Primitive::Copy { .. } => format!(
                "the copy of elements {first}..{} is outside `{name}`, which has {len}",
                first + count
            ),
            _ => format!("index {first} is outside `{name}`, which has {len} elements"),
        };
        Some(Fault { problem, at })
    }
}
