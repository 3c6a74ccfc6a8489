//! Gives each variable its slot.

use std::sync::Arc;

use foldhash::HashMap;

use super::ast::*;
use crate::{Error, Result, library};

/// The slots that running a module needs.
pub(crate) struct Layout {
    pub globals: usize,
    /// The variables of comprehensions at the top level.
    pub locals: usize,
    /// The globals that the module defines itself, rather than loads.
    pub defined: Vec<(Arc<str>, u32)>,
}

pub(crate) fn resolve(block: &mut Block, predeclared: &[&str]) -> Result<Layout> {
    let mut resolver = Resolver {
        predeclared,
        globals: HashMap::default(),
        global_count: 0,
        functions: vec![FunctionScope::default()],
    };
    assigned_names(block, &mut |name, loaded| {
        let global = resolver.globals.entry(name.into()).or_default();
        if loaded { &mut global.loaded } else { &mut global.defined }.get_or_insert_with(|| {
            resolver.global_count += 1;
            resolver.global_count - 1
        });
    });
    resolver.block(block)?;
    let mut defined: Vec<_> =
        resolver.globals.into_iter().filter_map(|(name, global)| Some((name, global.defined?))).collect();
    defined.sort_by_key(|(_, slot)| *slot);
    Ok(Layout { globals: resolver.global_count as usize, locals: resolver.functions[0].slots as usize, defined })
}

/// Visits the names that `block` assigns to, saying for each whether a `load` does.
fn assigned_names(block: &Block, visit: &mut dyn FnMut(&str, bool)) {
    for statement in block {
        match &statement.kind {
            StatementKind::Assign(target, _) | StatementKind::Update(target, ..) => target_names(target, visit),
            StatementKind::If(branches, otherwise) => {
                branches.iter().map(|(_, block)| block).chain([otherwise]).for_each(|it| assigned_names(it, visit));
            }
            StatementKind::For(target, _, body) => {
                target_names(target, visit);
                assigned_names(body, visit);
            }
            StatementKind::While(_, body) => assigned_names(body, visit),
            StatementKind::Load(_, names) => names.iter().for_each(|(variable, _)| visit(&variable.name, true)),
            _ => {}
        }
    }
}

fn target_names(target: &Target, visit: &mut dyn FnMut(&str, bool)) {
    match target {
        Target::Variable(variable) => visit(&variable.name, false),
        Target::Unpack(targets) => targets.iter().for_each(|target| target_names(target, visit)),
        Target::Attribute(..) | Target::Index(_) => {}
    }
}

/// A top-level name. What `load` binds has a slot apart, which is not exported and hides the other from then on.
#[derive(Default)]
struct Global {
    defined: Option<u32>,
    loaded: Option<u32>,
    /// The slot that the name means at this point of the top level, which sees only the assignments above it.
    current: Option<u32>,
}

#[derive(Default)]
struct FunctionScope {
    /// The function's own names, then those of each comprehension being resolved. The top level has only the latter.
    blocks: Vec<HashMap<Box<str>, u32>>,
    slots: u32,
    captures: Vec<Capture>,
    loops: u32,
}

impl FunctionScope {
    /// Adds `name` to the innermost block, and says whether it is new there.
    fn declare(&mut self, name: &str) -> bool {
        let Some(block) = self.blocks.last_mut().filter(|block| !block.contains_key(name)) else { return false };
        block.insert(name.into(), self.slots);
        self.slots += 1;
        true
    }
}

struct Resolver<'a> {
    predeclared: &'a [&'a str],
    globals: HashMap<Arc<str>, Global>,
    global_count: u32,
    /// The top level, and the functions being resolved within it.
    functions: Vec<FunctionScope>,
}

