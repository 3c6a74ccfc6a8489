//! Evaluates expressions.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Activation;
use crate::limits::{self, Charge};
use crate::syntax::ast::{Clause, Code, Comprehension, Constant, Expr, ExprKind, Link, Operator};
use crate::{Dict, Error, Function, List, Result, Str, Value, ops};

impl Activation<'_> {
    #[inline]
    pub(super) fn eval(&mut self, expr: &Expr) -> Result<Value> {
        let result = match &expr.kind {
            _ if let Err(error) = limits::work(1) => Err(error),
            ExprKind::Constant(constant) => return Ok(value_of(constant)),
            ExprKind::Variable(variable) => self.read(variable),
            compound => self.compound(compound),
        };
        result.map_err(|error| error.at(expr.line))
    }

    fn compound(&mut self, expr: &ExprKind) -> Result<Value> {
        match expr {
            ExprKind::Constant(constant) => Ok(value_of(constant)),
            ExprKind::Variable(variable) => self.read(variable),
            ExprKind::List(items) => self.eval_all(items).map(Value::list),
            ExprKind::Tuple(items) => self.eval_all(items).map(Value::tuple),
            ExprKind::Dict(entries) => self.dict(entries),
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension),
            ExprKind::Unary(operator, operand) => ops::unary(*operator, self.eval(operand)?),
            ExprKind::Chain(first, links) => {
                let mut value = self.eval(first)?;
                for link in links {
                    value = self.link(value, link).map_err(|error| error.at(link.line))?;
                }
                Ok(value)
            }
            ExprKind::Conditional(operands) => {
                let [condition, then, otherwise] = &**operands;
                let chosen = if self.eval(condition)?.truth() { then } else { otherwise };
                self.eval(chosen)
            }
            ExprKind::Attribute(object, name) => ops::attribute(&self.eval(object)?, name),
            ExprKind::Index(operands) => ops::index(&self.eval(&operands[0])?, &self.eval(&operands[1])?),
            ExprKind::Slice(operands) => self.slice(operands),
            ExprKind::Call(callee, arguments) => self.call(callee, arguments),
            ExprKind::Function(code, defaults) => self.function(code, defaults),
        }
    }

    pub(super) fn eval_all(&mut self, exprs: &[Expr]) -> Result<Vec<Value>> {
        // An item may recurse, with all the others waiting in memory.
        let _charge = Charge::new(exprs.len() * size_of::<Value>());
        let mut values = Vec::with_capacity(exprs.len());
        for expr in exprs {
            values.push(self.eval(expr)?);
        }
        Ok(values)
    }

    #[inline]
    fn link(&mut self, left: Value, link: &Link) -> Result<Value> {
        match link.operator {
            Operator::Or if left.truth() => return Ok(left),
            Operator::And if !left.truth() => return Ok(left),
            _ => {}
        }
        let right = self.eval(&link.operand)?;
        let ordered = |symbol, test: fn(Ordering) -> bool| left.compare(symbol, &right).map(|it| it.is_some_and(test));
        Ok(Value::Bool(match link.operator {
            Operator::Or | Operator::And => return Ok(right),
            Operator::Binary(operator) => return ops::binary(operator, left, &right),
            Operator::Equal => left.equals(&right)?,
            Operator::NotEqual => !left.equals(&right)?,
            Operator::Less => ordered("<", Ordering::is_lt)?,
            Operator::LessOrEqual => ordered("<=", Ordering::is_le)?,
            Operator::Greater => ordered(">", Ordering::is_gt)?,
            Operator::GreaterOrEqual => ordered(">=", Ordering::is_ge)?,
            Operator::In => ops::contains(&right, &left)?,
            Operator::NotIn => !ops::contains(&right, &left)?,
        }))
    }

    #[inline(never)]
    fn dict(&mut self, entries: &[[Expr; 2]]) -> Result<Value> {
        let dict = Dict::new();
        for [key_expr, value] in entries {
            let key = self.eval(key_expr)?;
            if dict.insert(key.clone(), self.eval(value)?).map_err(|error| error.at(key_expr.line))?.is_some() {
                return Err(Error::new(format!("the dict has the key {} twice", key.brief())).at(key_expr.line));
            }
        }
        Ok(dict.into())
    }

    #[inline(never)]
    fn slice(&mut self, [object, start, end, step]: &[Expr; 4]) -> Result<Value> {
        ops::slice(&self.eval(object)?, &self.eval(start)?, &self.eval(end)?, &self.eval(step)?)
    }

    #[inline(never)]
    fn function(&mut self, code: &Arc<Code>, defaults: &[Expr]) -> Result<Value> {
        let defaults = self.eval_all(defaults)?;
        let captured = code.captures.iter().map(|capture| self.locals[capture.outer as usize].share()).collect();
        Ok(Value::Function(Function::new(code.clone(), self.module.clone(), defaults, captured)))
    }

    #[inline(never)]
    fn comprehension(&mut self, Comprehension { key, value, clauses }: &Comprehension) -> Result<Value> {
        let Some(key) = key else {
            let list = List::new(Vec::new());
            self.clauses(clauses, &mut |this| list.push(this.eval(value)?))?;
            return Ok(list.into());
        };
        let dict = Dict::new();
        self.clauses(clauses, &mut |this| dict.insert(this.eval(key)?, this.eval(value)?).map(drop))?;
        Ok(dict.into())
    }

    fn clauses(&mut self, clauses: &[Clause], produce: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        limits::check_stack()?;
        match clauses {
            [] => produce(self),
            [Clause::If(condition), rest @ ..] if self.eval(condition)?.truth() => self.clauses(rest, produce),
            [Clause::If(_), ..] => Ok(()),
            [Clause::For(target, items), rest @ ..] => self.eval(items)?.iterate()?.try_for_each(|item| {
                limits::work(1)?;
                self.assign(target, item)?;
                self.clauses(rest, produce)
            }),
        }
    }
}

#[inline]
fn value_of(constant: &Constant) -> Value {
    match constant {
        Constant::None => Value::None,
        Constant::Bool(truth) => Value::Bool(*truth),
        Constant::Int(int) => Value::Int(*int),
        Constant::WideInt(int) => (**int).clone().into(),
        Constant::Float(float) => Value::Float(*float),
        Constant::Str(bytes) => Value::Str(Str::shared(bytes)),
        Constant::Builtin(builtin) => Value::Builtin(builtin),
    }
}
