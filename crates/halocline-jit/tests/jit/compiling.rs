//! Compilers, their targets, and what may go wrong between a stencil and a loaded kernel.

use std::hint::black_box;

use halocline_jit::codegen::{Stencil, laplacian};
use halocline_jit::{Compiler, Error, Library, LibraryBuilder};
use tempfile::TempDir;

use crate::support::{
    Cold, Wrapper, assert_fails, assert_says, compilers, factor_of, files, scale,
};

fn heat() -> Stencil {
    Stencil::build("heat", 3, |k| {
        let u = k.load::<f64>("u");
        k.store("next", u + 0.1 * laplacian(u, 2));
    })
    .unwrap()
}

#[test]
fn a_failure_holds_the_command_and_its_output() {
    for (compiler, name) in compilers().into_iter().zip(["gcc", "clang"]) {
        let broken = Cold::with(
            compiler
                .clone()
                .env("LC_ALL", "C")
                .flag("-Ddouble=two words"),
        );
        let Err(Error::CompilerFailed {
            command, output, ..
        }) = broken.compile(&heat())
        else {
            panic!("{name} compiled nonsense");
        };
        assert_says(
            &command,
            &[
                &format!("LC_ALL=C {name} -O2"),
                "'-Ddouble=two words'",
                "kernel.c",
            ],
        );
        assert_says(&output, &["kernel.c", "error"]);
        assert_fails(
            Cold::with(compiler).for_cpu_named("pentium-99"),
            &["-march=pentium-99"],
        );
    }
    let attempt = |compiler| Cold::with(compiler).compile(&heat());
    assert_fails(
        attempt(Compiler::command("no-such-cc")),
        &["command: no-such-cc -O2", "not found"],
    );
    assert_fails(
        attempt(Compiler::command("/dev/null")),
        &["command: /dev/null -O2", "denied"],
    );
    assert_fails(
        attempt(Compiler::command("false")),
        &["command: false -O2", "exit status: 1"],
    );
    assert_fails(
        attempt(Compiler::command("true")),
        &["command: true -O2", "as a C compiler does"],
    );
    let idle = Wrapper::new("case $* in *-shared*) exit;; esac; exec gcc \"$@\"");
    assert_fails(attempt(idle.compiler()), &["-shared", "no output file"]);
}

impl Cold {
    fn for_cpu_named(&self, name: &str) -> Result<halocline_jit::CpuKernel, Error> {
        (**self).clone().for_cpu(name).compile(&scale(2.0))
    }
}

#[test]
fn a_command_gets_its_own_environment() {
    let wrapper = Wrapper::new("exec $REAL_COMPILER \"$@\"");
    let jit = Cold::with(wrapper.compiler().env("REAL_COMPILER", "clang"));
    assert_says(jit.compiler_version().unwrap(), &["clang version"]);
    assert_eq!(factor_of(&jit.compile(&scale(2.0)).unwrap()), 2.0);
}

#[test]
fn a_lazy_kernel_compiles_on_first_use_and_once() {
    let wrapper = Wrapper::new("[ -e \"$HERE/licence\" ] && exec gcc \"$@\"");
    let jit = Cold::with(wrapper.compiler());
    let lazy = jit.lazy(scale(2.0));
    assert_eq!((wrapper.runs(), lazy.is_compiled()), (0, false));
    assert_fails(lazy.bind(), &["exit status: 1"]);
    std::fs::write(wrapper.folder.path().join("licence"), "").unwrap();
    assert_eq!([(); 2].map(|()| factor_of(lazy.get().unwrap())), [2.0; 2]);
    assert_eq!((wrapper.builds(), lazy.is_compiled()), (1, true));
}

#[test]
fn loading_and_calling_leave_the_floating_point_mode_alone() {
    for compiler in compilers() {
        // Older compilers link this in for -ffast-math. Its initialiser turns on flushing.
        let asked = std::process::Command::new("gcc")
            .arg("-print-file-name=crtfastmath.o")
            .output();
        let start_up = String::from_utf8(asked.unwrap().stdout).unwrap();
        let wrapper_flags = compiler
            .flag("-ffast-math")
            .flag(format!("-Wl,{}", start_up.trim()));
        let kernel = Cold::with(wrapper_flags).compile(&scale(2.0)).unwrap();
        assert_eq!(factor_of(&kernel), 2.0);
        assert_eq!((black_box(f64::MIN_POSITIVE) / 2.0).to_bits(), 1 << 51);
        assert_eq!((black_box(f64::from_bits(1)) * 2.0).to_bits(), 2);
    }
}

