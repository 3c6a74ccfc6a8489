//! The grammar of expressions.

use std::sync::Arc;

use foldhash::HashSet;

use super::ast::*;
use super::lexer::Token;
use super::parser::Parser;
use crate::{BinaryOp, Result};

const NOT: u8 = 2;
const COMPARISON: u8 = 3;

/// The operator that `symbol` is between two operands, and how tightly it binds.
pub(super) fn infix(symbol: &str) -> Option<(Operator, u8)> {
    use Operator::Binary;
    Some(match symbol {
        "or" => (Operator::Or, 0),
        "and" => (Operator::And, 1),
        "==" => (Operator::Equal, COMPARISON),
        "!=" => (Operator::NotEqual, COMPARISON),
        "<" => (Operator::Less, COMPARISON),
        "<=" => (Operator::LessOrEqual, COMPARISON),
        ">" => (Operator::Greater, COMPARISON),
        ">=" => (Operator::GreaterOrEqual, COMPARISON),
        "in" => (Operator::In, COMPARISON),
        "not" => (Operator::NotIn, COMPARISON),
        "|" => (Binary(BinaryOp::Or), 4),
        "^" => (Binary(BinaryOp::Xor), 5),
        "&" => (Binary(BinaryOp::And), 6),
        "<<" => (Binary(BinaryOp::ShiftLeft), 7),
        ">>" => (Binary(BinaryOp::ShiftRight), 7),
        "+" => (Binary(BinaryOp::Add), 8),
        "-" => (Binary(BinaryOp::Subtract), 8),
        "*" => (Binary(BinaryOp::Multiply), 9),
        "/" => (Binary(BinaryOp::Divide), 9),
        "//" => (Binary(BinaryOp::FloorDivide), 9),
        "%" => (Binary(BinaryOp::Modulo), 9),
        _ => return None,
    })
}

