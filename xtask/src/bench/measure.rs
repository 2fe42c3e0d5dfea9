//! Alternating runs and their statistics.
//!
//! A machine's speed drifts over minutes. So contenders take turns, and a ratio is the median of
//! the ratios within each round.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::resident::Resident;
use crate::cargo::{Cargo, Program};
use crate::mpi::Mpi;
use crate::summary::Summary;
use crate::{process, system, workspace};

/// No single run of a benchmark may take longer.
const LIMIT: Duration = Duration::from_secs(600);

/// Builds the binary `name` of `halocline-benches` in release mode, against `mpi` if given.
pub fn build_ours(name: &str, mpi: Option<Mpi>) -> Result<PathBuf> {
    let program = Program::bin("halocline-benches", name);
    let built = Cargo::new(mpi)?.build(std::slice::from_ref(&program), &["--release"])?;
    Ok(built.path(&program)?.to_owned())
}

/// The path of `file` in `benches/peers/`.
pub fn peer_source(file: &str) -> PathBuf {
    workspace::root().join("benches/peers").join(file)
}

/// Compiles a C file of `benches/peers/` for this CPU. `flags` come last, so they may name libraries.
pub fn build_peer(compiler: impl AsRef<Path>, file: &str, flags: &[&str]) -> Result<PathBuf> {
    system::require(&[system::COMPILERS])?;
    let folder = workspace::target().join("peers");
    std::fs::create_dir_all(&folder)?;
    // Each set of flags gets its own executable, so that variants can be compared.
    let variant = flags
        .concat()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let executable = folder.join(format!("{}{variant}", file.trim_end_matches(".c")));
    let mut command = Command::new(compiler.as_ref());
    command
        .args(["-O3", "-march=native", "-o"])
        .arg(&executable);
    process::run(command.arg(peer_source(file)).args(flags))?;
    Ok(executable)
}

/// A program that takes part in a comparison, with the results of its runs so far.
#[derive(Debug)]
pub struct Contender {
    name: String,
    command: Command,
    /// The process, if it stays alive between runs.
    resident: Option<Resident>,
    runs: Vec<Summary>,
}

impl Contender {
    /// A contender whose `command` ends its output with a line of `key=value` pairs.
    pub fn new(name: impl Into<String>, command: Command) -> Self {
        Self {
            name: name.into(),
            command,
            resident: None,
            runs: Vec::new(),
        }
    }

    /// A contender that is slow to start, and so stays alive between runs. It must answer each
    /// line of its standard input with one run and one line of `key=value` pairs.
    pub fn resident(name: impl Into<String>, mut command: Command) -> Result<Self> {
        let resident = Some(Resident::start(&mut command)?);
        Ok(Self {
            resident,
            ..Self::new(name, command)
        })
    }

    /// Its name in tables.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs it once, without recording the result.
    pub fn trial(&mut self) -> Result<Summary> {
        let summary = match &mut self.resident {
            Some(resident) => resident.ask(LIMIT).and_then(|line| Summary::parse(&line)),
            None => process::capture(&mut self.command, LIMIT)
                .and_then(|output| output.success()?.summary()),
        };
        summary.with_context(|| self.name.clone())
    }

    /// The closing lines of its recorded runs.
    pub fn runs(&self) -> &[Summary] {
        &self.runs
    }

    /// The value of `key` in each recorded run.
    pub fn samples(&self, key: &str) -> Result<Samples> {
        ensure!(!self.runs.is_empty(), "{} has not run", self.name);
        let values: Result<_> = self.runs.iter().map(|run| run.number(key)).collect();
        values.map(Samples).with_context(|| self.name.clone())
    }
}

/// Runs each contender once a round, and each round starts one contender further on.
pub fn alternate(contenders: &mut [Contender], rounds: usize) -> Result<()> {
    let count = contenders.len();
    for round in 0..rounds {
        for turn in 0..count {
            let contender = &mut contenders[(round + turn) % count];
            let summary = contender.trial()?;
            contender.runs.push(summary);
        }
    }
    Ok(())
}

/// One measurement for each round. It prints as `median ±spread%`, to the precision asked for.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// The measurements, in the order of the rounds.
    pub fn values(&self) -> &[f64] {
        &self.0
    }

    /// The median.
    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// Half the range, as a share of the median.
    pub fn spread(&self) -> f64 {
        let sorted = self.sorted();
        (sorted[sorted.len() - 1] - sorted[0]) / 2.0 / self.median()
    }

    /// These measurements divided by `other`'s of the same round.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(
            f,
            "{:.digits$} ±{:.0}%",
            self.median(),
            100.0 * self.spread()
        )
    }
}

/// Lays out `rows` under `header` as a Markdown table that also reads well on a terminal.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<String> = header.iter().map(|&title| title.to_owned()).collect();
    let width = |column: usize| {
        let cells = rows.iter().chain([&header]).map(|row| &row[column]);
        cells.map(|cell| cell.chars().count()).fold(3, usize::max)
    };
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    [&header, &rule].into_iter().chain(rows).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics() {
        assert_eq!(Samples(vec![9.0, 1.0, 4.0]).median(), 4.0);
        assert_eq!(format!("{:.1}", Samples(vec![11.0, 9.0])), "10.0 ±10%");
        // The machine slows down in the second round, and the ratio does not notice.
        let ratio = Samples(vec![8.0, 4.0]).over(&Samples(vec![4.0, 2.0]));
        assert_eq!(ratio.to_string(), "2.00 ±0%");
    }

    #[test]
    fn columns_line_up() {
        let rows = [vec!["heat 64³".to_owned(), "1".to_owned()]];
        let expected = "| Work     | x   |\n| -------- | --- |\n| heat 64³ | 1   |\n";
        assert_eq!(table(&["Work", "x"], &rows), expected);
    }
}
