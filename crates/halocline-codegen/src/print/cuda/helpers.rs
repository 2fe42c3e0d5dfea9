//! The device functions that CUDA text defines when it needs them.

use crate::kernel::statement::AtomicOp;
use crate::print::prelude::{Prelude, unsigned};
use crate::{Type, Value};

/// Defines `flush` and `flushf`. With `--ftz=true` the hardware does the work of the second.
pub(super) fn define_flush(prelude: &mut Prelude) {
    let [double, single] = [Type::F64, Type::F32].map(|ty| prelude.ty(ty));
    let least = prelude.constant(Value::from(f64::MIN_POSITIVE));
    let body = format!("return fabs(x) < {least} ? copysign(0.0, x) : x;");
    prelude.function(&double, "flush", &format!("{double} x"), &body);
    let least = prelude.constant(Value::from(f32::MIN_POSITIVE));
    let body = format!(
        "\n#ifdef HALOCLINE_FTZ\n    return x;\n#else\n    \
         return fabsf(x) < {least} ? copysignf(0.0f, x) : x;\n#endif\n"
    );
    prelude.function(&single, "flushf", &format!("{single} x"), &body);
}

/// `fault(record, site, array, first, count, len)` fills the record if it is the first to try,
/// and returns false. [`Kernel::fault`](crate::Kernel::fault) reads the record.
fn fault(prelude: &mut Prelude) -> String {
    prelude.function(
        "bool",
        "fault",
        "u64 *record, u64 site, u64 array, i64 first, i64 count, i64 len",
        "if (atomicCAS(record, 0ull, site + 1) == 0) \
         { record[1] = array; record[2] = first; record[3] = count; record[4] = len; } return false;",
    )
}

/// `inside(record, site, array, index, len)`.
pub(super) fn inside(prelude: &mut Prelude) -> String {
    let fault = fault(prelude);
    prelude.function(
        "bool",
        "inside",
        "u64 *record, u64 site, u64 array, i64 index, i64 len",
        &format!("return (u64)index < (u64)len || {fault}(record, site, array, index, 1, len);"),
    )
}

/// `copyable(record, site, array, base, first, count, len, size, alignment)`.
pub(super) fn copyable(prelude: &mut Prelude) -> String {
    let fault = fault(prelude);
    prelude.function(
        "bool",
        "copyable",
        "u64 *record, u64 site, u64 array, const void *base, i64 first, i64 count, i64 len, u64 size, u64 alignment",
        &format!(
            "return ((u64)first <= (u64)len && (u64)count <= (u64)(len - first) \
             && (((u64)base + first * size) | count * size) % alignment == 0) \
             || {fault}(record, site, array, first, count, len);"
        ),
    )
}

/// A function of an address and the operands that returns the old value. CUDA lacks some
/// overloads, which go through the unsigned type of the same size.
pub(super) fn atomic(prelude: &mut Prelude, op: AtomicOp, ty: Type) -> String {
    let (t, u) = (prelude.ty(ty), prelude.ty(unsigned(ty)));
    let builtin = match op {
        AtomicOp::Exchange => "atomicExch".to_owned(),
        AtomicOp::CompareExchange => "atomicCAS".to_owned(),
        _ => format!("atomic{op:?}"),
    };
    let pun = format!("union {{ {t} value; {u} bits; }}");
    let body = match op {
        AtomicOp::Min | AtomicOp::Max if ty.is_float() => {
            let order = if op == AtomicOp::Min { '<' } else { '>' };
            // The first guess is as good as any: a failed swap returns what is there.
            format!(
                "{pun} old = {{x}}, wanted; for (;;) {{ \
                 wanted.value = old.value {order} x || old.value != old.value ? old.value : x; \
                 const {u} found = atomicCAS(({u} *)at, old.bits, wanted.bits); \
                 if (found == old.bits) return old.value; old.bits = found; }}"
            )
        }
        AtomicOp::Exchange if ty.is_float() => {
            format!(
                "{pun} word = {{x}}; word.bits = atomicExch(({u} *)at, word.bits); return word.value;"
            )
        }
        AtomicOp::CompareExchange => {
            format!("return ({t})atomicCAS(({u} *)at, ({u})expected, ({u})x);")
        }
        _ if ty.is_float() || matches!(op, AtomicOp::Min | AtomicOp::Max) => {
            format!("return {builtin}(at, x);")
        }
        _ => format!("return ({t}){builtin}(({u} *)at, ({u})x);"),
    };
    let arguments = match op {
        AtomicOp::CompareExchange => format!("{t} *at, {t} expected, {t} x"),
        _ => format!("{t} *at, {t} x"),
    };
    prelude.function(
        &t,
        &format!("atomic_{op:?}_{t}").to_lowercase(),
        &arguments,
        &body,
    )
}
