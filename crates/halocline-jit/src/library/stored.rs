//! A signature as format 1 stores it. These types are the format: [`Signature`] may change freely.

use halocline_codegen::{MAX_REACH, Type, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ArraySpec, ScalarSpec, Signature};

const TYPES: [(Type, &str); 8] = [
    (Type::Bool, "bool"),
    (Type::U8, "u8"),
    (Type::I32, "i32"),
    (Type::U32, "u32"),
    (Type::I64, "i64"),
    (Type::U64, "u64"),
    (Type::F32, "f32"),
    (Type::F64, "f64"),
];

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    name: String,
    ndim: usize,
    arrays: Vec<Array>,
    scalars: Vec<Scalar>,
}

#[derive(Serialize, Deserialize)]
struct Array {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    axes: [bool; 3],
    reach: [[i64; 2]; 3],
    written: bool,
    strides: Option<[i64; 3]>,
}

#[derive(Serialize, Deserialize)]
struct Scalar {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    default: Option<Number>,
}

/// A value as text for people, and as bits, which alone are read back.
#[derive(Serialize, Deserialize)]
struct Number {
    text: String,
    bits: String,
}

pub(super) fn serialize<S: Serializer>(signature: &Signature, to: S) -> Result<S::Ok, S::Error> {
    Stored::new(signature).serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Signature, D::Error> {
    let stored = Stored::deserialize(from)?;
    let name = stored.name.clone();
    let senseless = || de::Error::custom(format!("the signature of `{name}` makes no sense"));
    stored.check().ok_or_else(senseless)
}

fn type_name(ty: Type) -> String {
    let known = TYPES.into_iter().find(|&(known, _)| known == ty);
    known.expect("each type has a stored name").1.to_owned()
}

fn named_type(name: &str) -> Option<Type> {
    Some(TYPES.into_iter().find(|&(_, known)| known == name)?.0)
}

impl Stored {
    pub fn new(signature: &Signature) -> Self {
        let array = |spec: &ArraySpec| Array {
            name: spec.name.clone(),
            ty: type_name(spec.element),
            axes: spec.axes,
            reach: spec.reach,
            written: spec.written,
            strides: spec.strides,
        };
        let scalar = |spec: &ScalarSpec| Scalar {
            name: spec.name.clone(),
            ty: type_name(spec.element),
            default: spec.default.map(|value| Number {
                text: value.to_string(),
                bits: format!("{:#x}", value.bits()),
            }),
        };
        Self {
            name: signature.name.clone(),
            ndim: signature.ndim,
            arrays: signature.arrays.iter().map(array).collect(),
            scalars: signature.scalars.iter().map(scalar).collect(),
        }
    }

    /// The signature, if it could have come from a stencil.
    fn check(self) -> Option<Signature> {
        let padding = (1..=3).contains(&self.ndim).then(|| 3 - self.ndim)?;
        let far = MAX_REACH as i64;
        let array = |it: Array| {
            let is_near = |&[low, high]: &[i64; 2]| -far <= low && low <= high && high <= far;
            let is_sound = !it.axes[..padding].contains(&true) && it.reach.iter().all(is_near);
            is_sound.then_some(ArraySpec {
                name: it.name,
                element: named_type(&it.ty)?,
                axes: it.axes,
                reach: it.reach,
                written: it.written,
                strides: it.strides,
            })
        };
        let scalar = |it: Scalar| {
            let element = named_type(&it.ty)?;
            let bits = match it.default {
                Some(number) => {
                    Some(u64::from_str_radix(number.bits.strip_prefix("0x")?, 16).ok()?)
                }
                None => None,
            };
            Some(ScalarSpec {
                name: it.name,
                element,
                default: bits.map(|bits| Value::from_bits(element, bits)),
            })
        };
        Some(Signature {
            name: self.name,
            ndim: self.ndim,
            arrays: self.arrays.into_iter().map(array).collect::<Option<_>>()?,
            scalars: self
                .scalars
                .into_iter()
                .map(scalar)
                .collect::<Option<_>>()?,
        })
    }
}
