//! Finding NVRTC and its headers, in toolkits and in NVIDIA's wheels.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};

use super::Nvrtc;
use crate::{Error, env};

/// The files of one copy of NVRTC.
#[derive(Clone, Debug)]
pub(super) struct Install {
    pub library: PathBuf,
    /// The folders in which its headers may be. Some do not exist.
    pub include: Vec<PathBuf>,
}

impl Install {
    pub fn has_headers(&self) -> bool {
        let has = |header: &str| {
            self.include
                .iter()
                .any(|folder| folder.join(header).is_file())
        };
        has("cooperative_groups.h") && has("cuda/barrier")
    }
}

/// The folders to search, in order.
fn places() -> Vec<PathBuf> {
    let list =
        |name| std::env::split_paths(&env::raw(name).unwrap_or_default()).collect::<Vec<_>>();
    let parents = |folders: Vec<PathBuf>| {
        folders
            .into_iter()
            .filter_map(|it| Some(it.parent()?.to_owned()))
    };
    let with_program = |program: &str| {
        let mut folders = list("PATH");
        folders.retain(|folder| folder.join(program).is_file());
        parents(folders)
    };
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];
    let all = (named.into_iter().filter_map(env::raw).map(PathBuf::from))
        .chain(with_program("nvcc"))
        .chain(parents(list("LD_LIBRARY_PATH")))
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from))
        .chain(list("PYTHONPATH"))
        .chain(with_program("python3"))
        .chain(std::env::home_dir().map(|home| home.join(".local")))
        .chain(["/usr/local", "/usr"].map(PathBuf::from));
    let mut places = Vec::new();
    // A relative folder would let the current directory supply code.
    for place in all.filter(|place| place.is_absolute()) {
        if !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

/// The first copy that loads and that `accept` has no objection to. One with headers comes first.
/// The error lists what was searched.
pub(super) fn find(
    places: Vec<PathBuf>,
    accept: impl Fn(&Nvrtc) -> Result<(), String>,
) -> Result<Nvrtc, Vec<String>> {
    let (mut searched, mut bare) = (Vec::new(), None);
    for place in places {
        searched.push(place.display().to_string());
        for install in installs(&place) {
            let (library, has_headers) =
                (install.library.display().to_string(), install.has_headers());
            match Nvrtc::load(install).and_then(|nvrtc| accept(&nvrtc).map(|()| nvrtc)) {
                Ok(nvrtc) if has_headers => return Ok(nvrtc),
                Ok(nvrtc) => bare = bare.or(Some(nvrtc)),
                Err(reason) => searched.push(format!("  {library}: {reason}")),
            }
        }
    }
    bare.ok_or(searched)
}

pub(super) fn missing(searched: Vec<String>) -> Error {
    Error::NvrtcMissing {
        what: "NVRTC",
        searched,
    }
}

/// [`find`] in the folder `HALOCLINE_NVRTC` if that is set, and otherwise in the usual places.
pub(super) fn find_from_env(
    accept: impl Fn(&Nvrtc) -> Result<(), String>,
) -> Result<Nvrtc, Vec<String>> {
    let Some(folder) = env::raw("HALOCLINE_NVRTC") else {
        return find(places(), accept);
    };
    find(vec![folder.into()], accept).map_err(|mut searched| {
        searched[0] += ", the value of HALOCLINE_NVRTC, which replaces all other places";
        searched
    })
}

/// The copies under a toolkit, a Python environment, or a folder of Python packages.
fn installs(place: &Path) -> Vec<Install> {
    let mut packages = vec![place.to_owned()];
    for python in entries(&place.join("lib"), "python3") {
        packages.extend(["site-packages", "dist-packages"].map(|name| python.join(name)));
    }
    let mut roots = vec![place.to_owned()];
    roots.extend(entries(
        &place.join("targets"),
        if ARCH == "aarch64" { "sbsa" } else { ARCH },
    ));
    roots.rotate_left(1);
    for folder in packages {
        roots.extend(["nvidia/cu13", "nvidia/cuda_nvrtc"].map(|name| folder.join(name)));
    }

    let mut installs = Vec::new();
    for root in roots {
        let mut include = vec![root.join("include"), root.join("include/cccl")];
        // The wheels of CUDA 12 each have a folder of their own.
        if let Some(wheels) = root.parent().filter(|_| root.ends_with("cuda_nvrtc")) {
            include = ["cuda_runtime", "cuda_cccl", "cuda_nvcc"]
                .map(|name| wheels.join(name).join("include"))
                .into();
        }
        for name in ["libnvrtc.so.13", "libnvrtc.so.12"] {
            let folders = [
                "lib64".to_owned(),
                "lib".to_owned(),
                format!("lib/{ARCH}-linux-gnu"),
            ];
            let library = folders
                .into_iter()
                .map(|folder| root.join(folder).join(name))
                .find(|it| it.is_file());
            installs.extend(library.map(|library| Install {
                library,
                include: include.clone(),
            }));
        }
    }
    installs
}

/// What `folder` holds under names that start with `prefix`, sorted.
pub(super) fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = (all
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)))
    .map(|entry| entry.path())
    .collect();
    paths.sort();
    paths
}
