//! Asking a compiler what it is and what it targets, and building with the answer.
//!
//! The answer is cached with the size and time of every program that took part in it, those
//! behind a wrapper included. A warm start checks those files and starts no process.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Compiler;
use crate::cache::{Cache, Entry, Key};
use crate::cpu::{Host, InstructionSet};
use crate::{Error, files};

/// The names of a kernel's files in its cache entry.
const SOURCE: &str = "kernel.c";
pub(crate) const SHARED_OBJECT: &str = "kernel.so";
const ANSWER: &str = "compiler.json";

/// The order matters: `-fno-fast-math`, which undoes a wrapper's flags and icx's default, also
/// resets the two that follow it.
const FLAGS: [&str; 6] = [
    "-O2",
    "-fPIC",
    "-Wno-psabi",
    "-fno-fast-math",
    "-ffp-contract=off",
    "-fno-math-errno",
];
/// icx would otherwise flush subnormals, and link libraries that compute nodes may not have.
const INTEL_FLAGS: [&str; 3] = [
    "-no-ftz",
    "-no-intel-lib",
    "-Wno-unused-command-line-argument",
];

/// Variables by which drivers, MPI wrappers and module systems pick the real compiler.
const STEERING: [&str; 13] = [
    "PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "CCC_OVERRIDE_OPTIONS",
    "CCACHE_COMPILER",
    "OMPI_CC",
    "MPICH_CC",
    "I_MPI_CC",
    "LOADEDMODULES",
    "PE_ENV",
    "CRAY_CPU_TARGET",
    "NIX_CFLAGS_COMPILE",
    "DEVELOPER_DIR",
];

/// A compiler whose version and target are known.
#[derive(Clone, Debug)]
pub(crate) struct Toolchain {
    compiler: Compiler,
    answer: Answer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Answer {
    version: String,
    /// halocline's own flags, those for the CPU included.
    flags: Vec<String>,
    needs: InstructionSet,
    /// A hash of every predefined macro, which covers features that we have no name for.
    macros: String,
    programs: BTreeMap<PathBuf, Option<Stamp>>,
}

/// Size and time of change. Inode numbers are left out: they differ between identical nodes.
type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.len(), file.mtime(), file.mtime_nsec()))
}

fn parse(entry: &Entry) -> Option<Answer> {
    serde_json::from_slice(entry.file(ANSWER).ok()?).ok()
}

/// A key over the command as the user gave it.
fn command_key(kind: &str, compiler: &Compiler, flags: &[String]) -> Key {
    let variables = compiler.env.iter().flat_map(|(name, value)| [name, value]);
    Key::new(kind)
        .with_all(compiler.words(flags, &[]).map(OsStr::as_encoded_bytes))
        .with_all(variables.map(|word| word.as_encoded_bytes()))
}

/// The flags that may select `cpu` (or the host), best first.
fn cpu_flags(cpu: Option<&str>, host: &Host) -> Vec<Option<String>> {
    let (march, mcpu) = (
        |name| Some(format!("-march={name}")),
        |name| Some(format!("-mcpu={name}")),
    );
    match cpu {
        // x86 names all CPUs by -march. Arm names chips by -mcpu and architectures by -march.
        Some(name) => vec![march(name), mcpu(name)],
        // Under valgrind or an emulator, the compiler sees a better CPU than this process has.
        None if host.offers.arch == "x86_64" => {
            vec![march("native"), march(host.offers.x86_level()), None]
        }
        None => vec![mcpu("native"), None],
    }
}

fn ask(compiler: &Compiler, cpu_flag: Option<&str>) -> Result<Answer, Error> {
    let mut flags: Vec<String> = FLAGS
        .into_iter()
        .chain(cpu_flag)
        .map(str::to_owned)
        .collect();
    let task = ["-v", "-E", "-dM", "-x", "c", "/dev/null"].map(OsStr::new);
    let output = compiler.run(&flags, &task)?;
    let (macros, log) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    let macros: BTreeSet<_> = macros
        .lines()
        .filter_map(|line| line.strip_prefix("#define "))
        .collect();
    let value = |name: &str| {
        macros
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
    };
    let defined = |name: &str| value(name).is_some();
    let needs = InstructionSet::from_macros(defined);

    // On x86, -mcpu is accepted but only tunes.
    let ignored = needs.arch == "x86_64" && cpu_flag.is_some_and(|flag| flag.starts_with("-mcpu"));
    if !defined("__STDC__") || ignored {
        let status = "it exited with 0 but did not answer as a C compiler does".to_owned();
        return Err(compiler.failed(&flags, &task, &output, status));
    }
    if needs.vector_bytes() == 64 {
        // Tuning for some CPUs would split 64-byte vectors in two.
        flags.push("-mprefer-vector-width=512".to_owned());
    }
    if defined("__INTEL_LLVM_COMPILER") {
        flags.extend(INTEL_FLAGS.map(str::to_owned));
    }
    // The log shows the compiler proper being run: gcc's `cc1`, or `clang -cc1`.
    let proper = log
        .lines()
        .filter(|line| line.starts_with(' ') && line.contains("cc1"));
    let programs =
        proper.filter_map(|line| shlex::split(line)?.into_iter().next().map(PathBuf::from));
    let banner = log
        .lines()
        .find(|line| line.contains(" version ") || line.starts_with("Intel"));
    Ok(Answer {
        version: banner
            .or(value("__VERSION__"))
            .unwrap_or("unknown")
            .trim()
            .to_owned(),
        flags,
        needs,
        macros: Key::new("macros").with_all(&macros).to_string(),
        programs: programs.map(|path| (path.clone(), stamp(&path))).collect(),
    })
}

