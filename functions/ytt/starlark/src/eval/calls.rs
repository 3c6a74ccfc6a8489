//! Calls: evaluating arguments, and binding them to parameters.

use super::{Activation, Flow, Slot};
use crate::library::Method;
use crate::limits::{self, Charge};
use crate::syntax::ast::{Arguments, Expr, ExprKind};
use crate::{Args, Dict, Error, Function, Result, Str, Thread, Value, bail, ops};

/// Most calls have no more arguments than this, and then need no allocation.
const FEW: usize = 3;

impl Activation<'_> {
    #[inline(never)]
    pub(super) fn call(&mut self, callee: &Expr, arguments: &Arguments) -> Result<Value> {
        let callee = match &callee.kind {
            ExprKind::Attribute(receiver, name) => {
                let receiver = self.eval(receiver)?;
                if let Some(method) = Method::find(&receiver, name) {
                    return self.with_arguments(arguments, |_, args| method.call(&receiver, args));
                }
                ops::attribute(&receiver, name).map_err(|error| error.at(callee.line))?
            }
            _ => self.eval(callee)?,
        };
        self.with_arguments(arguments, |thread, args| thread.call(&callee, args))
    }

    pub(super) fn with_arguments<T>(
        &mut self,
        arguments: &Arguments,
        call: impl FnOnce(&mut Thread, Args<'_>) -> Result<T>,
    ) -> Result<T> {
        let Arguments { positional, named, spread, spread_named } = arguments;
        if positional.len() <= FEW && named.is_empty() && spread.is_none() && spread_named.is_none() {
            let mut values = [const { Value::None }; FEW];
            for (value, expr) in values.iter_mut().zip(positional) {
                *value = self.eval(expr)?;
            }
            return call(self.thread, Args::new(&values[..positional.len()]));
        }
        let evaluated = self.arguments(arguments)?;
        call(self.thread, Args { positional: &evaluated.positional, named: &evaluated.named })
    }

    fn arguments(&mut self, arguments: &Arguments) -> Result<Evaluated> {
        let footprint = |positional: usize, named: usize| (positional + 2 * named) * size_of::<Value>();
        let charge = Charge::new(footprint(arguments.positional.len(), arguments.named.len()));
        let mut positional = self.eval_all(&arguments.positional)?;
        let mut named = Vec::with_capacity(arguments.named.len());
        for (name, value) in &arguments.named {
            named.push((Str::shared(name), self.eval(value)?));
        }
        let spread = arguments.spread.as_ref().map(|expr| self.eval(expr)).transpose()?;
        if let Some(expr) = &arguments.spread_named {
            let mapping = self.eval(expr)?;
            let Some(entries) = mapping.entries()? else {
                bail!("`**` spreads a dict into arguments, but this is of type {}", mapping.type_name());
            };
            for (name, value) in entries {
                let Value::Str(name) = name else {
                    bail!("`**` needs string keys, but one is of type {}", name.type_name())
                };
                named.push((name, value));
            }
        }
        if let Some(spread) = spread {
            let Some(items) = spread.try_iterate()? else {
                bail!("`*` spreads a list or the like into arguments, but this is of type {}", spread.type_name());
            };
            positional.extend(items.into_vec()?);
        }
        charge.set(footprint(positional.len(), named.len()));
        Ok(Evaluated { positional, named, _charge: charge })
    }

    fn bind(&mut self, function: &Function, args: Args<'_>) -> Result<()> {
        let (name, signature) = (function.name(), &function.0.code.signature);
        let (given, extra) = args.positional.split_at(args.positional.len().min(signature.positional));
        for (slot, value) in self.locals.iter_mut().zip(given) {
            *slot = Slot::Own(value.clone());
        }
        let mut next = signature.parameters.len();
        if signature.rest.is_some() {
            self.locals[next] = Slot::Own(Value::tuple(extra.to_vec()));
            next += 1;
        } else if !extra.is_empty() {
            return Err(too_many(function, args));
        }
        let rest_named = signature.rest_named.as_ref().map(|_| Dict::new());
        for (key, value) in args.named {
            limits::work(signature.parameters.len() / 4)?;
            let repeated = match (signature.parameters.iter().position(|it| *key == *it.name), &rest_named) {
                (Some(at), _) => {
                    !matches!(std::mem::replace(&mut self.locals[at], Slot::Own(value.clone())), Slot::Unset)
                }
                (None, Some(dict)) => dict.insert(key.clone().into(), value.clone())?.is_some(),
                (None, None) => {
                    let error = Error::new(format!("`{name}` has no parameter `{key}`"));
                    return Err(error.suggest(&key.to_text(), signature.parameters.iter().map(|it| &it.name)));
                }
            };
            if repeated {
                bail!("`{name}` is given the argument `{key}` twice");
            }
        }
        if let Some(dict) = rest_named {
            self.locals[next] = Slot::Own(dict.into());
        }
        let mut missing = Vec::new();
        for (slot, parameter) in self.locals.iter_mut().zip(&signature.parameters).skip(given.len()) {
            match (&slot, parameter.default) {
                (Slot::Unset, Some(at)) => *slot = Slot::Own(function.0.defaults[at].clone()),
                (Slot::Unset, None) => missing.push(&*parameter.name),
                _ => {}
            }
        }
        if !missing.is_empty() {
            bail!("`{name}` needs a value for `{}`", missing.join("`, `"));
        }
        Ok(())
    }
}

struct Evaluated {
    positional: Vec<Value>,
    named: Vec<(Str, Value)>,
    _charge: Charge,
}

#[cold]
fn too_many(function: &Function, args: Args<'_>) -> Error {
    let (most, given) = (function.0.code.signature.positional, args.positional.len());
    Error::new(format!("too many arguments by position: `{}` takes {most}, and is given {given}", function.name()))
}

pub(crate) fn call_function(thread: &mut Thread, function: &Function, args: Args<'_>) -> Result<Value> {
    let (code, module) = (&*function.0.code, &function.0.module);
    let mut activation = Activation::new(thread, module, code.slots);
    activation.bind(function, args)?;
    for (capture, variable) in code.captures.iter().zip(&function.0.captured) {
        activation.locals[capture.inner as usize] = Slot::Shared(variable.clone());
    }
    let builder = code.emits.then(|| module.host());
    if let Some(host) = &builder {
        host.begin_fragment(activation.thread);
    }
    let result = match activation.block(&code.body) {
        Ok(Flow::Return(Some(value))) => Ok(value),
        Ok(_) => return builder.map_or(Ok(Value::None), |host| host.end_fragment(activation.thread)),
        Err(error) => Err(error.leaving(&module.program.0.file, Some(&code.name))),
    };
    if let Some(host) = builder {
        host.discard_fragment(activation.thread);
    }
    result
}
