//! `@ytt:url`, which encodes and reads URLs as ytt does. Errors never quote a URL, which may hold a password.

mod escaping;
mod reference;

use std::collections::BTreeMap;
use std::rc::Rc;

use escaping::Part;
use pkgfn_starlark::text::Buffer;
use pkgfn_starlark::{Args, Builtin, Dict, List, Module, Result, Thread, Value, bail, limits};
use reference::{Url, User};

use super::codec::{sorted_entries, text_argument};
use super::record::{constant, getter, record};
use crate::tree::{Node, Position};

static FUNCTIONS: [Builtin; 7] = [
    Builtin::new("url.path_segment_encode", |_, args| Ok(Part::Segment.escape(text_argument(args, 1)?)?.into())),
    Builtin::new("url.path_segment_decode", |_, args| Ok(Part::Segment.unescape(text_argument(args, 1)?)?.into())),
    Builtin::new("url.query_param_value_encode", |_, args| Ok(Part::Query.escape(text_argument(args, 1)?)?.into())),
    Builtin::new("url.query_param_value_decode", |_, args| Ok(Part::Query.unescape(text_argument(args, 1)?)?.into())),
    Builtin::new("url.query_params_encode", encode_query),
    Builtin::new("url.query_params_decode", decode_query),
    Builtin::new("url.parse", |_, args| Ok(url_value(Url::parse(text_argument(args, 8)?)?))),
];

pub fn module() -> Value {
    Module::new("url", &FUNCTIONS).into()
}

fn encode_query(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let [parameters] = args.exactly()?;
    let Node::Map(items) = Node::from_value(parameters, &Position::default())? else {
        return Err(parameters.mismatch("a map of lists of strings"));
    };
    let mut out = Buffer::default();
    for (key, values) in sorted_entries(&items)? {
        let Node::List(values) = values else { bail!("the value of {key:?} must be a list of strings") };
        for item in values.iter() {
            let Node::Str(value) = &item.value else { bail!("the value of {key:?} must be a list of strings") };
            let separator: &[u8] = if out.is_empty() { b"" } else { b"&" };
            out.push(&[separator, &Part::Query.escape(key)?, b"=", &Part::Query.escape(value)?].concat())?;
        }
    }
    Ok(Value::Str(out.into()))
}

fn decode_query(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let mut parameters = BTreeMap::new();
    for pair in text_argument(args, 1)?.split(|byte| b"&;".contains(byte)).filter(|pair| !pair.is_empty()) {
        limits::work(20)?;
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        let (key, value) = (halves.next().unwrap_or_default(), halves.next());
        let values = parameters.entry(Part::Query.unescape(key)?).or_insert_with(|| List::new(Vec::new()));
        values.push(Part::Query.unescape(value.unwrap_or_default())?.into())?;
    }
    let dict = Dict::new();
    for (key, values) in parameters {
        dict.insert(key.into(), values.into())?;
    }
    Ok(dict.into())
}

fn url_value(url: Url) -> Value {
    let url = Rc::new(url);
    let (to_strip, to_print) = (url.clone(), url.clone());
    let members = [
        ("user", url.user.as_ref().map(user_value).unwrap_or_default()),
        ("without_user", getter("url.value.without_user", move || url_value(to_strip.without_user()))),
        ("string", getter("url.value.string", move || to_print.to_text().into())),
        ("hostname", constant("url.value.hostname", url.hostname.clone())),
    ];
    record("@ytt:url.value", members)
}

fn user_value(user: &User) -> Value {
    let members = [
        ("name", user.name.clone().into()),
        ("password", user.password.clone().map(Value::Str).unwrap_or_default()),
        ("string", constant("string", user.escaped.clone())),
    ];
    record("@ytt:url.user", members)
}
