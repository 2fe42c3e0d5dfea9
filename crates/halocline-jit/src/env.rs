//! Reading environment variables, with errors that name them.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::Error;

/// The variable's value. An empty one counts as unset, as it does for `CC` in most build tools.
pub(crate) fn raw(variable: &str) -> Option<OsString> {
    std::env::var_os(variable).filter(|value| !value.is_empty())
}

/// The variable's value as `parse` reads it. `expected` completes "it must be ...".
pub(crate) fn parsed<T>(
    variable: &'static str,
    expected: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(value) = raw(variable) else {
        return Ok(None);
    };
    match value.to_str().map(str::trim).and_then(parse) {
        Some(parsed) => Ok(Some(parsed)),
        None => Err(Error::Variable {
            variable,
            value: value.to_string_lossy().into_owned(),
            expected,
        }),
    }
}

/// The folder that the variable names, which need not exist yet.
pub(crate) fn folder(variable: &'static str) -> Result<Option<PathBuf>, Error> {
    match raw(variable).map(PathBuf::from) {
        Some(path) if path.exists() && !path.is_dir() => Err(Error::Variable {
            variable,
            value: path.display().to_string(),
            expected: "a folder",
        }),
        folder => Ok(folder),
    }
}
