//! Set-up, tests, linters and benchmarks of the workspace.