impl Parser<'_> {
    /// An expression, or several that form a tuple without parentheses.
    pub(super) fn expressions(&mut self) -> Result<Expr> {
        let first = self.expression()?;
        if !self.at(",") {
            return Ok(first);
        }
        let (line, mut items) = (first.line, vec![first]);
        while self.eat(",")? {
            if self.at_line_end() || self.at("=") {
                return Err(self.error("a tuple that ends in a comma needs parentheses"));
            }
            items.push(self.expression()?);
        }
        Ok(Expr { line, kind: ExprKind::Tuple(items) })
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        if self.at("lambda") {
            return self.lambda(Self::expression);
        }
        let value = self.operators(0)?;
        let line = self.line;
        if !self.eat("if")? {
            return Ok(value);
        }
        let condition = self.operators(0)?;
        if !self.at("else") {
            return Err(self.error("`a if condition` must go on with `else b`"));
        }
        self.advance()?;
        let otherwise = self.nested(Self::expression)?;
        Ok(Expr { line, kind: ExprKind::Conditional(Box::new([condition, value, otherwise])) })
    }

    /// An expression that stops at `if`, as in the clauses of a comprehension.
    fn condition(&mut self) -> Result<Expr> {
        if self.at("lambda") { self.lambda(Self::condition) } else { self.operators(0) }
    }

    fn lambda(&mut self, body: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let line = self.line;
        self.advance()?;
        self.nested(|parser| {
            let (signature, defaults) = parser.signature(":")?;
            parser.expect(":")?;
            let body = vec![Statement { line, kind: StatementKind::Return(Some(body(parser)?)) }];
            let code = Code { name: "lambda".into(), signature, body, emits: false, slots: 0, captures: Vec::new() };
            Ok(Expr { line, kind: ExprKind::Function(Arc::new(code), defaults) })
        })
    }

    /// Operands joined by operators that bind at least as tightly as `loosest`.
    fn operators(&mut self, loosest: u8) -> Result<Expr> {
        let line = self.line;
        let first = if loosest <= NOT && self.eat("not")? {
            let operand = self.nested(|parser| parser.operators(NOT))?;
            Expr { line, kind: ExprKind::Unary(UnaryOp::Not, Box::new(operand)) }
        } else {
            self.operand()?
        };
        let (mut links, mut previous) = (Vec::new(), None);
        while let Token::Symbol(symbol) = self.token
            && let Some((operator, level)) = infix(symbol).filter(|(_, level)| *level >= loosest)
        {
            if previous.replace(level) == Some(COMPARISON) && level == COMPARISON {
                return Err(self.error("comparisons do not chain").with_help("join them with `and`"));
            }
            let line = self.line;
            self.advance()?;
            if matches!(operator, Operator::NotIn) {
                self.expect("in")?;
            }
            links.push(Link { line, operator, operand: self.nested(|parser| parser.operators(level + 1))? });
        }
        Ok(if links.is_empty() { first } else { Expr { line, kind: ExprKind::Chain(Box::new(first), links) } })
    }

    /// An atom with its attributes, indexes and calls.
    pub(super) fn operand(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let mut expr = parser.atom()?;
            while let Token::Symbol(suffix @ ("." | "[" | "(")) = parser.token {
                let line = parser.line;
                parser.deepen()?;
                parser.advance()?;
                let kind = match suffix {
                    "." => ExprKind::Attribute(Box::new(expr), parser.name()?.into()),
                    "[" => parser.subscript(expr)?,
                    _ => ExprKind::Call(Box::new(expr), parser.arguments()?),
                };
                expr = Expr { line, kind };
            }
            Ok(expr)
        })
    }

    fn atom(&mut self) -> Result<Expr> {
        let line = self.line;
        if !matches!(self.token, Token::Name(_) | Token::Literal(_) | Token::Symbol("(" | "[" | "{" | "+" | "-" | "~"))
        {
            return Err(self.unexpected("an expression"));
        }
        let kind = match self.advance()? {
            Token::Name(name) => ExprKind::Variable(Variable::new(name)),
            Token::Literal(constant) => ExprKind::Constant(constant),
            Token::Symbol("(") if self.eat(")")? => ExprKind::Tuple(Vec::new()),
            Token::Symbol("(") => {
                let first = self.expression()?;
                if self.eat(")")? {
                    return Ok(first);
                }
                ExprKind::Tuple(self.items(first, ")", Self::expression)?)
            }
            Token::Symbol("[") => self.list()?,
            Token::Symbol("{") => self.dict()?,
            Token::Symbol("+") => ExprKind::Unary(UnaryOp::Plus, Box::new(self.operand()?)),
            Token::Symbol("-") => ExprKind::Unary(UnaryOp::Minus, Box::new(self.operand()?)),
            _ => ExprKind::Unary(UnaryOp::Invert, Box::new(self.operand()?)),
        };
        Ok(Expr { line, kind })
    }

    /// The rest of a bracketed list of items, whose `first` is already parsed.
    fn items<T>(&mut self, first: T, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![first];
        while self.eat(",")? && !self.at(close) {
            items.push(item(self)?);
        }
        self.expect(close).map(|()| items)
    }

    fn list(&mut self) -> Result<ExprKind> {
        if self.eat("]")? {
            return Ok(ExprKind::List(Vec::new()));
        }
        let first = self.expression()?;
        if self.at("for") {
            return self.comprehension(None, first, "]");
        }
        self.items(first, "]", Self::expression).map(ExprKind::List)
    }

    fn dict(&mut self) -> Result<ExprKind> {
        if self.eat("}")? {
            return Ok(ExprKind::Dict(Vec::new()));
        }
        let [key, value] = self.entry()?;
        if self.at("for") {
            return self.comprehension(Some(key), value, "}");
        }
        self.items([key, value], "}", Self::entry).map(ExprKind::Dict)
    }

    fn entry(&mut self) -> Result<[Expr; 2]> {
        let key = self.expression()?;
        self.expect(":")?;
        Ok([key, self.expression()?])
    }

    fn comprehension(&mut self, key: Option<Expr>, value: Expr, close: &str) -> Result<ExprKind> {
        let mut clauses = Vec::new();
        while !self.eat(close)? {
            self.deepen()?;
            clauses.push(if self.eat("for")? {
                Clause::For(self.loop_variables()?, self.operators(0)?)
            } else if self.eat("if")? {
                Clause::If(self.condition()?)
            } else {
                return Err(self.unexpected(&format!("`{close}`, `for` or `if`")));
            });
        }
        Ok(ExprKind::Comprehension(Box::new(Comprehension { key, value, clauses })))
    }

    fn subscript(&mut self, object: Expr) -> Result<ExprKind> {
        let line = self.line;
        let absent = || Expr { line, kind: ExprKind::Constant(Constant::None) };
        let start = if self.at(":") { absent() } else { self.expressions()? };
        if self.eat("]")? {
            return Ok(ExprKind::Index(Box::new([object, start])));
        }
        let mut part = || {
            let given = self.eat(":")? && !self.at(":") && !self.at("]");
            if given { self.expression() } else { Ok(absent()) }
        };
        let parts = [object, start, part()?, part()?];
        self.expect("]").map(|()| ExprKind::Slice(Box::new(parts)))
    }

    /// The arguments after an opening parenthesis, and the closing one.
    pub(super) fn arguments(&mut self) -> Result<Box<Arguments>> {
        let (mut arguments, mut names) = (Box::<Arguments>::default(), HashSet::default());
        let mut more = !self.at(")");
        while more {
            if self.eat("**")? {
                arguments.spread_named = Some(self.expression()?);
                break;
            } else if arguments.spread.is_none() && self.eat("*")? {
                arguments.spread = Some(self.expression()?);
            } else {
                let name = if let Token::Name(name) = self.token { Some(name) } else { None };
                let value = self.expression()?;
                match name.filter(|_| self.at("=") && matches!(value.kind, ExprKind::Variable(_))) {
                    Some(name) if !names.insert(name) => {
                        return Err(self.error(format!("the argument `{name}` is given twice")));
                    }
                    Some(name) => {
                        self.advance()?;
                        arguments.named.push((name.as_bytes().into(), self.expression()?));
                    }
                    None if arguments.named.is_empty() && arguments.spread.is_none() => {
                        arguments.positional.push(value)
                    }
                    None => return Err(self.error("put arguments without a name before named ones and `*args`")),
                }
            }
            more = self.eat(",")? && (arguments.spread.is_some() || !self.at(")"));
        }
        self.expect(")").map(|()| arguments)
    }
}
