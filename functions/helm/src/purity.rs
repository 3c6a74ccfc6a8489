//! Whether a chart's text shows that it renders the same every time. In doubt it does not.
//!
//! Its templates may call only functions that are known to be pure. With `tpl`, any text within their reach can be a
//! template too: their own strings, the values, and with `.Files` every other file.

mod actions;
mod functions;

use actions::Token;
use memchr::memmem;
use pkgfn_sdk::Bytes;
use serde_json::Value;

/// More text than this is not held for a later look.
const MOST_HELD_BYTES: usize = 16 << 20;
/// How deeply templates may lie in each other's strings.
const MOST_NESTED: usize = 4;
/// `{` as YAML, JSON, TOML and Go can write it.
const ESCAPED_BRACES: [&str; 7] = ["\\173", "\\x7b", "\\x7B", "\\u007b", "\\u007B", "\\U0000007b", "\\U0000007B"];

/// These give only a yes or a no, so a string that they are given reaches no `tpl`.
const TESTS: [&str; 6] = ["contains", "hasPrefix", "hasSuffix", "regexMatch", "eq", "ne"];

/// What has been seen of a chart, its subcharts and its values.
#[derive(Default)]
pub struct Purity {
    is_in_doubt: bool,
    uses_tpl: bool,
    uses_files: bool,
    /// The chart puts text together in a way that could make a template which cannot be read here.
    hides_templates: bool,
    /// These two are read only if the templates can run them.
    values: Vec<Bytes>,
    files: Vec<Bytes>,
    held_bytes: usize,
}

impl Purity {
    /// For a part of the chart that was not read.
    pub fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    pub fn add_values(&mut self, text: Bytes) {
        if self.may_hold(&text) {
            self.values.push(text);
        }
    }

    /// `path` is from the root of the innermost chart.
    pub fn add_file(&mut self, path: &[&str], text: Bytes) {
        match path {
            _ if self.is_in_doubt => {}
            ["templates", _, ..] => self.is_in_doubt = !self.read(&text, 0),
            ["values.yaml" | "Chart.yaml" | "requirements.yaml"] => self.add_values(text),
            ["values.schema.json"] if refers_elsewhere(&text) => self.doubt(),
            _ if self.may_hold(&text) => self.files.push(text),
            _ => {}
        }
    }

    /// The verdict, once all has been added.
    pub fn is_pure(&self) -> bool {
        if self.is_in_doubt || !self.uses_tpl {
            return !self.is_in_doubt;
        }
        let mut run = Self { uses_files: self.uses_files, ..Self::default() };
        let are_values_pure = self.values.iter().all(|text| {
            let documents = pkgfn_yaml::json::parse_all(text);
            !is_binary(text) && documents.is_ok_and(|it| it.iter().all(|value| run.read_strings(value)))
        });
        let are_files_pure = !run.uses_files || self.files.iter().all(|text| run.read_data(text, 0));
        are_values_pure && are_files_pure && !self.hides_templates && !run.hides_templates
    }

    /// Whether a text could hold a template, as it is or once it is parsed. If so, it counts as held.
    fn may_hold(&mut self, text: &[u8]) -> bool {
        // A NUL may be half of a letter in UTF-16.
        let may = ["{{", "\\", "\0"].iter().any(|sign| has(text, sign)) || is_binary(text);
        self.held_bytes += if may { text.len() } else { 0 };
        self.hides_templates |= self.held_bytes > MOST_HELD_BYTES;
        may && !self.is_in_doubt && !self.hides_templates
    }

    fn read_strings(&mut self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.read_data(text.as_bytes(), 0),
            Value::Array(items) => items.iter().all(|item| self.read_strings(item)),
            Value::Object(fields) => {
                fields.iter().all(|(key, field)| self.read_data(key.as_bytes(), 0) && self.read_strings(field))
            }
            _ => true,
        }
    }

    /// Whether a text is pure if `tpl` runs it, also after the chart has parsed it.
    fn read_data(&mut self, text: &[u8], depth: usize) -> bool {
        !is_encoded(text) && depth <= MOST_NESTED && self.read(text, depth)
    }

    /// Whether a template calls only pure functions.
    fn read(&mut self, text: &[u8], depth: usize) -> bool {
        self.uses_files |= has(text, "Files");
        self.hides_templates |= is_encoded(text);
        actions::all(text, |tokens| {
            tokens.iter().enumerate().all(|(at, token)| match *token {
                Token::Name("tpl") => {
                    self.uses_tpl = true;
                    true
                }
                Token::Name("b64dec" | "b32dec") => {
                    self.hides_templates = true;
                    true
                }
                Token::Name("keys" | "values") => loses_order(&tokens[..at], &tokens[at + 1..]),
                Token::Name(name) => functions::is_pure(name),
                Token::Text(_) if matches!(tokens[..at], [.., Token::Name(name)] if TESTS.contains(&name)) => true,
                Token::Text(text) => {
                    let is_pure = !text.ends_with(b"{") && self.read_data(text, depth + 1);
                    self.hides_templates |= !is_pure;
                    true
                }
                _ => true,
            })
        })
    }
}

fn has(text: &[u8], word: &str) -> bool {
    memmem::find(text, word.as_bytes()).is_some()
}

/// Whether parsing a text could bring out an action that it does not show.
fn is_encoded(text: &[u8]) -> bool {
    let has_escape = || ESCAPED_BRACES.iter().any(|escape| has(text, escape));
    memchr::memchr(b'\\', text).is_some() && has_escape() || is_binary(text)
}

/// Whether a text has YAML's tag for base64.
fn is_binary(text: &[u8]) -> bool {
    memmem::find_iter(text, "binary").any(|at| at > 0 && matches!(text[at - 1], b'!' | b':'))
}

