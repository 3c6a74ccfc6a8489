//! `@ytt:library`.

use std::rc::Rc;

use pkgfn_starlark::{Args, Error, Module, Result, Thread, Value, bail, limits};

use crate::arguments::flag;
use crate::folders::Place;
use crate::fragment::Fragment;
use crate::layers::{Layer, Layers, LibraryName};
use crate::library::{Configured, Evaluated, Library};
use crate::scope::Scope;
use crate::tree::{Item, Items, Node, Position, Traits};

/// The module for a file at `place`.
pub fn module(scope: &Scope, place: Place) -> Value {
    let (parent, inherited) = (scope.library.clone(), scope.inherited.clone());
    let get = move |_: &mut Thread, args: Args<'_>| Instance::get(&parent, &inherited, place, args);
    Module::new("library", &[]).with("get", Value::closure("library.get", get)).into()
}

/// A private library, with the values and schemas that it has been given so far.
#[derive(Clone)]
struct Instance {
    library: Library,
    name: LibraryName,
    layers: Layers,
}

type Method = fn(&Instance, &mut Thread, Args<'_>) -> Result<Value>;

const METHODS: [(&str, Method); 5] = [
    ("library.with_data_values", Instance::with_data_values),
    ("library.with_data_values_schema", Instance::with_data_values_schema),
    ("library.eval", Instance::eval),
    ("library.export", Instance::export),
    ("library.data_values", Instance::data_values),
];

impl Instance {
    fn get(parent: &Library, inherited: &Layers, place: Place, args: Args<'_>) -> Result<Value> {
        const SKIP: &str = "dangerous_data_values_disable_validation";
        const SWITCHES: [&str; 3] = ["ignore_unknown_comments", "implicit_map_key_overrides", "strict"];
        let path = args.exactly::<1>()?[0].expect_str()?.to_string();
        if path.starts_with('@') {
            bail!("a library's name is given without `@`");
        }
        let [alias, skip, ..] = args.keywords(["alias", SKIP, SWITCHES[0], SWITCHES[1], SWITCHES[2]])?;
        let mut library = Library {
            root: parent.session.package.folders.library(place.folder, &path)?,
            skips_validation: flag(SKIP, skip)? || parent.skips_validation,
            ..parent.clone()
        };
        let dialect = &mut library.dialect;
        let settings =
            [&mut dialect.ignore_unknown_comments, &mut dialect.implicit_map_key_overrides, &mut dialect.strict];
        for (name, setting) in SWITCHES.into_iter().zip(settings) {
            if let given @ Some(_) = args.keyword(name) {
                *setting = flag(name, given)?;
            }
        }
        let alias = alias.map(Value::expect_str).transpose()?.map_or(String::new(), ToString::to_string);
        Self { library, name: LibraryName { path, alias }, layers: inherited.clone() }.into_value()
    }

    fn into_value(self) -> Result<Value> {
        let layers = self.layers.values.len() + self.layers.schemas.len();
        limits::work(8 * layers)?;
        let this = Rc::new((self, limits::Charge::new(layers * size_of::<Layer>())));
        let add = |module: Module, (name, method): (&'static str, Method)| {
            let this = this.clone();
            let closure = Value::closure(name, move |thread, args| method(&this.0, thread, args));
            module.with(name.trim_start_matches("library."), closure)
        };
        Ok(METHODS.into_iter().fold(Module::new("library", &[]), add).into())
    }

    fn with_data_values(&self, _: &mut Thread, args: Args<'_>) -> Result<Value> {
        let (document, plain) = (document(args)?, flag("plain", args.keywords(["plain"])?[0])?);
        if plain && document.value.has(Traits::ANNOTATED) {
            bail!("with plain=True, the values can have no annotations");
        }
        let mut next = self.clone();
        next.layers.values.push(Layer::direct(document, plain));
        next.into_value()
    }

    fn with_data_values_schema(&self, _: &mut Thread, args: Args<'_>) -> Result<Value> {
        let mut next = self.clone();
        next.layers.schemas.push(Layer::direct(document(args)?, false));
        next.into_value()
    }

    fn configure(&self, thread: &mut Thread) -> Result<Configured> {
        self.library.configure(thread, self.layers.enter(&self.name))
    }

    fn evaluate(&self, thread: &mut Thread) -> Result<Evaluated> {
        let configured = self.configure(thread)?;
        self.library.evaluate(thread, configured, Vec::new())
    }

    fn eval(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        args.exactly::<0>()?;
        Ok(Fragment::value(Node::Documents(Items::new(self.evaluate(thread)?.documents)?)))
    }

    fn data_values(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        args.exactly::<0>()?;
        self.configure(thread)?.values.to_struct()
    }

    fn export(&self, thread: &mut Thread, args: Args<'_>) -> Result<Value> {
        let symbol = args.exactly::<1>()?[0].expect_str()?.to_text();
        let wanted = args.keywords(["path"])?[0].map(Value::expect_str).transpose()?.filter(|path| !path.is_empty());
        if symbol.starts_with('_') {
            bail!("a name that starts with `_` is private");
        }
        let mut exports = self.evaluate(thread)?.exports;
        exports.retain(|(path, _)| wanted.is_none_or(|wanted| wanted == path.as_str()));
        let found: Vec<_> = exports.iter().filter_map(|(path, all)| Some((path.as_str(), all.get(&symbol)?))).collect();
        match found[..] {
            [(_, value)] => Ok(value.clone()),
            [] => Err(Error::new(format!("the library `{}` does not define `{symbol}`", self.name.path))
                .suggest(&symbol, exports.iter().flat_map(|(_, all)| all.iter().map(|(name, _)| name)))),
            _ => {
                let paths: Vec<_> = found.iter().map(|(path, _)| *path).collect();
                bail!("`{symbol}` is defined in {}; choose one with path=", paths.join(" and "))
            }
        }
    }
}

fn document(args: Args<'_>) -> Result<Item> {
    let mut value = Node::item_value(&args.exactly::<1>()?[0], &Position::default())?;
    value.naturalize()?;
    Ok(Item::unkeyed(value, Position::default()))
}
