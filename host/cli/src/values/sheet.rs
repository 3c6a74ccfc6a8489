//! A step's values with their descriptions, and the YAML that shows them.
//!
//! Passed back, that YAML must change nothing. So a value is written out only where it is known to be the one that the
//! step has. All else is commented out.

use pkgfn_redact::{HIDDEN, Redactor};
use pkgfn_yaml::json::{emit, items, parse_all};
use serde_json::{Map, Value, json};

/// All that ends a comment for some YAML reader.
const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// One value. With fields, it is a map.
#[derive(Clone, Default)]
pub struct Entry {
    pub description: String,
    /// What a schema demands of it.
    rules: Vec<String>,
    state: State,
    fields: Vec<(String, Entry)>,
    /// What each item of a list looks like.
    item: Option<Box<Entry>>,
}

#[derive(Clone, Default)]
pub enum State {
    /// It has no value, apart from its fields.
    #[default]
    Unset,
    /// The step has this value.
    Set(Value),
    /// It is said to have this one.
    Documented(Value),
    /// It comes from a source that is not to be shown or overridden.
    SetBy(String),
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn field(&mut self, key: &str) -> Option<&mut Self> {
        self.fields.iter_mut().find(|(own, _)| own == key).map(|(_, entry)| entry)
    }

    pub fn take_field(&mut self, key: &str) -> Option<Self> {
        let at = self.fields.iter().position(|(own, _)| own == key)?;
        Some(self.fields.remove(at).1)
    }

    pub fn add_field(&mut self, key: &str) -> &mut Self {
        let at = self.fields.iter().position(|(own, _)| own == key).unwrap_or(self.fields.len());
        if at == self.fields.len() {
            self.fields.push((key.into(), Self::default()));
        }
        &mut self.fields[at].1
    }

    /// Lays values over these: maps merge, and all else replaces.
    pub fn lay(&mut self, values: &Value, state: &dyn Fn(Value) -> State) {
        match values {
            Value::Object(fields) if !fields.is_empty() || !self.fields.is_empty() => {
                self.state = State::Unset;
                fields.iter().for_each(|(key, value)| self.add_field(key).lay(value, state));
            }
            value => (self.state, self.fields) = (state(value.clone()), Vec::new()),
        }
    }

    /// Takes from weaker values what these lack.
    pub fn fill(&mut self, weaker: Self) {
        if self.description.is_empty() {
            self.description = weaker.description;
        }
        weaker.rules.into_iter().for_each(|rule| self.add_rule(rule));
        self.item = self.item.take().or(weaker.item);
        self.state = match &self.state {
            State::Unset if self.fields.is_empty() => weaker.state,
            State::Unset => State::Unset,
            State::Set(value) | State::Documented(value) if *value == json!({}) && !weaker.fields.is_empty() => {
                State::Unset
            }
            _ => return,
        };
        weaker.fields.into_iter().for_each(|(key, field)| self.add_field(&key).fill(field));
    }

    /// Notes that a source sets these keys, and keeps none of its values.
    pub fn mark(&mut self, values: &Value, source: &str) {
        if values.is_object() {
            self.lay(values, &|_| State::SetBy(source.into()));
        }
    }

    pub fn mark_file(&mut self, data: &[u8], source: &str) {
        parse_all(data).unwrap_or_default().iter().for_each(|values| self.mark(values, source));
    }

    /// Marks each value that has a Secret's data in it.
    pub fn hide(&mut self, redactor: &Redactor) {
        if let State::Set(value) | State::Documented(value) = &self.state
            && has_secret(value, redactor)
        {
            self.state = State::SetBy("a Secret".into());
        }
        self.fields.iter_mut().for_each(|(_, field)| field.hide(redactor));
    }

    /// Adds what an OpenAPI or JSON schema says, where nothing has been said yet.
    pub fn describe(&mut self, schema: &Value) {
        self.describe_part(schema, schema, &[]);
    }