#[test]
fn nothing_is_fused_whatever_the_command_asks_for() {
    let stencil = Stencil::build("product", 1, |k| {
        k.store(
            "out",
            k.load::<f64>("a") * k.load::<f64>("b") + k.load::<f64>("c"),
        );
    });
    let (stencil, tiny) = (stencil.unwrap(), 2f64.powi(-30));
    for compiler in compilers() {
        let kernel = Cold::with(compiler.arg("-ffast-math").arg("-ffp-contract=fast"))
            .compile(&stencil)
            .unwrap();
        for row in 1..=67 {
            let [a, b, c, mut out] =
                [1.0 + tiny, 1.0 - tiny, -1.0, 9.0].map(|value| vec![value; row]);
            let call = || kernel.bind().with("a", &a)?.with("b", &b)?.with("c", &c);
            call()
                .unwrap()
                .with("out", &mut out)
                .unwrap()
                .run()
                .unwrap();
            assert_eq!(out, vec![0.0; row]);
        }
    }
}

#[test]
fn awkward_names_are_only_names() -> Result<(), Error> {
    let names = [
        "int",
        "a b",
        "a_b",
        "ü",
        "*/ #include <x>",
        "",
        "\"\\\n??/",
        "k",
        "f64",
        "box",
        "../up",
    ];
    let stencil = Stencil::build("*/ #error", 1, |k| {
        let terms = names.map(|name| k.load::<f64>(name) * k.scalar::<f64>(&format!("{name};")));
        k.store("return", terms.into_iter().sum());
    });
    let stencil = stencil.unwrap();
    for jit in compilers().map(Cold::with) {
        let folder = TempDir::new().unwrap();
        LibraryBuilder::new()
            .add(names.map(|name| (name, name)), &stencil)
            .build(&jit, folder.path())?;
        assert!(
            files(folder.path(), "")
                .iter()
                .all(|file| file.parent() == Some(folder.path()))
        );
        let stored = Library::open(folder.path())?.get(names.map(|name| (name, name)))?;
        for kernel in [jit.compile(&stencil)?, stored] {
            let inputs: Vec<_> = (0..names.len()).map(|n| vec![n as f64; 20]).collect();
            let mut out = vec![0.0; 20];
            let mut binding = kernel.bind().with("return", &mut out)?;
            for (name, input) in names.iter().zip(&inputs) {
                binding = binding
                    .with(name, input)?
                    .with(&format!("{name};"), input[0])?;
            }
            binding.run()?;
            assert_eq!(out, [385.0; 20]);
        }
    }
    Ok(())
}

/// The assembly of the heat kernel, after checking that every operation compiles too.
fn assembly(compiler: Compiler, cpu: &str) -> String {
    let cold = Cold::with(compiler.flag("-Werror"));
    let jit = cold.clone().for_cpu(cpu);
    for ty in crate::oracle::TYPES {
        jit.assembly(&jit.source(&crate::oracle::every_operation(ty)).unwrap())
            .unwrap();
    }
    jit.assembly(&jit.source(&heat()).unwrap()).unwrap()
}

fn uses(assembly: &str, instruction: &str, register: &str) -> bool {
    assembly
        .lines()
        .any(|line| line.contains(instruction) && line.contains(register))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_code_is_vectorised_for_avx_512() {
    for compiler in compilers() {
        assert!(uses(&assembly(compiler, "skylake-avx512"), "vaddpd", "zmm"));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_code_is_vectorised_for_avx2() {
    for jit in compilers().map(Cold::with) {
        let jit = jit.clone().for_cpu("x86-64-v3");
        let assembly = jit.assembly(&jit.source(&heat()).unwrap()).unwrap();
        assert!(uses(&assembly, "vaddpd", "ymm") && !assembly.contains("zmm"));
    }
}

#[test]
fn the_code_is_vectorised_for_aarch64() {
    for compiler in [
        Compiler::command("aarch64-linux-gnu-gcc"),
        Compiler::clang().arg("--target=aarch64-linux-gnu"),
    ] {
        assert!(uses(&assembly(compiler, "neoverse-n1"), "fadd", ".2d"));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_for_another_cpu_is_never_run() {
    for jit in compilers().map(Cold::with) {
        // No CPU has both Knights Landing's extensions and Bulldozer's.
        let refusals = ["knl", "bdver2"].map(|cpu| jit.for_cpu_named(cpu).err());
        assert!(
            refusals
                .iter()
                .any(|refusal| matches!(refusal, Some(Error::WrongCpu { .. })))
        );
    }
    let cross = Cold::with(Compiler::command("aarch64-linux-gnu-gcc"));
    assert_fails(
        cross.compile(&heat()),
        &["`heat` cannot run here", "aarch64", "x86_64"],
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_compiler_that_sees_another_cpu_than_the_process_is_overruled() {
    // As under valgrind, or with a compiler that runs on another machine.
    let wrapper =
        Wrapper::new("exec gcc $(echo \"$@\" | sed 's/-march=native/-mxop -mavx512ifma/')");
    let jit = Cold::with(wrapper.compiler());
    assert_eq!(factor_of(&jit.compile(&scale(2.0)).unwrap()), 2.0);
    let log = std::fs::read_to_string(wrapper.folder.path().join("log")).unwrap();
    assert_says(log.lines().last().unwrap(), &["-march=x86-64", "-shared"]);
}
