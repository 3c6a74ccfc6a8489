//! The tree that the parser builds, the resolver completes and the interpreter walks.

use std::sync::Arc;

use num_bigint::BigInt;

use crate::{BinaryOp, Builtin};

pub(crate) type Block = Vec<Statement>;

pub(crate) struct Statement {
    pub line: u32,
    pub kind: StatementKind,
}

pub(crate) enum StatementKind {
    Expr(Expr),
    /// Also a `def`, which assigns a function to its name.
    Assign(Target, Expr),
    Update(Target, BinaryOp, Expr),
    /// The `if` and `elif` branches, then the `else`.
    If(Vec<(Expr, Block)>, Block),
    For(Target, Expr, Block),
    While(Expr, Block),
    Break,
    Continue,
    Return(Option<Expr>),
    /// The module, and each variable with its name in that module.
    Load(String, Vec<(Variable, String)>),
    Instruction(u32, Option<Box<Arguments>>),
}

pub(crate) enum Target {
    Variable(Variable),
    Attribute(Box<Expr>, Box<str>),
    Index(Box<[Expr; 2]>),
    Unpack(Vec<Target>),
}

pub(crate) struct Variable {
    pub name: Box<str>,
    pub place: Place,
}

impl Variable {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), place: Place::Predeclared }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Local(u32),
    Global(u32),
    Predeclared,
}

pub(crate) struct Expr {
    pub line: u32,
    pub kind: ExprKind,
}

pub(crate) enum ExprKind {
    Constant(Constant),
    Variable(Variable),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<[Expr; 2]>),
    Comprehension(Box<Comprehension>),
    Unary(UnaryOp, Box<Expr>),
    /// Operators applied from left to right. Being flat, a long sum needs no recursion.
    Chain(Box<Expr>, Vec<Link>),
    /// The condition, and the values if true and if false.
    Conditional(Box<[Expr; 3]>),
    Attribute(Box<Expr>, Box<str>),
    Index(Box<[Expr; 2]>),
    /// The sequence, start, end and step. Those left out are `None` constants.
    Slice(Box<[Expr; 4]>),
    Call(Box<Expr>, Box<Arguments>),
    /// The default values are those of the parameters that have one, in order.
    Function(Arc<Code>, Vec<Expr>),
}

#[derive(Clone, Debug)]
pub(crate) enum Constant {
    None,
    Bool(bool),
    Int(i64),
    WideInt(Box<BigInt>),
    Float(f64),
    Str(Arc<[u8]>),
    Builtin(&'static Builtin),
}

#[derive(Clone, Copy)]
pub(crate) enum UnaryOp {
    Not,
    Plus,
    Minus,
    Invert,
}

pub(crate) struct Link {
    pub line: u32,
    pub operator: Operator,
    pub operand: Expr,
}

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
    Binary(BinaryOp),
}

pub(crate) struct Comprehension {
    /// Present if this builds a dict.
    pub key: Option<Expr>,
    pub value: Expr,
    pub clauses: Vec<Clause>,
}

pub(crate) enum Clause {
    For(Target, Expr),
    If(Expr),
}

#[derive(Default)]
pub(crate) struct Arguments {
    pub positional: Vec<Expr>,
    pub named: Vec<(Arc<[u8]>, Expr)>,
    /// `*args`
    pub spread: Option<Expr>,
    /// `**kwargs`
    pub spread_named: Option<Expr>,
}

/// A function, apart from the values that it captures.
pub(crate) struct Code {
    pub name: Arc<str>,
    pub signature: Signature,
    pub body: Block,
    /// Whether the host builds a fragment from each call.
    pub emits: bool,
    /// How many slots a call needs. The parameters come first, then `*args` and `**kwargs`.
    pub slots: usize,
    pub captures: Vec<Capture>,
}

#[derive(Default)]
pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    /// How many of the parameters can be given by position.
    pub positional: usize,
    pub rest: Option<Box<str>>,
    pub rest_named: Option<Box<str>>,
}

pub(crate) struct Parameter {
    pub name: Box<str>,
    /// Its position among the function's default values.
    pub default: Option<usize>,
}

/// A variable that a function shares with the one around it, as its slot in each.
pub(crate) struct Capture {
    pub outer: u32,
    pub inner: u32,
}
