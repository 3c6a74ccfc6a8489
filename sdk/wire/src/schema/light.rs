//! Validates against the keywords that `#[derive(JsonSchema)]` writes, which spares an author's build some thirty crates.
//!
//! It never refuses what the full validator accepts. Any other keyword, and a pattern beyond regex-lite, is left to the
//! host, which checks the whole schema before it calls.

use std::cmp::Ordering;

use regex_lite::Regex;
use serde_json::{Map, Number, Value};

use super::wording::{Fault, Wording, below};
use crate::{Error, Result};

pub struct Validator;

impl Validator {
    pub fn new(_: &Value) -> Result<Self> {
        Ok(Self)
    }

    pub fn faults(&self, schema: &Value, value: &Value, wording: Wording) -> Vec<Fault> {
        Walk { root: schema, wording }.faults(schema, value, "")
    }
}

struct Walk<'a> {
    root: &'a Value,
    wording: Wording,
}

impl Walk<'_> {
    fn faults(&self, schema: &Value, value: &Value, pointer: &str) -> Vec<Fault> {
        let fault = |what: &str| (pointer.into(), Error::new(format!("{} {what}", self.wording.subject(pointer))));
        if schema == false {
            return vec![fault("is not allowed")];
        }
        let mut faults = Vec::new();
        for (keyword, rule) in schema.as_object().into_iter().flatten() {
            let fits = |schema: &Value, value: &Value| self.faults(schema, value, pointer).is_empty();
            match (keyword.as_str(), rule, value) {
                ("$ref", Value::String(target), _) => {
                    let target = target.strip_prefix('#').and_then(|target| self.root.pointer(target));
                    faults.extend(target.into_iter().flat_map(|target| self.faults(target, value, pointer)));
                }
                ("allOf", Value::Array(all), _) => {
                    faults.extend(all.iter().flat_map(|branch| self.faults(branch, value, pointer)));
                }
                // A keyword that is passed over could make two branches of a `oneOf` fit.
                ("anyOf" | "oneOf", Value::Array(all), _) if !all.iter().any(|branch| fits(branch, value)) => {
                    faults.push(fault("has none of the forms that it may have"));
                }
                ("contains", _, Value::Array(items))
                    if schema.get("minContains").is_none() && !items.iter().any(|item| fits(rule, item)) =>
                {
                    faults.push(fault("lacks an item that it must contain"));
                }
                ("required", Value::Array(keys), Value::Object(fields)) => {
                    let missing = keys.iter().filter_map(Value::as_str).filter(|key| !fields.contains_key(*key));
                    faults.extend(missing.map(|key| self.wording.missing(pointer, key)));
                }
                _ => faults.extend(breach(keyword, rule, value).map(|what| fault(&what))),
            }
        }
        match value {
            Value::Object(fields) => faults.extend(self.in_fields(schema, fields, pointer)),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let rule = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                    faults.extend(self.faults(rule, item, &format!("{pointer}/{index}")));
                }
            }
            _ => {}
        }
        faults
    }

    fn in_fields(&self, schema: &Value, fields: &Map<String, Value>, pointer: &str) -> Vec<Fault> {
        let patterns = schema["patternProperties"].as_object().into_iter().flatten();
        let patterns: Vec<_> = patterns.map(|(pattern, rule)| (Regex::new(pattern).ok(), rule)).collect();
        let mut faults = Vec::new();
        for (key, field) in fields {
            let matched = patterns.iter().filter_map(|(pattern, rule)| match pattern {
                Some(pattern) => pattern.is_match(key).then_some(*rule),
                None => Some(&Value::Null),
            });
            let mut rules: Vec<_> = schema["properties"].get(key).into_iter().chain(matched).collect();
            match &schema["additionalProperties"] {
                _ if !rules.is_empty() => {}
                Value::Bool(false) => faults.push(self.wording.unknown(pointer, key, schema.get("properties"))),
                rule => rules.push(rule),
            }
            faults.extend(rules.into_iter().flat_map(|rule| self.faults(rule, field, &below(pointer, key))));
        }
        faults
    }
}

/// How a value breaks a keyword that has no schema in it.
fn breach(keyword: &str, rule: &Value, value: &Value) -> Option<String> {
    let size = |count: usize, unit: &str| {
        let is_least = keyword.starts_with("min");
        let breaks =
            rule.as_u64().is_some_and(|limit| if is_least { limit > count as u64 } else { limit < count as u64 });
        breaks.then(|| format!("has {} than {rule} {unit}", if is_least { "fewer" } else { "more" }))
    };
    let (breaks, what) = match (keyword, rule, value) {
        ("type", Value::Array(types), _) => (!types.iter().any(|name| has_type(name, value)), "is not of any type in"),
        ("type", _, _) => (!has_type(rule, value), "is not of type"),
        ("const", _, _) => (!equal(rule, value), "is not"),
        ("enum", Value::Array(choices), _) => (!choices.iter().any(|choice| equal(choice, value)), "is not one of"),
        ("minimum", Value::Number(limit), Value::Number(number)) => {
            (compare(number, limit).is_lt(), "is less than the minimum of")
        }
        ("maximum", Value::Number(limit), Value::Number(number)) => {
            (compare(number, limit).is_gt(), "is greater than the maximum of")
        }
        ("pattern", Value::String(pattern), Value::String(text)) => {
            // The two validators' classes, such as `\s`, are sure to agree only on ASCII.
            let is_sure = text.is_ascii() || !pattern.contains('\\') && !pattern.contains("(?i");
            (is_sure && Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text)), "does not match")
        }
        ("minLength" | "maxLength", _, Value::String(text)) => return size(text.chars().count(), "characters"),
        ("minItems" | "maxItems", _, Value::Array(items)) => return size(items.len(), "items"),
        ("minProperties" | "maxProperties", _, Value::Object(fields)) => return size(fields.len(), "keys"),
        ("uniqueItems", Value::Bool(true), Value::Array(items)) => {
            let distinct: std::collections::HashSet<_> = items.iter().collect();
            return (distinct.len() < items.len()).then(|| "has an item twice".into());
        }
        _ => return None,
    };
    breaks.then(|| format!("{what} {rule}"))
}