/// The answer for the first CPU flag that works, or else the outcome of the best flag.
fn ask_in_turn(compiler: &Compiler, cpu: Option<&str>, host: &Host) -> Result<Answer, Error> {
    let mut first = None;
    for flag in cpu_flags(cpu, host) {
        match ask(compiler, flag.as_deref()) {
            Ok(answer) if cpu.is_some() || host.refusal(&answer.needs).is_none() => {
                return Ok(answer);
            }
            // A cross compiler rejects `native`; that its code cannot run here is the real news.
            Ok(answer) => first = Some(Ok(answer)),
            Err(error @ Error::CompilerFailed { .. }) => drop(first.get_or_insert(Err(error))),
            Err(error) => return Err(error),
        }
    }
    first.expect("there is always a flag to try")
}

impl Toolchain {
    /// `compiler` aimed at the named `cpu`, or at `host`.
    pub fn probe(
        compiler: &Compiler,
        cpu: Option<&str>,
        host: &Host,
        cache: &Cache,
    ) -> Result<Self, Error> {
        // A launcher such as ccache names the real compiler in an argument.
        let named = std::iter::once(&compiler.program).chain(&compiler.args);
        let programs = named.filter_map(|word| compiler.locate(word));
        let key = command_key("compiler", compiler, &FLAGS.map(str::to_owned))
            .with(env!("CARGO_PKG_VERSION"))
            .with_all(
                programs.map(|path| format!("{:?}", (fs::canonicalize(&path).ok(), stamp(&path)))),
            )
            .with_all(STEERING.map(|name| {
                compiler
                    .variable(name)
                    .unwrap_or_default()
                    .into_encoded_bytes()
            }))
            .with_all(cpu)
            .with(&host.model)
            .with(&host.offers.arch)
            .with_all(&host.offers.features);
        let unchanged = |answer: Answer| {
            answer
                .programs
                .iter()
                .all(|(path, then)| stamp(path) == *then)
        };
        let entry = cache.get_or_make_if(
            key,
            |entry| parse(entry).is_some_and(unchanged),
            |folder| {
                let answer = ask_in_turn(compiler, cpu, host)?;
                let text = serde_json::to_vec_pretty(&answer).expect("the paths came from text");
                files::write(&folder.join(ANSWER), &text)
            },
        )?;
        Ok(Self {
            compiler: compiler.clone(),
            answer: parse(&entry).expect("the entry was parsed or written just now"),
        })
    }

    pub fn version(&self) -> &str {
        &self.answer.version
    }

    /// What the compiled code needs of a CPU.
    pub fn needs(&self) -> &InstructionSet {
        &self.answer.needs
    }

    /// Every argument that affects the generated code.
    pub fn flags(&self) -> Vec<String> {
        let words = self.compiler.words(&self.answer.flags, &[]).skip(1);
        words
            .map(|word| word.to_string_lossy().into_owned())
            .collect()
    }

    /// The key of `sources` built by this toolchain.
    pub fn key(&self, kind: &str, sources: &[&str]) -> Key {
        command_key(kind, &self.compiler, &self.answer.flags)
            .with(&self.answer.version)
            .with(&self.answer.macros)
            .with(std::env::consts::OS)
            .with_all(sources)
    }

    /// The entry that holds `sources` and the one shared object built from them.
    pub fn shared_object(&self, sources: &[&str], cache: &Cache) -> Result<Entry, Error> {
        cache.get_or_make(self.key("shared object", sources), |folder| {
            let mut paths = Vec::new();
            for (index, source) in sources.iter().enumerate() {
                let name = if index == 0 {
                    SOURCE.to_owned()
                } else {
                    format!("kernel{index}.c")
                };
                paths.push(folder.join(name));
                files::write(&paths[index], source.as_bytes())?;
            }
            self.produce(&folder.join(SHARED_OBJECT), "-shared", &paths, &["-lm"])
        })
    }

    pub fn assembly(&self, source: &str, cache: &Cache) -> Result<String, Error> {
        let entry = cache.get_or_make(self.key("assembly", &[source]), |folder| {
            files::write(&folder.join(SOURCE), source.as_bytes())?;
            self.produce(&folder.join("kernel.s"), "-S", &[folder.join(SOURCE)], &[])
        })?;
        Ok(String::from_utf8_lossy(entry.file("kernel.s")?).into_owned())
    }

    fn produce(
        &self,
        product: &Path,
        mode: &str,
        sources: &[PathBuf],
        libraries: &[&str],
    ) -> Result<(), Error> {
        let mut task = vec![OsStr::new(mode), OsStr::new("-o"), product.as_os_str()];
        task.extend(sources.iter().map(|path| path.as_os_str()));
        task.extend(libraries.iter().map(OsStr::new));
        let output = self.compiler.run(&self.answer.flags, &task)?;
        if fs::metadata(product).is_ok_and(|file| file.len() > 0) {
            return Ok(());
        }
        let status = "it exited with 0 but wrote no output file".to_owned();
        Err(self
            .compiler
            .failed(&self.answer.flags, &task, &output, status))
    }
}
