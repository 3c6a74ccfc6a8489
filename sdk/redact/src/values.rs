//! Takes a Secret's data apart into what a message could quote.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// How deep files inside files are read.
const DEEPEST: usize = 4;
/// What a manifest says of its own type, in every message about it.
const TYPE_FIELDS: [&str; 2] = ["apiVersion", "kind"];

/// The texts to hide.
#[derive(Default)]
pub struct Values {
    /// Any long piece of these is hidden too.
    pub(crate) texts: BTreeSet<Vec<u8>>,
    /// Files, whose keys and syntax are no secret by themselves. A password such as `{a: b}` only looks like one.
    pub(crate) files: BTreeSet<Vec<u8>>,
}

impl Values {
    /// Adds one key of a Secret, or a file of values: a password, YAML, JSON, other text or bytes.
    pub fn add(&mut self, data: &[u8]) {
        self.add_data(data, 0);
    }

    fn add_data(&mut self, data: &[u8], depth: usize) {
        let Ok(text) = pkgfn_yaml::decode(data) else {
            self.texts.insert(data.to_vec());
            return String::from_utf8_lossy(data).lines().for_each(|line| self.add_line(line, DEEPEST));
        };
        let may_be_file = depth < DEEPEST && text.contains([':', '[', '\n']);
        let documents = may_be_file.then(|| pkgfn_yaml::json::parse_all(data).ok()).flatten().unwrap_or_default();
        let is_template = text.trim().contains('\n') && text.lines().any(is_code);
        let has_fields = documents.iter().any(|document| document.is_object() || document.is_array());
        if has_fields || text.trim().contains('\n') {
            self.files.insert(text.trim().into());
        }
        if has_fields {
            documents.iter().for_each(|document| self.add_value(document, depth + 1));
        } else {
            // A values file may be one quoted string.
            documents.iter().filter_map(Value::as_str).for_each(|text| self.add_text(text));
            text.lines().filter(|line| !(is_template && is_code(line))).for_each(|line| self.add_line(line, depth));
        }
        // Templates keep their code in comments. What it assigns is a value, and the wording of its messages is not.
        for (_, code) in text.lines().filter_map(|line| line.split_once("#@")) {
            self.add_random_words(code);
            match code.find(" = ") {
                Some(at) => self.add_literals(&code[at..]),
                None => unquoted(code.trim()).into_iter().for_each(|text| self.add_text(text)),
            }
        }
    }

    fn add_value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Object(fields) => {
                let is_manifest = TYPE_FIELDS.iter().all(|field| fields.contains_key(*field));
                if is_manifest && value["kind"] == "Secret" {
                    // Short data too, which could not be told from a word elsewhere.
                    secret_data(value).iter().for_each(|data| self.add_data(data, depth + 1));
                }
                for (key, value) in fields {
                    match key.as_str() {
                        "apiVersion" | "kind" if is_manifest => {}
                        "metadata" if is_manifest => self.add_value(&value["annotations"], depth),
                        _ => self.add_value(value, depth),
                    }
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item, depth)),
            Value::String(text) => self.add_data(text.as_bytes(), depth),
            Value::Number(number) => self.add_text(&number.to_string()),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// A line, and what it holds if it is a setting, has a URL with a password, or is base64.
    fn add_line(&mut self, line: &str, depth: usize) {
        let line = line.trim();
        let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "_-. \"".contains(it));
        match line.split_once(['=', ':']).filter(|(name, _)| is_name(name)) {
            Some((name, _)) if TYPE_FIELDS.contains(&name) => return,
            Some((_, value)) if value.starts_with("//") || value.trim_matches('=').is_empty() => {}
            Some((_, value)) => {
                let value = value.trim().trim_end_matches([',', ';']);
                self.add_text(unquoted(value).unwrap_or(value));
            }
            None => {}
        }
        self.add_text(line);
        self.add_random_words(line);
        self.add_literals(line);
        let logins = line.split("://").skip(1).filter_map(|rest| rest.rsplit_once('@')?.0.split_once(':'));
        logins.for_each(|(_, password)| self.add_text(password));
        let decoded = (depth < DEEPEST && line.len() >= 8).then(|| BASE64_STANDARD.decode(line).ok()).flatten();
        let is_text = |text: &String| !text.contains(|it: char| it.is_control() && !it.is_whitespace());
        if let Some(text) = decoded.and_then(|data| String::from_utf8(data).ok()).filter(is_text) {
            self.add_data(text.as_bytes(), depth + 1);
        }
    }

    /// The quoted strings that a line of CUE, TOML or Starlark assigns or lists, without its keys.
    fn add_literals(&mut self, mut line: &str) {
        while let Some(open) = line.find(['"', '\'']) {
            let (before, quote, rest) = (&line[..open], &line[open..=open], &line[open + 1..]);
            let Some((inside, after)) = rest.split_once(quote) else { return };
            if before.trim_end().ends_with(['=', ':', '[', ',']) && !after.starts_with(':') {
                self.add_text(inside);
            }
            line = after;
        }
    }

    /// Adds only the words of a text that look like generated passwords or tokens.
    pub fn add_random_words(&mut self, text: &str) {
        let words = text.split(|character: char| !character.is_ascii_alphanumeric());
        let is_api_version = |word: &str| word.starts_with('v') && (word.contains("alpha") || word.contains("beta"));
        let words = words.filter(|word| word.len() >= 7 && looks_random(word.as_bytes()) && !is_api_version(word));
        words.for_each(|word| self.add_text(word));
    }

    fn add_text(&mut self, text: &str) {
        if matches!(text, "" | "true" | "false" | "null") {
            return;
        }
        // Too short to be found in decoded base64, where anything may stand around it.
        if text.len() < 4 {
            self.texts.insert(BASE64_STANDARD.encode(text).into());
        }
        self.texts.insert(text.into());
    }
}

/// The data of an object if it is a Secret, and of the Secrets inside it, as in a List: one item for each key.
pub fn secret_data(object: &Value) -> Vec<Vec<u8>> {
    match object {
        Value::Object(_) if object["kind"] == "Secret" => {
            let keys = |field: &str| match &object[field] {
                Value::Object(keys) => keys.values().collect(),
                Value::Null => Vec::new(),
                // An API server quotes what has the wrong type, too.
                other => vec![other],
            };
            let written = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into_bytes();
            let decoded = |value: &Value| BASE64_STANDARD.decode(value.as_str()?.replace(['\n', '\r'], "")).ok();
            let data = keys("data").into_iter().map(|value| decoded(value).unwrap_or_else(|| written(value)));
            data.chain(keys("stringData").into_iter().map(written)).collect()
        }
        Value::Object(fields) => fields.values().flat_map(secret_data).collect(),
        Value::Array(items) => items.iter().flat_map(secret_data).collect(),
        _ => Vec::new(),
    }
}

fn is_code(line: &str) -> bool {
    line.trim_start().starts_with("#@")
}

fn unquoted(text: &str) -> Option<&str> {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\''))
}

/// Whether a word mixes letters and digits, as generated passwords and tokens do.
pub fn looks_random(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_alphanumeric)
        && word.iter().any(u8::is_ascii_digit)
        && word.iter().any(u8::is_ascii_alphabetic)
}
