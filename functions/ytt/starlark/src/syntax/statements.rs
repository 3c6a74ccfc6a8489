//! The grammar of statements.

use std::sync::Arc;

use super::ast::*;
use super::expressions::infix;
use super::lexer::Token;
use super::parser::Parser;
use crate::{Error, Result};

impl Parser<'_> {
    /// Statements up to the end of the file, or the keyword that closes their block.
    pub(super) fn statements(&mut self) -> Result<Block> {
        let mut block = Block::new();
        loop {
            let line = self.line;
            let kind = match self.token {
                Token::EndOfFile | Token::Symbol("end" | "elif" | "else") => return Ok(block),
                Token::Newline => {
                    self.advance()?;
                    continue;
                }
                Token::Symbol("def") => self.def()?,
                Token::Symbol("if") => self.branches()?,
                Token::Symbol("for") => {
                    self.advance()?;
                    StatementKind::For(self.loop_variables()?, self.expressions()?, self.body()?)
                }
                Token::Symbol("while") => {
                    self.advance()?;
                    StatementKind::While(self.expression()?, self.body()?)
                }
                _ => {
                    self.simple_statements(&mut block)?;
                    continue;
                }
            };
            block.push(Statement { line, kind });
        }
    }

    /// A colon and the statements after it. If they take lines of their own, the block is still open, and this
    /// gives the line of the colon.
    fn suite(&mut self) -> Result<(Block, Option<u32>)> {
        let line = self.line;
        self.expect(":")?;
        self.nested(|parser| {
            if matches!(parser.token, Token::Newline) {
                return Ok((parser.statements()?, Some(line)));
            }
            let mut block = Block::new();
            parser.simple_statements(&mut block)?;
            Ok((block, None))
        })
    }

    fn close(&mut self, opened: Option<u32>) -> Result<()> {
        match (opened, &self.token) {
            (None, _) => Ok(()),
            (Some(line), Token::EndOfFile) => {
                Err(Error::syntax(line, "block is never closed").with_help("close each block with `end`"))
            }
            _ => self.expect("end"),
        }
    }

    fn body(&mut self) -> Result<Block> {
        let (block, opened) = self.suite()?;
        self.close(opened).map(|()| block)
    }

    fn branches(&mut self) -> Result<StatementKind> {
        let mut branches = Vec::new();
        loop {
            self.advance()?;
            let condition = self.expression()?;
            let (block, opened) = self.suite()?;
            branches.push((condition, block));
            // After a one-line branch, `elif` and `else` belong to the block around it.
            let otherwise = match (opened, &self.token) {
                (Some(_), Token::Symbol("elif")) => continue,
                (Some(_), Token::Symbol("else")) => self.advance().and_then(|_| self.body())?,
                _ => self.close(opened).map(|()| Block::new())?,
            };
            return Ok(StatementKind::If(branches, otherwise));
        }
    }

    fn def(&mut self) -> Result<StatementKind> {
        let line = self.line;
        self.advance()?;
        let name = self.name()?;
        self.expect("(")?;
        let (signature, defaults) = self.signature(")")?;
        self.expect(")")?;
        let outer = self.context.replace(false);
        let body = self.body()?;
        let emits = std::mem::replace(&mut self.context, outer) == Some(true);
        let code = Code { name: name.into(), signature, body, emits, slots: 0, captures: Vec::new() };
        let function = Expr { line, kind: ExprKind::Function(Arc::new(code), defaults) };
        Ok(StatementKind::Assign(Target::Variable(Variable::new(name)), function))
    }

    /// The parameters before `close`, and their default values.
    pub(super) fn signature(&mut self, close: &str) -> Result<(Signature, Vec<Expr>)> {
        let (mut signature, mut defaults, mut starred) = (Signature::default(), Vec::new(), false);
        let mut more = !self.at(close);
        while more {
            if self.eat("**")? {
                signature.rest_named = Some(self.name()?.into());
                break;
            } else if !starred && self.eat("*")? {
                starred = true;
                if matches!(self.token, Token::Name(_)) {
                    signature.rest = Some(self.name()?.into());
                }
            } else {
                let name = self.name()?.into();
                let default = self.eat("=")?.then_some(defaults.len());
                if default.is_some() {
                    defaults.push(self.expression()?);
                } else if !starred && !defaults.is_empty() {
                    return Err(self.error("put parameters without a default before those with one"));
                }
                signature.parameters.push(Parameter { name, default });
                signature.positional += usize::from(!starred);
            }
            more = self.eat(",")? && (starred || !self.at(")"));
        }
        if starred && signature.rest.is_none() && signature.positional == signature.parameters.len() {
            return Err(self.error("a lone `*` needs a parameter after it"));
        }
        Ok((signature, defaults))
    }

    /// What stands between `for` and `in`, which is consumed too.
    pub(super) fn loop_variables(&mut self) -> Result<Target> {
        let mut targets = vec![target(self.operand()?)?];
        while self.eat(",")? {
            targets.push(target(self.operand()?)?);
        }
        self.expect("in")?;
        Ok(<[Target; 1]>::try_from(targets).map_or_else(Target::Unpack, |[only]| only))
    }

    fn simple_statements(&mut self, block: &mut Block) -> Result<()> {
        loop {
            block.push(self.simple_statement()?);
            let more = self.eat(";")?;
            if self.at_line_end() {
                return self.advance().map(drop);
            } else if !more {
                return Err(self.unexpected("the end of the line"));
            }
        }
    }

    fn simple_statement(&mut self) -> Result<Statement> {
        let line = self.line;
        let kind = match self.token {
            Token::Instruction(instruction) => {
                self.advance()?;
                self.context = self.context.map(|emits| emits || instruction.emits);
                StatementKind::Instruction(instruction.id, self.eat("(")?.then(|| self.arguments()).transpose()?)
            }
            Token::Symbol("break") => self.advance().map(|_| StatementKind::Break)?,
            Token::Symbol("continue") => self.advance().map(|_| StatementKind::Continue)?,
            Token::Symbol("return" | "load") if self.at("return") != self.context.is_some() => {
                let place = if self.context.is_some() { "inside" } else { "outside" };
                return Err(self.error(format!("{} cannot be used {place} a function", self.token)));
            }
            Token::Symbol("return") => {
                self.advance()?;
                let bare = self.at_line_end() || self.at(";");
                StatementKind::Return((!bare).then(|| self.expressions()).transpose()?)
            }
            Token::Symbol("load") => self.load()?,
            _ => return self.assignment_or_expression(),
        };
        Ok(Statement { line, kind })
    }

    fn assignment_or_expression(&mut self) -> Result<Statement> {
        let left = self.expressions()?;
        let line = self.line;
        let before_equals = if let Token::Symbol(symbol) = self.token { symbol.strip_suffix('=') } else { None };
        let kind = match before_equals.map(|symbol| (symbol, infix(symbol))) {
            Some(("", _)) => {
                self.advance()?;
                StatementKind::Assign(target(left)?, self.expressions()?)
            }
            Some((_, Some((Operator::Binary(operator), _)))) => {
                self.advance()?;
                match target(left)? {
                    Target::Unpack(_) => {
                        return Err(self.error("an operator such as `+=` changes one variable, not several"));
                    }
                    target => StatementKind::Update(target, operator, self.expressions()?),
                }
            }
            _ => return Ok(Statement { line: left.line, kind: StatementKind::Expr(left) }),
        };
        Ok(Statement { line, kind })
    }

    fn load(&mut self) -> Result<StatementKind> {
        self.advance()?;
        self.expect("(")?;
        let module = self.quoted("the module's name in quotes")?;
        let mut names = Vec::new();
        while self.eat(",")? && !self.at(")") {
            let alias = matches!(self.token, Token::Name(_)).then(|| self.name()).transpose()?;
            if alias.is_some() {
                self.expect("=")?;
            }
            let name = self.quoted("a name in quotes")?;
            if name.is_empty() {
                return Err(self.error("the name to load is empty"));
            } else if name.starts_with('_') {
                return Err(self.error(format!("`{name}` starts with `_`, so it is private to its module")));
            }
            names.push((Variable::new(alias.unwrap_or(&name)), name));
        }
        if names.is_empty() && self.at(")") {
            return Err(self.error("`load` needs a name to load after the module"));
        }
        self.expect(")").map(|()| StatementKind::Load(module, names))
    }

    fn quoted(&mut self, wanted: &str) -> Result<String> {
        let Token::Literal(Constant::Str(text)) = &self.token else { return Err(self.unexpected(wanted)) };
        let text = String::from_utf8_lossy(text).into_owned();
        self.advance().map(|_| text)
    }
}

fn target(expr: Expr) -> Result<Target> {
    Ok(match expr.kind {
        ExprKind::Variable(variable) => Target::Variable(variable),
        ExprKind::Attribute(object, name) => Target::Attribute(object, name),
        ExprKind::Index(operands) => Target::Index(operands),
        ExprKind::List(items) | ExprKind::Tuple(items) if !items.is_empty() => {
            Target::Unpack(items.into_iter().map(target).collect::<Result<_>>()?)
        }
        _ => return Err(Error::syntax(expr.line, "only a variable, a field or an item can be given a value")),
    })
}
