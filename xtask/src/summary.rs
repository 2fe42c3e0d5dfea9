//! The line of `key=value` pairs that closes the output of every example and benchmark.

use anyhow::{Context, Result, ensure};

/// The pairs of a program's closing line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary(Vec<(String, String)>);

impl Summary {
    /// Reads the last line of `stdout`, skipping words that are not pairs.
    ///
    /// An earlier line with the same keys is an error. It is how a launcher of the wrong MPI
    /// shows: it starts N jobs of one rank each, and each prints its own result.
    pub fn parse(stdout: &str) -> Result<Self> {
        let mut lines = stdout.trim_end().lines().map(Self::of_line);
        let last = lines.next_back().filter(|line| !line.0.is_empty());
        let last = last.context("the output does not end with a line of key=value pairs")?;
        ensure!(
            !lines.any(|line| line.keys().eq(last.keys())),
            "the closing line was printed more than once"
        );
        Ok(last)
    }

    fn of_line(line: &str) -> Self {
        let pairs = line.split_whitespace().filter_map(|w| w.split_once('='));
        Self(pairs.map(|(k, v)| (k.to_owned(), v.to_owned())).collect())
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(key, _)| key)
    }

    /// The value of `key`, as printed.
    pub fn text(&self, key: &str) -> Result<&str> {
        let pair = self.0.iter().find(|(name, _)| name == key);
        pair.map(|(_, value)| value.as_str())
            .with_context(|| format!("the closing line has no `{key}=`"))
    }

    /// The value of `key`, as a number.
    pub fn number(&self, key: &str) -> Result<f64> {
        let text = self.text(key)?;
        text.parse()
            .with_context(|| format!("`{key}={text}` is not a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_last_line() {
        let summary = Summary::parse("mlups=1\nplain heat3d mlups=12 checksum=1.5e3\n\n").unwrap();
        assert_eq!(summary.number("mlups").unwrap(), 12.0);
        assert_eq!(summary.text("checksum").unwrap(), "1.5e3");
        assert!(summary.text("plain").is_err());
    }

    #[test]
    fn refuses_a_missing_or_repeated_line() {
        for stdout in ["", "sum=1\ndone\n", "sum=1 mlups=2\nsum=1 mlups=3\n"] {
            assert!(Summary::parse(stdout).is_err(), "{stdout:?}");
        }
    }
}
