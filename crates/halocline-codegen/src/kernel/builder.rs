//! What the body of [`Kernel::build`] is handed, and the state behind it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::Location;

use super::statement::{At, Body, Builtin, Form, Level, Local, Primitive, Scope, Statement};
use super::{
    AnyExpr, Array, Input, Kernel, Kind, MAX_NESTING, MAX_STATIC_SHARED, Parameter, copy,
    divergence, scopes,
};
use crate::expr::{Brand, Context};
use crate::ir::{Id, Node};
use crate::{Element, Error, Expr, MAX_NODES, Type};

/// Declares a kernel's arguments and adds its statements. Mistakes are returned by
/// [`Kernel::build`].
#[derive(Clone, Copy, Debug)]
pub struct Builder<'k> {
    pub(super) context: &'k Context,
    state: &'k RefCell<State>,
    brand: Brand<'k>,
}

#[derive(Debug, Default)]
struct State {
    parameters: Vec<Parameter>,
    block: Option<([u32; 3], At)>,
    locals: Vec<Local>,
    scopes: Vec<Scope>,
    /// The bodies being built, innermost last.
    open: Vec<Body>,
    sites: Vec<(Primitive, At)>,
    /// The arrays behind reductions and broadcasts, which all those of one type share.
    internal: Vec<usize>,
}

#[track_caller]
pub(super) fn build(name: &str, body: impl for<'k> FnOnce(Builder<'k>)) -> Result<Kernel, Error> {
    let (context, state) = (Context::new(0), RefCell::default());
    let builder = Builder {
        context: &context,
        state: &state,
        brand: PhantomData,
    };
    builder.open(Location::caller());
    body(builder);
    let body = builder.close(Vec::new());
    let State {
        parameters,
        block,
        locals,
        scopes,
        sites,
        ..
    } = state.into_inner();
    let kernel = Kernel {
        name: name.to_owned(),
        parameters,
        block: block.map(|(shape, _)| shape),
        graph: context.finish()?,
        locals,
        body,
        sites,
    };
    if let Some((shape, at)) = block {
        let (threads, tile) = (shape.iter().product::<u32>(), kernel.tile_size());
        if threads % tile != 0 {
            let problem =
                format!("a block of {threads} threads cannot be split into tiles of {tile}");
            return Err(Error::Statement { problem, at });
        }
    }
    check_shared_memory(&kernel)?;
    scopes::check(&kernel, &scopes)?;
    divergence::check(&kernel)?;
    Ok(kernel)
}

/// Reading shared memory that nothing writes would let the compiler assume anything.
fn check_shared_memory(kernel: &Kernel) -> Result<(), Error> {
    let mut written = vec![false; kernel.parameters.len()];
    for primitive in kernel.primitives() {
        if let Primitive::Store { array } | Primitive::Copy { to: array, .. } = primitive {
            written[array] = true;
        }
    }
    for &(primitive, at) in &kernel.sites {
        if let Primitive::Load { array, .. }
        | Primitive::Atomic { array, .. }
        | Primitive::Copy { from: array, .. } = primitive
            && matches!(
                kernel.parameters[array].kind,
                Kind::Shared(_) | Kind::DynamicShared
            )
            && !written[array]
        {
            let problem =
                "this reads shared memory to which nothing is stored; it does not start as zeros";
            return Err(Error::Statement {
                problem: problem.to_owned(),
                at,
            });
        }
    }
    Ok(())
}

