//! CPU features: those that this process may use, and those that a compiler was told to use.
//!
//! The tables hold the extensions that compilers emit for plain arithmetic C. Those reached only
//! through intrinsics, such as AES, are left out, so that their absence refuses no kernel.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// An instruction set: what a CPU offers, or what compiled code needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct InstructionSet {
    /// As Rust names it: `x86_64`, `aarch64`, ...
    pub arch: String,
    pub features: BTreeSet<String>,
}

/// The CPU that this process runs on.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub offers: InstructionSet,
    /// Tells apart CPUs that `-march=native` may treat differently.
    pub model: String,
}

/// Each feature with the macro that compilers define for it.
const X86_64: &[(&str, &str)] = &[
    ("sse3", "__SSE3__"),
    ("ssse3", "__SSSE3__"),
    ("sse4.1", "__SSE4_1__"),
    ("sse4.2", "__SSE4_2__"),
    ("sse4a", "__SSE4A__"),
    ("popcnt", "__POPCNT__"),
    ("lzcnt", "__LZCNT__"),
    ("bmi1", "__BMI__"),
    ("bmi2", "__BMI2__"),
    ("tbm", "__TBM__"),
    ("movbe", "__MOVBE__"),
    ("f16c", "__F16C__"),
    ("fma", "__FMA__"),
    ("fma4", "__FMA4__"),
    ("xop", "__XOP__"),
    ("gfni", "__GFNI__"),
    ("avx", "__AVX__"),
    ("avx2", "__AVX2__"),
    ("avxvnni", "__AVXVNNI__"),
    ("avxifma", "__AVXIFMA__"),
    ("avx512f", "__AVX512F__"),
    ("avx512cd", "__AVX512CD__"),
    ("avx512bw", "__AVX512BW__"),
    ("avx512dq", "__AVX512DQ__"),
    ("avx512vl", "__AVX512VL__"),
    ("avx512er", "__AVX512ER__"),
    ("avx512ifma", "__AVX512IFMA__"),
    ("avx512vbmi", "__AVX512VBMI__"),
    ("avx512vbmi2", "__AVX512VBMI2__"),
    ("avx512vnni", "__AVX512VNNI__"),
    ("avx512bitalg", "__AVX512BITALG__"),
    ("avx512vpopcntdq", "__AVX512VPOPCNTDQ__"),
    ("avx512bf16", "__AVX512BF16__"),
    ("avx512fp16", "__AVX512FP16__"),
    ("avx10.2", "__AVX10_2__"),
    ("apxf", "__APX_F__"),
];

const AARCH64: &[(&str, &str)] = &[
    ("neon", "__ARM_NEON"),
    ("lse", "__ARM_FEATURE_ATOMICS"),
    ("rdm", "__ARM_FEATURE_QRDMX"),
    ("fp16", "__ARM_FEATURE_FP16_VECTOR_ARITHMETIC"),
    ("dotprod", "__ARM_FEATURE_DOTPROD"),
    ("fcma", "__ARM_FEATURE_COMPLEX"),
    ("frintts", "__ARM_FEATURE_FRINT"),
    ("sha3", "__ARM_FEATURE_SHA3"),
    ("i8mm", "__ARM_FEATURE_MATMUL_INT8"),
    ("sve", "__ARM_FEATURE_SVE"),
    ("sve2", "__ARM_FEATURE_SVE2"),
];

impl InstructionSet {
    /// What a compiler emits, given the macros that it predefines.
    pub fn from_macros(defined: impl Fn(&str) -> bool) -> Self {
        let (arch, table) = if defined("__x86_64__") {
            ("x86_64", X86_64)
        } else if defined("__aarch64__") {
            ("aarch64", AARCH64)
        } else if defined("__powerpc64__") {
            ("powerpc64", &[][..])
        } else if defined("__riscv") && defined("__LP64__") {
            ("riscv64", &[][..])
        } else {
            (std::env::consts::ARCH, &[][..])
        };
        let used = table.iter().filter(|(_, name)| defined(name));
        Self {
            arch: arch.to_owned(),
            features: used.map(|&(feature, _)| feature.to_owned()).collect(),
        }
    }

