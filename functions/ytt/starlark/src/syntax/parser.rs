//! The parser's state and its ways to take tokens. The grammar is in `statements` and `expressions`.

use super::ast::Block;
use super::lexer::{Lexer, Token, is_reserved};
use crate::{Error, Limits, Result, Source, limits};

/// How many tokens are counted at once as work and memory, and what one takes in the tree.
const BATCH: usize = 256;
const TOKEN_BYTES: usize = 96;

pub(crate) fn parse(source: &Source, limits: &Limits) -> Result<Block> {
    let lexer = Lexer::new(source, limits.int_bits);
    let mut parser =
        Parser { lexer, token: Token::Newline, line: 1, limits, tokens: 0, depth: 0, deepest: 0, context: None };
    let block = parser.statements()?;
    match parser.token {
        Token::EndOfFile => Ok(block),
        Token::Symbol("end") => Err(parser.error("this `end` closes nothing").with_help("no block is open here")),
        _ => Err(parser.error(format!("unexpected {}", parser.token)).with_help("no `if` block is open here")),
    }
}

pub(super) struct Parser<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token<'a>,
    /// The line of `token`.
    pub(super) line: u32,
    limits: &'a Limits,
    tokens: usize,
    /// The depth of the tree so far, which bounds the recursion of every later pass.
    depth: usize,
    /// The greatest depth reached within the innermost [`Parser::nested`].
    deepest: usize,
    /// Inside a `def`, whether it has had an instruction that emits.
    pub(super) context: Option<bool>,
}

impl<'a> Parser<'a> {
    /// Moves on, and returns the token that was current.
    pub(super) fn advance(&mut self) -> Result<Token<'a>> {
        self.tokens += 1;
        if self.tokens > self.limits.items {
            let message = format!("code exceeds the limit of {} tokens", self.limits.items);
            return Err(limits::exceeded(message).at(self.line));
        }
        if self.tokens.is_multiple_of(BATCH) {
            limits::work(BATCH)
                .and_then(|()| limits::keep(BATCH * TOKEN_BYTES))
                .map_err(|error| error.at(self.line))?;
        }
        let (token, line) = self.lexer.next()?;
        self.line = line;
        Ok(std::mem::replace(&mut self.token, token))
    }

    #[inline]
    pub(super) fn at(&self, symbol: &str) -> bool {
        matches!(self.token, Token::Symbol(current) if current == symbol)
    }

    pub(super) fn at_line_end(&self) -> bool {
        matches!(self.token, Token::Newline | Token::EndOfFile)
    }

    /// Moves past `symbol` if it is next.
    #[inline]
    pub(super) fn eat(&mut self, symbol: &str) -> Result<bool> {
        if self.at(symbol) { self.advance().map(|_| true) } else { Ok(false) }
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol)? { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    pub(super) fn name(&mut self) -> Result<&'a str> {
        match self.token {
            Token::Name(name) => self.advance().map(|_| name),
            _ => Err(self.unexpected("a name")),
        }
    }

    /// Puts a node above all that the enclosing [`Parser::nested`] has parsed so far, as a call does to its callee.
    pub(super) fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > self.limits.nesting {
            let message = format!("code is nested more than {} levels deep", self.limits.nesting);
            return Err(limits::exceeded(message).at(self.line));
        }
        limits::check_stack().map_err(|error| error.at(self.line))
    }

    /// Parses something one level further down the tree.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.deepen()?;
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        self.deepest = self.deepest.max(outer);
        result
    }

    pub(super) fn error(&self, message: impl Into<String>) -> Error {
        Error::syntax(self.line, message)
    }

    #[cold]
    pub(super) fn unexpected(&self, wanted: &str) -> Error {
        let error = self.error(format!("expected {wanted}, found {}", self.token));
        let reserved = |word| self.error(format!("`{word}` is a reserved word"));
        match (&self.token, self.lexer.open_bracket()) {
            (Token::Symbol("pass"), _) => reserved("pass").with_help("a block may be empty"),
            (Token::Symbol("is"), _) => reserved("is").with_help("compare with `==` or `!=`"),
            (Token::Symbol(word), _) if is_reserved(word) => reserved(word),
            (Token::Symbol("end"), _) => error.with_help("`end` closes a block, on a line of its own"),
            (Token::Symbol("&"), _) => error.with_help("write `and` for `&&`"),
            (Token::Symbol("|"), _) => error.with_help("write `or` for `||`"),
            (Token::Symbol("**"), _) => error.with_help("there is no power operator; see `math.pow`"),
            (Token::Newline, _) if wanted == "`:`" => error.with_help("end `if`, `for` and `def` lines with a colon"),
            (Token::EndOfFile | Token::Instruction(_), Some(line)) => {
                error.with_help(format!("a bracket from line {line} is still open"))
            }
            _ => error,
        }
    }
}
