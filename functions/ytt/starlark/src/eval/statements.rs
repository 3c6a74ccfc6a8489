//! Runs statements.

use super::{Activation, Flow};
use crate::syntax::ast::{Expr, Statement, StatementKind, Target, Variable};
use crate::{Args, BinaryOp, Error, Result, Value, bail, limits, native, ops};

impl Activation<'_> {
    pub(super) fn block(&mut self, block: &[Statement]) -> Result<Flow> {
        for statement in block {
            match self.statement(&statement.kind) {
                Ok(Flow::Next) => {}
                Ok(flow) => return Ok(flow),
                Err(error) => return Err(error.at(statement.line)),
            }
        }
        Ok(Flow::Next)
    }

    fn statement(&mut self, statement: &StatementKind) -> Result<Flow> {
        limits::work(1)?;
        match statement {
            StatementKind::Expr(expr) => drop(self.eval(expr)?),
            StatementKind::Assign(target, value) => {
                let value = self.eval(value)?;
                self.assign(target, value)?;
            }
            StatementKind::Update(target, operator, operand) => self.update(target, *operator, operand)?,
            StatementKind::If(branches, otherwise) => {
                for (condition, block) in branches {
                    if self.eval(condition)?.truth() {
                        return self.block(block);
                    }
                }
                return self.block(otherwise);
            }
            StatementKind::For(target, items, body) => {
                let mut items = self.eval(items)?.iterate()?;
                return self.repeat(body, |this| match items.next() {
                    Some(item) => this.assign(target, item).map(|()| true),
                    None => Ok(false),
                });
            }
            StatementKind::While(condition, body) => {
                return self.repeat(body, |this| Ok(this.eval(condition)?.truth()));
            }
            StatementKind::Break => return Ok(Flow::Break),
            StatementKind::Continue => return Ok(Flow::Continue),
            StatementKind::Return(value) => {
                return Ok(Flow::Return(value.as_ref().map(|it| self.eval(it)).transpose()?));
            }
            StatementKind::Load(module, names) => self.load(module, names)?,
            StatementKind::Instruction(id, arguments) => {
                let host = self.module.host();
                match arguments {
                    Some(given) => self.with_arguments(given, |thread, args| host.instruction(thread, *id, args))?,
                    None => host.instruction(self.thread, *id, Args::default())?,
                }
            }
        }
        Ok(Flow::Next)
    }

    /// Runs `body` for as long as `start` begins another round.
    fn repeat(&mut self, body: &[Statement], mut start: impl FnMut(&mut Self) -> Result<bool>) -> Result<Flow> {
        while start(self)? {
            limits::work(1)?;
            match self.block(body)? {
                Flow::Next | Flow::Continue => {}
                Flow::Break => break,
                returned @ Flow::Return(_) => return Ok(returned),
            }
        }
        Ok(Flow::Next)
    }

    #[inline(never)]
    fn load(&mut self, module: &str, names: &[(Variable, String)]) -> Result<()> {
        let globals = self.module.host().load(self.thread, module);
        let globals = globals.map_err(|error| native::blame(&format!("loading {module}"), error))?;
        for (variable, name) in names {
            limits::work(1 + globals.iter().size_hint().0 / 8)?;
            let value = globals.get(name).ok_or_else(|| {
                let error = Error::new(format!("{module} does not define `{name}`"));
                error.suggest(name, globals.iter().map(|(known, _)| known))
            })?;
            self.write(variable, value.clone());
        }
        Ok(())
    }

    pub(super) fn assign(&mut self, target: &Target, value: Value) -> Result<()> {
        match target {
            Target::Variable(variable) => self.write(variable, value),
            Target::Attribute(object, name) => ops::set_attribute(&self.eval(object)?, name, value)?,
            Target::Index(operands) => ops::set_index(&self.eval(&operands[0])?, &self.eval(&operands[1])?, value)?,
            Target::Unpack(targets) => {
                let Some(items) = value.try_iterate()? else {
                    bail!("a value of type {} cannot be unpacked into several variables", value.type_name())
                };
                let wanted = targets.len();
                limits::work(2 + wanted)?;
                let items: Vec<_> = items.take(wanted + 1).collect();
                if items.len() != wanted {
                    let found = value.length().unwrap_or(items.len());
                    bail!("the number of items is {found}, but that of variables is {wanted}");
                }
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item))?;
            }
        }
        Ok(())
    }

    /// `target op= operand`, which evaluates the parts of the target once.
    fn update(&mut self, target: &Target, operator: BinaryOp, operand: &Expr) -> Result<()> {
        match target {
            Target::Variable(variable) => {
                let (old, operand) = (self.read(variable)?, self.eval(operand)?);
                if matches!((&old, operator, &operand), (Value::Str(_), BinaryOp::Add, Value::Str(_))) {
                    // Without the variable's reference the string can grow in place, and only a limit can stop that.
                    self.write(variable, Value::None);
                }
                self.write(variable, ops::update(operator, old, &operand)?);
                Ok(())
            }
            Target::Attribute(object, name) => {
                let object = self.eval(object)?;
                let value = ops::update(operator, ops::attribute(&object, name)?, &self.eval(operand)?)?;
                ops::set_attribute(&object, name, value)
            }
            Target::Index(operands) => {
                let (object, key) = (self.eval(&operands[0])?, self.eval(&operands[1])?);
                let value = ops::update(operator, ops::index(&object, &key)?, &self.eval(operand)?)?;
                ops::set_index(&object, &key, value)
            }
            Target::Unpack(_) => unreachable!("the parser rejects this"),
        }
    }
}