    /// The width of the widest vector registers.
    pub fn vector_bytes(&self) -> usize {
        if self.features.contains("avx512f") {
            64
        } else if self.features.contains("avx") {
            32
        } else {
            16
        }
    }

    /// The highest level of the x86-64 psABI within this set, which compilers take as a CPU name.
    pub fn x86_level(&self) -> &'static str {
        let all = |list: &str| list.split(' ').all(|name| self.features.contains(name));
        if !all("sse3 ssse3 sse4.1 sse4.2 popcnt") {
            "x86-64"
        } else if !all("avx avx2 bmi1 bmi2 f16c fma lzcnt movbe") {
            "x86-64-v2"
        } else if !all("avx512f avx512cd avx512bw avx512dq avx512vl") {
            "x86-64-v3"
        } else {
            "x86-64-v4"
        }
    }
}

impl Host {
    pub fn get() -> &'static Self {
        static HOST: LazyLock<Host> = LazyLock::new(|| {
            let (features, model) = detect();
            let offers = InstructionSet {
                arch: std::env::consts::ARCH.to_owned(),
                features: features.into_iter().map(str::to_owned).collect(),
            };
            Host { offers, model }
        });
        &HOST
    }

    /// Why code that needs `set` cannot run here, if it cannot. A feature that this version
    /// does not know counts as missing.
    pub fn refusal(&self, set: &InstructionSet) -> Option<String> {
        if set.arch != self.offers.arch {
            let (theirs, ours) = (&set.arch, &self.offers.arch);
            return Some(format!("it is built for {theirs}, and this CPU is {ours}"));
        }
        let missing = set.features.difference(&self.offers.features);
        let missing = missing.map(String::as_str).collect::<Vec<_>>().join(", ");
        (!missing.is_empty()).then(|| format!("it needs {missing}, which this CPU lacks"))
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! detected {
    ($test:ident: $($feature:tt)*) => {
        [$(($feature, std::arch::$test!($feature))),*]
    };
}

#[cfg(target_arch = "x86_64")]
fn detect() -> (Vec<&'static str>, String) {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    let known = detected!(is_x86_feature_detected:
        "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "bmi1" "bmi2" "tbm" "movbe"
        "f16c" "fma" "gfni" "avx" "avx2" "avxvnni" "avxifma" "avx512f" "avx512cd" "avx512bw"
        "avx512dq" "avx512vl" "avx512er" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni"
        "avx512bitalg" "avx512vpopcntdq" "avx512bf16" "avx512fp16");
    // The standard library cannot yet detect the rest.
    let (vendor, signature) = (__cpuid(0), __cpuid(1).eax);
    let amd = __cpuid(0x8000_0001).ecx;
    let newer = if vendor.eax >= 7 {
        __cpuid_count(7, 1).edx
    } else {
        0
    };
    let bit = |word: u32, bit: u32| word >> bit & 1 == 1 && is_x86_feature_detected!("avx");
    let avx10 = bit(newer, 19) && vendor.eax >= 0x24;
    let others = [
        ("xop", bit(amd, 11)),
        ("fma4", bit(amd, 16)),
        ("apxf", bit(newer, 21)),
        ("avx10.2", avx10 && __cpuid_count(0x24, 0).ebx & 0xff >= 2),
    ];
    let features = known.into_iter().chain(others);
    let features = features.filter_map(|(name, present)| present.then_some(name));
    (
        features.collect(),
        format!("{:x}-{signature:x}", vendor.ebx),
    )
}

#[cfg(target_arch = "aarch64")]
fn detect() -> (Vec<&'static str>, String) {
    let known = detected!(is_aarch64_feature_detected:
        "neon" "lse" "rdm" "fp16" "dotprod" "fcma" "frintts" "sha3" "i8mm" "sve" "sve2");
    let features = known
        .into_iter()
        .filter_map(|(name, present)| present.then_some(name));
    let model =
        std::fs::read_to_string("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    (features.collect(), model.unwrap_or_default())
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detect() -> (Vec<&'static str>, String) {
    (Vec::new(), String::new())
}
