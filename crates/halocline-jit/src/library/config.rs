//! The keys of a kernel library.

use std::collections::BTreeMap;
use std::fmt;

/// Names with values, which pick one kernel of a [`Library`](crate::Library). Order does not
/// matter. Values are compared as text, so `4` and `"4"` are the same.
///
/// ```
/// use halocline_jit::Config;
///
/// let config = Config::new().with("precision", "f32").with("order", 4);
/// assert_eq!(config, Config::from([("order", "4"), ("precision", "f32")]));
/// assert_eq!(config.to_string(), "{order=4, precision=f32}");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Config(BTreeMap<String, String>);

impl Config {
    /// The configuration with no names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `name` to `value`.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl fmt::Display) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// The value of `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: Into<String>, V: fmt::Display> FromIterator<(N, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        pairs
            .into_iter()
            .fold(Self::new(), |config, (name, value)| {
                config.with(name, value)
            })
    }
}

impl<N: Into<String>, V: fmt::Display, const COUNT: usize> From<[(N, V); COUNT]> for Config {
    fn from(pairs: [(N, V); COUNT]) -> Self {
        pairs.into_iter().collect()
    }
}

impl From<&Config> for Config {
    fn from(config: &Config) -> Self {
        config.clone()
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        write!(f, "{{{}}}", pairs.join(", "))
    }
}

/// A configuration in a manifest. The public type has no `serde` traits, which it would have to keep.
pub(super) mod stored {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Config;

    pub fn serialize<S: Serializer>(config: &Config, to: S) -> Result<S::Ok, S::Error> {
        config.0.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Config, D::Error> {
        Deserialize::deserialize(from).map(Config)
    }
}