    /// `followed` are the references on the way here, since a schema may hold itself.
    fn describe_part(&mut self, schema: &Value, root: &Value, followed: &[&str]) {
        if self.description.is_empty() {
            self.description = schema["description"].as_str().or(schema["title"].as_str()).unwrap_or_default().into();
        }
        if let (State::Unset, true, Some(default)) = (&self.state, self.fields.is_empty(), schema.get("default")) {
            self.lay(default, &State::Documented);
        }
        let has_telling_value = matches!(&self.state, State::Set(value) | State::Documented(value) if !value.is_null());
        if let Some(kind) = schema["type"].as_str().filter(|kind| !has_telling_value && *kind != "object") {
            self.add_rule(format!("Type: {kind}."));
        }
        if schema["enum"].is_array() {
            self.add_rule(format!(
                "One of: {}.",
                items(&schema["enum"]).map(Value::to_string).collect::<Vec<_>>().join(", ")
            ));
        }
        if schema["deprecated"] == true {
            self.add_rule("Deprecated.".into());
        }
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let field = self.add_field(key);
            let is_required = items(&schema["required"]).any(|name| name == key) && property["default"].is_null();
            if is_required || property["default"] == "" && property["minLength"].as_u64() > Some(0) {
                field.add_rule("Required.".into());
            }
            field.describe_part(property, root, followed);
        }
        if schema["items"].is_object() {
            self.item.get_or_insert_default().describe_part(&schema["items"], root, followed);
        }
        items(&schema["allOf"]).for_each(|part| self.describe_part(part, root, followed));
        if let Some(reference) = schema["$ref"].as_str().filter(|it| !followed.contains(it) && followed.len() < 4)
            && let Some(target) = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer))
        {
            self.describe_part(target, root, &[followed, &[reference]].concat());
        }
    }

    fn add_rule(&mut self, rule: String) {
        let name = |rule: &str| rule.split(':').next().map(str::to_owned);
        if self.rules.iter().all(|own| name(own) != name(&rule)) {
            self.rules.push(rule);
        }
    }

    /// The whole file.
    pub fn write(&self, heading: &str) -> String {
        let mut writer = Writer { out: String::new(), is_example: false };
        writer.comment(heading, 0);
        writer.out.push('\n');
        writer.fields(self, 0);
        if self.is_empty() {
            writer.out.pop();
        }
        writer.out
    }

    /// Whether any of it is written out. A map whose fields are all commented out would be a null.
    fn is_set(&self) -> bool {
        matches!(self.state, State::Set(_)) || self.fields.iter().any(|(_, field)| field.is_set())
    }
}

/// A short value is found only in quotes, so a number gets some.
fn has_secret(value: &Value, redactor: &Redactor) -> bool {
    match value {
        Value::Number(number) => has_secret(&number.to_string().into(), redactor),
        Value::Array(items) if items.iter().any(|item| has_secret(item, redactor)) => true,
        Value::Object(fields) if fields.values().any(|field| has_secret(field, redactor)) => true,
        _ => redactor.hide(&value.to_string(), &mut |_| false).contains(HIDDEN),
    }
}

struct Writer {
    out: String,
    /// All of the text will be a comment.
    is_example: bool,
}

impl Writer {
    fn fields(&mut self, map: &Entry, depth: usize) {
        for (at, (key, entry)) in map.fields.iter().enumerate() {
            // After a string that keeps its last empty line, one more would be a part of it.
            if at > 0 && depth == 0 && !entry.description.is_empty() && !self.is_example && !self.out.ends_with("\n\n")
            {
                self.out.push('\n');
            }
            self.entry(key, entry, depth);
        }
    }

    fn entry(&mut self, key: &str, entry: &Entry, depth: usize) {
        self.comment(&entry.description, depth);
        let mut rules = entry.rules.clone();
        if let State::SetBy(source) = &entry.state {
            rules.push(format!("Set by {source}."));
        }
        self.comment(&rules.join(" "), depth);
        if let Some(item) = entry.item.as_ref().filter(|item| !item.is_empty()) {
            let mut example = Self { out: "Each item has:\n".into(), is_example: true };
            example.fields(item, 1);
            self.comment(&example.out, depth);
        }
        let value = match &entry.state {
            State::Documented(_) if !entry.fields.is_empty() => None,
            State::Set(value) | State::Documented(value) => Some(value),
            State::Unset | State::SetBy(_) => None,
        };
        let yaml = yaml(key, value, depth);
        if entry.is_set() || self.is_example {
            self.out.push_str(&yaml);
        } else {
            let indent = "  ".repeat(depth);
            for line in yaml.split_terminator(LINE_ENDS) {
                self.out.push_str(&format!("{indent}#{}\n", line.strip_prefix(&indent).unwrap_or(line)));
            }
        }
        // Under a long string, a comment would be a part of it.
        if value.is_none_or(|value| value.is_null() || value.is_object()) {
            self.fields(entry, depth + 1);
        }
    }

    fn comment(&mut self, text: &str, depth: usize) {
        let text = text.replace("\r\n", "\n");
        for line in text.trim_matches('\n').trim_end().split_terminator(LINE_ENDS) {
            let line: String = line.chars().filter(|letter| !letter.is_control() || *letter == '\t').collect();
            self.out.push_str(format!("{}# {line}", "  ".repeat(depth)).trim_end());
            self.out.push('\n');
        }
    }
}

/// A key with its value, if any. The emitter does the indenting, since only it knows where a string's lines end.
fn yaml(key: &str, value: Option<&Value>, depth: usize) -> String {
    let own = Value::Object(Map::from_iter([(key.to_owned(), value.cloned().unwrap_or_default())]));
    let nested = emit(&(0..depth).fold(own, |inner, _| json!({"a": inner})));
    let yaml: String = nested.split_inclusive('\n').skip(depth).filter(|line| *line != "...\n").collect();
    match yaml.strip_suffix(" null\n").filter(|_| value.is_none()) {
        Some(bare) => format!("{bare}\n"),
        None => yaml,
    }
}