fn has_type(name: &Value, value: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number" || name == "integer" && number.as_f64().is_some_and(|it| it.fract() == 0.0)
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// To JSON Schema, 1 is 1.0.
fn equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => compare(one, other).is_eq(),
        _ => one == other,
    }
}

/// Exact for integers that a float cannot hold.
fn compare(one: &Number, other: &Number) -> Ordering {
    match (one.as_i128(), other.as_i128()) {
        (Some(one), Some(other)) => one.cmp(&other),
        _ => one.as_f64().partial_cmp(&other.as_f64()).unwrap_or(Ordering::Equal),
    }
}

#[cfg(all(test, feature = "json-schema"))]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use schemars::JsonSchema;
    use serde_json::{Value, json};

    use super::super::{derive_schema, full, plain};
    use super::{Validator, Wording};

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    struct Options {
        #[schemars(range(min = 1, max = 9_007_199_254_740_992_u64))]
        count: Option<u64>,
        #[schemars(range(min = 0.5))]
        share: Option<f64>,
        #[schemars(length(min = 2, max = 3), regex(pattern = "^[a-z]+$"))]
        word: Option<String>,
        #[schemars(length(min = 1, max = 2), inner(range(max = 2)))]
        list: Option<Vec<i8>>,
        letter: Option<char>,
        flag: Option<bool>,
        set: Option<BTreeSet<String>>,
        pair: Option<(u8, String)>,
        texts: Option<BTreeMap<String, String>>,
        by_number: Option<BTreeMap<u8, bool>>,
        plain: Option<Plain>,
        source: Option<Source>,
        either: Option<Either>,
        node: Option<Node>,
        any: Option<Value>,
    }

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    enum Plain {
        A,
        B,
    }

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    enum Source {
        /// A doc comment makes a branch of its own.
        A,
        B(u8),
        C {
            name: String,
        },
    }

    #[derive(JsonSchema)]
    #[serde(untagged)]
    #[allow(dead_code)]
    enum Either {
        Number(i32),
        Texts(Vec<String>),
    }

    #[derive(JsonSchema)]
    #[allow(dead_code)]
    struct Node {
        name: String,
        next: Option<Box<Node>>,
    }

    fn messages(schema: &Value, value: &Value) -> Vec<String> {
        Validator.faults(schema, value, Wording("option")).iter().map(|(_, error)| error.to_string()).collect()
    }

    #[test]
    fn it_finds_faults_in_a_derived_schema_where_the_full_validator_does() {
        let schema = derive_schema::<Options>();
        let (light, full) = (Validator::new(&schema).unwrap(), full::Validator::new(&schema).unwrap());
        let values = json!([
            null, true, -1, 0, 1, 1.0, 0.25, 2.5, 300, 9_007_199_254_740_992_u64, 9_007_199_254_740_993_u64,
            "", "é", "ab", "éé", "aB", "abcd", "A", "B", [], [1], [3], [1, 2, 1], [1, "a"], [1, "a", 2], ["a", "b"],
            ["a", "a"], {}, {"1": true}, {"1": "a"}, {"a/~": 1}, {"B": 1}, {"B": -1}, {"C": {"name": "a"}}, {"C": {}},
            {"name": "a"}, {"name": "a", "next": {"name": "b", "next": {"nam": "c"}}},
        ]);
        let (mut accepted, mut refused, mut plainly) = (0, 0, 0);
        for key in schema["properties"].as_object().unwrap().keys().map(String::as_str).chain(["other"]) {
            for value in values.as_array().unwrap() {
                let options = json!({key: value});
                let [found, expected] = [
                    light.faults(&schema, &options, Wording("option")),
                    full.faults(&schema, &options, Wording("option")),
                ]
                .map(|faults| faults.into_iter().map(|(pointer, _)| pointer).collect::<BTreeSet<_>>());
                assert_eq!(found, expected, "{options}");
                let is_plain = plain::surely_fits(&schema, &options);
                assert!(expected.is_empty() || !is_plain, "{options}");
                plainly += usize::from(is_plain);
                *(if found.is_empty() { &mut accepted } else { &mut refused }) += 1;
            }
        }
        assert!(accepted > 50 && refused > 300 && plainly > 40, "{accepted}, {refused} and {plainly}");
    }

    #[test]
    fn all_faults_come_at_once_and_quote_no_value() {
        let options = json!({"count": 0, "word": "HUNTER2", "node": {"nam": "hunter2"}, "flag": "hunter2"});
        let mut found = messages(&derive_schema::<Options>(), &options);
        found.sort();
        let expected = [
            "missing option `node.name`",
            "option `count` is less than the minimum of 1",
            "option `flag` is not of type \"boolean\"",
            "option `word` does not match \"^[a-z]+$\"",
            "option `word` has more than 3 characters",
            "unknown option `node.nam`\n  help: did you mean `name`?",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn what_it_cannot_judge_is_left_to_the_host() {
        for (schema, value) in [
            (json!({"pattern": "^(?!x)\\p{L}$"}), json!("a")),
            (json!({"pattern": "^\\s$"}), json!("\u{a0}")),
            (json!({"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}), json!(2)),
            (json!({"patternProperties": {"^(?!x)": true}, "additionalProperties": false}), json!({"a": 1})),
        ] {
            assert!(messages(&schema, &value).is_empty(), "{schema}");
        }
    }
}
