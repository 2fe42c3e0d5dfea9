//! Compiles the few lines of C that export what bindgen cannot read from `mpi.h`.

fn main() {
    println!("cargo::rerun-if-changed=src/sys/shim.c");
    // The same probe as mpi-sys, so that both see the same `mpi.h`.
    let library = build_probe_mpi::probe().unwrap_or_else(|reasons| {
        let reasons: Vec<_> = reasons.iter().map(ToString::to_string).collect();
        panic!("no MPI library was found:\n{}", reasons.join("\n"))
    });
    let mut build = cc::Build::new();
    match &library.mpicc {
        Some(mpicc) => build.compiler(mpicc),
        None => build.includes(&library.include_paths),
    };
    build.file("src/sys/shim.c").compile("halocline_rma_shim");
}