impl Resolver<'_> {
    fn scope(&mut self) -> &mut FunctionScope {
        self.functions.last_mut().expect("the top level's scope is never removed")
    }

    fn at_top_level(&self) -> bool {
        matches!(&self.functions[..], [only] if only.blocks.is_empty())
    }

    /// The slot of `name` in the innermost function, which captures it if it belongs to an outer one.
    fn local(&mut self, name: &str) -> Option<u32> {
        let mut scopes = self.functions.iter().enumerate().rev();
        let (owner, mut outer) =
            scopes.find_map(|(at, scope)| scope.blocks.iter().rev().find_map(|block| Some((at, *block.get(name)?))))?;
        for scope in &mut self.functions[owner + 1..] {
            let inner = scope.slots;
            scope.slots += 1;
            scope.blocks[0].insert(name.into(), inner);
            scope.captures.push(Capture { outer, inner });
            outer = inner;
        }
        Some(outer)
    }

    fn place(&mut self, name: &str) -> Option<Place> {
        let in_order = self.at_top_level();
        self.local(name)
            .map(Place::Local)
            .or_else(|| {
                let global = self.globals.get(name)?;
                if in_order { global.current } else { global.loaded.or(global.defined) }.map(Place::Global)
            })
            .or_else(|| self.predeclared.contains(&name).then_some(Place::Predeclared))
    }

    fn bind(&mut self, variable: &mut Variable, loaded: bool) {
        if self.at_top_level()
            && let Some(global) = self.globals.get_mut(&*variable.name)
        {
            global.current = if loaded { global.loaded } else { global.current.or(global.defined) };
        }
        variable.place = self.place(&variable.name).expect("assigned names are declared beforehand");
    }

    fn undefined(&self, name: &str, line: u32) -> Error {
        let error = Error::syntax(line, format!("`{name}` is not defined"));
        match name {
            _ if self.globals.contains_key(name) => error.with_help("it is only assigned further down"),
            "null" | "nil" => error.with_help("did you mean `None`?"),
            _ => {
                let locals = self.functions.iter().flat_map(|scope| &scope.blocks).flat_map(|block| block.keys());
                let mut names: Vec<&str> =
                    locals.map(|name| &**name).chain(self.globals.keys().map(|n| &**n)).collect();
                names.sort_unstable();
                names.extend(self.predeclared);
                library::universal_names().for_each(|name| names.push(name));
                error.suggest(name, names)
            }
        }
    }

    fn block(&mut self, block: &mut Block) -> Result<()> {
        block.iter_mut().try_for_each(|statement| self.statement(statement))
    }

    fn loop_body(&mut self, body: &mut Block) -> Result<()> {
        self.scope().loops += 1;
        self.block(body)?;
        self.scope().loops -= 1;
        Ok(())
    }

    fn statement(&mut self, statement: &mut Statement) -> Result<()> {
        match &mut statement.kind {
            StatementKind::Expr(expr) | StatementKind::Return(Some(expr)) => self.expr(expr),
            StatementKind::Assign(target, value) | StatementKind::Update(target, _, value) => {
                self.expr(value)?;
                self.target(target)
            }
            StatementKind::If(branches, otherwise) => {
                for (condition, block) in branches {
                    self.expr(condition)?;
                    self.block(block)?;
                }
                self.block(otherwise)
            }
            StatementKind::For(target, items, body) => {
                self.expr(items)?;
                self.target(target)?;
                self.loop_body(body)
            }
            StatementKind::While(condition, body) => self.expr(condition).and_then(|()| self.loop_body(body)),
            StatementKind::Break | StatementKind::Continue if self.scope().loops == 0 => {
                Err(Error::syntax(statement.line, "`break` and `continue` work only inside `for` or `while`"))
            }
            StatementKind::Load(_, names) => {
                names.iter_mut().for_each(|(variable, _)| self.bind(variable, true));
                Ok(())
            }
            StatementKind::Instruction(_, Some(arguments)) => self.arguments(arguments),
            _ => Ok(()),
        }
    }

    fn target(&mut self, target: &mut Target) -> Result<()> {
        match target {
            Target::Variable(variable) => {
                self.bind(variable, false);
                Ok(())
            }
            Target::Attribute(object, _) => self.expr(object),
            Target::Index(operands) => self.exprs(&mut **operands),
            Target::Unpack(targets) => targets.iter_mut().try_for_each(|target| self.target(target)),
        }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    fn arguments(&mut self, arguments: &mut Arguments) -> Result<()> {
        self.exprs(&mut arguments.positional)?;
        self.exprs(arguments.named.iter_mut().map(|(_, value)| value))?;
        self.exprs(arguments.spread.iter_mut().chain(&mut arguments.spread_named))
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        match &mut expr.kind {
            ExprKind::Constant(_) => Ok(()),
            ExprKind::Variable(variable) => {
                if let Some(place) = self.place(&variable.name) {
                    variable.place = place;
                } else {
                    let constant = library::universal(&variable.name);
                    expr.kind = ExprKind::Constant(constant.ok_or_else(|| self.undefined(&variable.name, expr.line))?);
                }
                Ok(())
            }
            ExprKind::List(items) | ExprKind::Tuple(items) => self.exprs(items),
            ExprKind::Dict(entries) => self.exprs(entries.as_flattened_mut()),
            ExprKind::Comprehension(comprehension) => self.comprehension(comprehension),
            ExprKind::Unary(_, operand) | ExprKind::Attribute(operand, _) => self.expr(operand),
            ExprKind::Chain(first, links) => {
                self.expr(first)?;
                self.exprs(links.iter_mut().map(|link| &mut link.operand))
            }
            ExprKind::Conditional(operands) => self.exprs(&mut **operands),
            ExprKind::Index(operands) => self.exprs(&mut **operands),
            ExprKind::Slice(operands) => self.exprs(&mut **operands),
            ExprKind::Call(callee, arguments) => self.expr(callee).and_then(|()| self.arguments(arguments)),
            ExprKind::Function(code, defaults) => {
                self.exprs(defaults)?;
                self.function(Arc::get_mut(code).expect("code is shared only once it runs"), expr.line)
            }
        }
    }

    fn comprehension(&mut self, comprehension: &mut Comprehension) -> Result<()> {
        // What the first clause iterates over is outside the comprehension's scope.
        if let Some(Clause::For(_, items)) = comprehension.clauses.first_mut() {
            self.expr(items)?;
        }
        self.scope().blocks.push(HashMap::default());
        for clause in &comprehension.clauses {
            if let Clause::For(target, _) = clause {
                target_names(target, &mut |name, _| _ = self.scope().declare(name));
            }
        }
        for (at, clause) in comprehension.clauses.iter_mut().enumerate() {
            match clause {
                Clause::For(target, _) if at == 0 => self.target(target)?,
                Clause::For(target, items) => self.target(target).and_then(|()| self.expr(items))?,
                Clause::If(condition) => self.expr(condition)?,
            }
        }
        self.exprs(comprehension.key.iter_mut().chain([&mut comprehension.value]))?;
        self.scope().blocks.pop();
        Ok(())
    }

    fn function(&mut self, code: &mut Code, line: u32) -> Result<()> {
        let mut scope = FunctionScope { blocks: vec![HashMap::default()], ..FunctionScope::default() };
        let Signature { parameters, rest, rest_named, .. } = &code.signature;
        for name in parameters.iter().map(|parameter| &parameter.name).chain(rest).chain(rest_named) {
            if !scope.declare(name) {
                return Err(Error::syntax(line, format!("two parameters are called `{name}`")));
            }
        }
        assigned_names(&code.body, &mut |name, _| _ = scope.declare(name));
        self.functions.push(scope);
        self.block(&mut code.body)?;
        let scope = self.functions.pop().unwrap_or_default();
        (code.slots, code.captures) = (scope.slots as usize, scope.captures);
        Ok(())
    }
}