/// Whether the list from `keys` or `values`, whose order is by chance, goes straight to `sortAlpha` or `len`.
fn loses_order(before: &[Token<'_>], after: &[Token<'_>]) -> bool {
    let mut depth = 0;
    for (at, token) in after.iter().enumerate() {
        match token {
            Token::Open => depth += 1,
            Token::Close if depth > 0 => depth -= 1,
            Token::Close => return matches!(before, [.., Token::Name("sortAlpha" | "len"), Token::Open]),
            Token::Pipe if depth == 0 => {
                let next = &after[at + 1..];
                let next = next.strip_prefix(&[Token::Name("uniq"), Token::Pipe]).unwrap_or(next);
                return matches!(next, [Token::Name("sortAlpha" | "len"), ..]);
            }
            _ => {}
        }
    }
    false
}

/// Whether a JSON Schema names another, which helm would fetch.
fn refers_elsewhere(schema: &[u8]) -> bool {
    fn refers(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(refers),
            Value::Object(fields) => fields.iter().any(|(key, field)| match (key.as_str(), field.as_str()) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Some(target)) => !target.starts_with('#'),
                ("$schema", Some(dialect)) => !dialect.contains("://json-schema.org/"),
                _ => refers(field),
            }),
            _ => false,
        }
    }
    has(schema, "$") && serde_json::from_slice(schema).map_or(true, |schema| refers(&schema))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TPL: &str = "{{ tpl .Values.a . }}";

    fn is_pure(template: &str, path: &str, text: &str) -> bool {
        let mut purity = Purity::default();
        purity.add_file(&path.split('/').collect::<Vec<_>>(), text.to_owned().into());
        purity.add_file(&["templates", "a.yaml"], template.to_owned().into());
        purity.is_pure()
    }

    #[test]
    fn only_calls_count() {
        for template in [
            "# now, randAlpha and lookup in plain text",
            r#"{{- /* now }} */ -}} {{ .Values.now | default "now }} \" now" | quote }} {{ $now := 1.5e3 }}"#,
            "{{ range $key, $value := .Values.keys }}{{ (index $value 0).date }}{{ end }}\r\n{{ '}' }}",
            "{{ keys .Values (dict) | uniq | sortAlpha }} {{ .Values | keys | sortAlpha }} {{ sortAlpha (values .) }}",
            "{{ keys .Values | len }} {{ if gt (len (keys .Values)) 0 }}{{ end }}",
            "{{ `{{ now }}` }} {{ .Values.a | b64dec }}",
        ] {
            assert!(is_pure(template, "values.yaml", "a: '{{ now }}'"), "{template}");
        }
    }

    #[test]
    fn what_varies_or_is_unknown_is_not_pure() {
        let names = "now date dateInZone htmlDate ago durationRound randAlpha randAlphaNum randAscii randNumeric randInt \
            randBytes uuidv4 shuffle genCA genPrivateKey genSelfSignedCert genSignedCertWithKey bcrypt htpasswd \
            encryptAES getHostByName lookup keys values fromAFutureHelm";
        for name in names.split(' ') {
            for template in ["{{NAME}}", "{{- if (NAME 1) }}", "{{ 1|NAME }}", "{{ $a:=NAME }}", "{{ \"}}\" | NAME }}"]
            {
                assert!(!is_pure(&template.replace("NAME", name), "", ""), "{name} in {template}");
            }
        }
        for template in ["{{ keys . | first | sortAlpha }}", "{{ first (keys .) | sortAlpha }}", "{{ 1", "{{ % }}"] {
            assert!(!is_pure(template, "", ""), "{template}");
        }
    }

    #[test]
    fn tpl_reaches_values_strings_and_files() {
        assert!(is_pure(TPL, "values.yaml", "a: '{{ .Release.Name }}' # {{ now }}\nb: a binary!"));
        for values in [
            "a: '{{ now }}'",
            "a: {'{{ now }}': 1}",
            r#"a: ["\x7b\x7b now }}"]"#,
            "a: \"{\\\n  { now }}\"",
            "a: !!binary e3sgbm93IH19",
        ] {
            assert!(!is_pure(TPL, "values.yaml", values), "{values}");
        }
        for template in [
            r#"{{ tpl "{{ now }}" . }}"#,
            r#"{{ tpl (printf "{{ %s }}" .Values.a) . }}"#,
            r#"{{ tpl (print "{" "{ now }}") . }}"#,
            r#"{{ tpl "\x7b\x7b now }}" . }}"#,
            "{{ tpl (b64dec .Values.a) . }}",
        ] {
            assert!(!is_pure(template, "", ""), "{template}");
        }
        assert!(is_pure(TPL, "README.md", "{{ now }}"));
        assert!(!is_pure(r#"{{ tpl (.Files.Get "README.md") . }}"#, "README.md", "{{ now }}"));
    }

    #[test]
    fn looking_for_braces_makes_no_template() {
        let template =
            r#"{{ if or (contains "{{" .Values.a) (hasPrefix "{" .Values.a) }}{{ tpl .Values.a . }}{{ end }}"#;
        assert!(is_pure(template, "values.yaml", "a: '{{ .Release.Name }}'"));
        assert!(!is_pure(template, "values.yaml", "a: '{{ now }}'"));
        assert!(!is_pure(r#"{{ tpl (contains "a" .Values.a | ternary "{{ now }}" "") . }}"#, "", ""));
    }

    #[test]
    fn a_schema_from_elsewhere_is_an_outside_input() {
        assert!(is_pure("", "values.schema.json", r##"{"properties": {"a": {"$ref": "#/$defs/a"}}}"##));
        assert!(!is_pure("", "values.schema.json", r#"{"allOf": [{"$ref": "https://example.com/a.json"}]}"#));
    }
}
