//! A stencil with the choices that turn it into one kernel.

use halocline_codegen::{COptions, Stencil};

use crate::{Error, Signature};

/// The source and the signature both come from here, so the check knows what the code assumes.
#[derive(Clone)]
pub(crate) struct Recipe<'a> {
    pub stencil: &'a Stencil,
    pub signature: Signature,
}

/// C source, and the symbol of its function.
pub(crate) struct Printed {
    pub source: String,
    pub symbol: String,
}

impl<'a> Recipe<'a> {
    /// For arrays of any strides.
    pub fn general(stencil: &'a Stencil) -> Self {
        Self {
            stencil,
            signature: Signature::new(stencil),
        }
    }

    pub fn with_strides(stencil: &'a Stencil, strides: &[[i64; 3]]) -> Result<Self, Error> {
        let mut signature = Signature::new(stencil);
        let (wanted, given) = (signature.arrays.len(), strides.len());
        if wanted != given {
            return Err(signature.call_error(format!(
                "it takes {wanted} arrays, but strides were given for {given}"
            )));
        }
        for (spec, strides) in signature.arrays.iter_mut().zip(strides) {
            spec.strides =
                Some([0, 1, 2].map(|axis| if spec.axes[axis] { strides[axis] } else { 0 }));
        }
        Ok(Self { stencil, signature })
    }

    /// The strides of every array, if they are fixed.
    pub fn strides(&self) -> Option<Vec<[i64; 3]>> {
        self.signature
            .arrays
            .iter()
            .map(|spec| spec.strides)
            .collect()
    }

    /// As the only kernel of its shared object.
    pub fn print(&self, vector_bytes: usize) -> Printed {
        self.print_as("kernel", vector_bytes)
    }

    pub fn print_as(&self, function: &str, vector_bytes: usize) -> Printed {
        let mut options = COptions::new()
            .function(function)
            .vector_bytes(vector_bytes);
        for (array, strides) in self.strides().into_iter().flatten().enumerate() {
            options = options.strides(array, strides);
        }
        Printed {
            source: self.stencil.to_c(&options),
            symbol: options.symbol(),
        }
    }
}