impl<'k> Builder<'k> {
    /// The array `name`, which the kernel only reads.
    pub fn input<T: Element>(self, name: &str) -> Input<'k, T> {
        Array::new(self, self.declare_named(name, T::TYPE, Kind::Input))
    }

    /// The array `name`, which the kernel may read and write. It starts with the caller's values.
    pub fn output<T: Element>(self, name: &str) -> Array<'k, T> {
        Array::new(self, self.declare_named(name, T::TYPE, Kind::Output))
    }

    /// The scalar `name`, whose value is given at each launch.
    pub fn scalar<T: Element>(self, name: &str) -> Expr<'k, T> {
        let number = self.declare_named(name, T::TYPE, Kind::Scalar);
        Expr::leaf(self.context, Node::Scalar(number))
    }

    /// `len` elements of global memory, which the launch provides. They start with any values.
    pub fn scratch<T: Element>(self, len: usize) -> Array<'k, T> {
        Array::new(self, self.declare("scratch", T::TYPE, Kind::Scratch(len)))
    }

    /// Like [`scratch`](Self::scratch), with one element for each block of the grid.
    pub fn scratch_per_block<T: Element>(self) -> Array<'k, T> {
        Array::new(
            self,
            self.declare("scratch", T::TYPE, Kind::ScratchPerBlock),
        )
    }

    /// `len` elements of each block's shared memory. They start with any values.
    #[track_caller]
    pub fn shared<T: Element>(self, len: usize) -> Array<'k, T> {
        let array = Array::new(self, self.declare("shared", T::TYPE, Kind::Shared(len)));
        let size = |parameter: &Parameter| match parameter.kind {
            Kind::Shared(len) => (len as u128 * parameter.ty.size() as u128)
                .next_multiple_of(copy::SHARED_ALIGNMENT.into()),
            _ => 0,
        };
        let bytes: u128 = self.state.borrow().parameters.iter().map(size).sum();
        if len == 0 {
            self.refuse("a shared array needs at least one element".to_owned());
        } else if bytes > MAX_STATIC_SHARED as u128 {
            self.refuse(format!(
                "this brings static shared memory to {bytes} bytes, but a block may have \
                 {MAX_STATIC_SHARED}; use `dynamic_shared`"
            ));
        }
        array
    }

    /// The shared array `name`, whose length is given at each launch. It starts with any values.
    pub fn dynamic_shared<T: Element>(self, name: &str) -> Array<'k, T> {
        Array::new(self, self.declare_named(name, T::TYPE, Kind::DynamicShared))
    }

    /// Fixes the threads of a block in x, y and z, for a kernel that is right for one shape only.
    /// The compiler then also knows how many registers it may use.
    #[track_caller]
    pub fn fix_block(self, shape: [u32; 3]) {
        let threads: u128 = shape.iter().map(|&n| u128::from(n)).product();
        let earlier = self
            .state
            .borrow_mut()
            .block
            .replace((shape, Location::caller()));
        if !(1..=1024).contains(&threads) || shape[2] > 64 {
            self.refuse(format!(
                "a block has 1 to 1024 threads, at most 64 of them in z, not {shape:?}"
            ));
        } else if let Some((earlier, _)) = earlier.filter(|&(earlier, _)| earlier != shape) {
            self.refuse(format!(
                "the block is fixed as {earlier:?} and as {shape:?}"
            ));
        }
    }

    /// `__threadfence`: other threads see this thread's earlier writes before its later ones.
    #[track_caller]
    pub fn fence(self) {
        self.effect(Primitive::Fence, &[]);
    }

    fn declare(self, name: &str, ty: Type, kind: Kind) -> usize {
        let parameters = &mut self.state.borrow_mut().parameters;
        parameters.push(Parameter {
            name: name.to_owned(),
            ty,
            kind,
        });
        parameters.len() - 1
    }

    fn declare_named(self, name: &str, ty: Type, kind: Kind) -> usize {
        let is_named = |kind| {
            matches!(
                kind,
                Kind::Scalar | Kind::Input | Kind::Output | Kind::DynamicShared
            )
        };
        let known = (self.state.borrow().parameters.iter())
            .position(|p| p.name == name && is_named(p.kind));
        let Some(number) = known else {
            return self.declare(name, ty, kind);
        };
        let first = self.parameter(number);
        if first.kind != kind {
            self.context.fail(Error::NameConflict(first.name));
        } else if first.ty != ty {
            self.context.fail(Error::TypeConflict {
                name: first.name,
                first: first.ty,
                second: ty,
            });
        }
        number
    }

    /// The array of this type and kind that our own collectives use.
    #[track_caller]
    pub(super) fn internal<T: Element>(self, kind: Kind) -> Array<'k, T> {
        let fits = |&number: &usize| {
            let parameter = self.parameter(number);
            (parameter.ty, parameter.kind) == (T::TYPE, kind)
        };
        if let Some(number) = self.state.borrow().internal.iter().copied().find(fits) {
            return Array::new(self, number);
        }
        let array = match kind {
            Kind::Shared(len) => self.shared(len),
            _ => Array::new(self, self.declare("scratch", T::TYPE, kind)),
        };
        self.state.borrow_mut().internal.push(array.number);
        array
    }

    pub(super) fn parameter(self, number: usize) -> Parameter {
        self.state.borrow().parameters[number].clone()
    }

    #[track_caller]
    pub(super) fn refuse(self, problem: String) {
        self.context.fail(Error::Statement {
            problem,
            at: Location::caller(),
        });
    }

    pub(super) fn id<T: Element>(self, value: Expr<'k, T>) -> Id {
        value.id(self.context)
    }

    pub(super) fn builtin<T: Element>(self, builtin: Builtin, uniform: Level) -> Expr<'k, T> {
        let (locals, builtin) = (&mut self.state.borrow_mut().locals, Some(builtin));
        let known = locals.iter().position(|local| local.builtin == builtin);
        let number = known.unwrap_or_else(|| {
            locals.push(Local {
                ty: T::TYPE,
                scope: 0,
                uniform,
                builtin,
            });
            locals.len() - 1
        });
        Expr::leaf(self.context, Node::Local(number))
    }

    /// A new local of the innermost open body, and its value.
    pub(super) fn local(self, ty: Type) -> (usize, AnyExpr<'k>) {
        let state = &mut *self.state.borrow_mut();
        let scope = state.open.last().expect("the kernel's body is open").scope;
        state.locals.push(Local {
            ty,
            scope,
            uniform: Level::Grid,
            builtin: None,
        });
        let number = state.locals.len() - 1;
        (number, AnyExpr::node(self.context, Node::Local(number), ty))
    }

    pub(super) fn open(self, at: At) {
        let state = &mut *self.state.borrow_mut();
        // The passes over statements recurse, and so do compilers.
        if state.open.len() > MAX_NESTING {
            let problem = format!("branches and loops nest more than {MAX_NESTING} deep");
            self.context.fail(Error::Statement { problem, at });
        }
        let parent = state.open.last().map(|body| body.scope);
        state.open.push(Body {
            scope: state.scopes.len(),
            ..Body::default()
        });
        state.scopes.push(Scope { parent, at });
    }

    /// Whether the build is sure to fail. Bodies are then passed over where their values can be
    /// made up, which ends a runaway recursion.
    pub(super) fn has_failed(self) -> bool {
        self.context.has_failed()
    }

    pub(super) fn close(self, yields: Vec<Id>) -> Body {
        let body = self.state.borrow_mut().open.pop().expect("a body is open");
        Body { yields, ..body }
    }

    #[track_caller]
    pub(super) fn push(self, form: Form, arguments: Vec<Id>, results: Vec<usize>) {
        let state = &mut *self.state.borrow_mut();
        let (site, at) = (state.sites.len(), Location::caller());
        if site >= MAX_NODES {
            self.context.fail(Error::TooLarge);
        }
        if self.has_failed() {
            return;
        }
        if let Form::Primitive(primitive) = form {
            state.sites.push((primitive, at));
        }
        let body = state.open.last_mut().expect("the kernel's body is open");
        body.statements.push(Statement {
            form,
            arguments,
            results,
            site,
            at,
        });
    }

    /// Adds a primitive that has no result.
    #[track_caller]
    pub(super) fn effect(self, primitive: Primitive, arguments: &[Id]) {
        self.push(Form::Primitive(primitive), arguments.to_vec(), Vec::new());
    }

    /// Adds a primitive with a result of type `ty`.
    #[track_caller]
    pub(super) fn untyped(self, primitive: Primitive, arguments: &[Id], ty: Type) -> AnyExpr<'k> {
        let (local, value) = self.local(ty);
        self.push(Form::Primitive(primitive), arguments.to_vec(), vec![local]);
        value
    }

    /// Adds a primitive with a result.
    #[track_caller]
    pub(super) fn compute<T: Element>(self, primitive: Primitive, arguments: &[Id]) -> Expr<'k, T> {
        self.untyped(primitive, arguments, T::TYPE).typed()
    }
}
