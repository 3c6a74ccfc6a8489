//! A function's options as a Markdown page.

use pkgfn_yaml::json::items;
use serde_json::Value;

use crate::Described;

/// The reference page of a function, from its schema alone.
pub fn options_reference(function: &Described) -> String {
    let mut page = format!("<!-- Written by `pkgfn function docs`. -->\n\n# {} options\n\n", function.name);
    if !function.summary.is_empty() {
        page += &format!("{}\n\n", function.summary);
    }
    page += &format!("- Stage: {}\n", function.stages.join(", "));
    if !function.capabilities.is_empty() {
        page += &format!("- Capabilities: {}\n", function.capabilities.join(", "));
    }
    let mut rows = String::new();
    add_rows(&mut rows, "", &Value::Object(function.options_schema.clone()));
    if rows.is_empty() {
        return page + "\nIt has no options.\n";
    }
    format!("{page}\n| Option | Type | Default | Description |\n|---|---|---|---|\n{rows}")
}

fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|keyword| items(&schema[keyword]))
}

/// Adds a row for each option below `path`. A list's items are `[]`, and a map's values are `*`.
fn add_rows(rows: &mut String, path: &str, schema: &Value) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    for (key, option) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = items(&schema["required"]).any(|name| name == key);
        let default = match &option["default"] {
            _ if is_required => "required".into(),
            Value::Null => String::new(),
            default => format!("`{default}`"),
        };
        let cells = [format!("`{}`", below(key)), type_of(option), default, description(option)];
        let cells = cells.map(|cell| cell.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|"));
        *rows += &format!("| {} |\n", cells.join(" | "));
        add_rows(rows, &below(key), option);
    }
    for (keyword, path) in [("items", format!("{path}[]")), ("additionalProperties", below("*"))] {
        if schema[keyword].is_object() {
            add_rows(rows, &path, &schema[keyword]);
        }
    }
    branches(schema).for_each(|branch| add_rows(rows, path, branch));
}

fn literal(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("`{value}`"), |text| format!("`{text}`"))
}

fn type_of(schema: &Value) -> String {
    let mut choices: Vec<_> = items(&schema["enum"]).chain(schema.get("const")).map(literal).collect();
    if choices.is_empty() && schema["type"].is_null() {
        choices.extend(branches(schema).map(type_of));
    }
    choices.extend(items(&schema["type"]).filter_map(Value::as_str).map(Into::into));
    choices.dedup();
    match schema["type"].as_str() {
        _ if !choices.is_empty() => choices.join(" or "),
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(kind) => kind.into(),
        None => "any".into(),
    }
}

/// An option's description, then that of each of its choices.
fn description(schema: &Value) -> String {
    let choices = branches(schema)
        .filter_map(|branch| Some(format!(" {}: {}", literal(branch.get("const")?), branch["description"].as_str()?)));
    format!("{}{}", schema["description"].as_str().unwrap_or_default(), choices.collect::<String>())
}
