use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::*;

const PASSWORD: &str = "a?>~ \"b&c+é\\😀'd";

fn hide(data: &str, message: &str) -> String {
    let mut values = Values::default();
    values.add(data.as_bytes());
    Redactor::from(values).hide(message, &mut |words| words == b"postgresql")
}

#[track_caller]
fn assert_hidden(data: &str, form: &str) {
    assert_eq!(hide(data, &format!("it refuses {form}, again")), "it refuses <redacted>, again", "{form}");
}

#[test]
fn quoted_and_url_forms_are_hidden() {
    for form in [
        PASSWORD,
        r#"a?>~ \"b&c+é\\😀'd"#,
        r#"a?\u003e~ \"b\u0026c+\u00e9\\\ud83d\ude00'd"#,
        r#"a?>~ "b&c+\xc3\xa9\\\U0001f600\'d"#,
        r#"a?>~ \\\"b&c+é\\\\😀'd"#,
        r#"a?>~ "b&c+é\😀''d"#,
        "a%3F%3E~+%22b%26c%2B%C3%A9%5C%F0%9F%98%80%27d",
        "a%3f%3e~%20%22b&c+%c3%a9%5c%f0%9f%98%80'd",
    ] {
        assert_hidden(PASSWORD, form);
    }
    assert_hidden("hunter2", "68756e74657232");
}

#[test]
fn base64_is_hidden_at_any_offset_in_either_alphabet() {
    for password in [PASSWORD, "???>>>", "word"] {
        for (before, after) in [("", ""), ("u", "@h"), ("u:", "!"), ("me:", "")] {
            let text = format!("{before}{password}{after}");
            assert_hidden(password, &BASE64_STANDARD.encode(&text));
            assert_hidden(password, &BASE64_URL_SAFE_NO_PAD.encode(&text));
        }
    }
    assert_hidden("ab", "YWI=");
}

#[test]
fn encodings_inside_each_other_are_hidden() {
    let inner = BASE64_STANDARD.encode(format!("me:{PASSWORD}"));
    assert_hidden(PASSWORD, &BASE64_STANDARD.encode(json!({"auth": inner}).to_string()));
    assert_hidden(PASSWORD, &BASE64_STANDARD.encode(json!({"password": PASSWORD}).to_string()));
    assert_hidden(PASSWORD, &format!("{}\n  {}", &inner[..12], &inner[12..]));
    assert_hidden(PASSWORD, &format!("{}\\n{}", &inner[..12], &inner[12..]));
    assert_hidden("???>>>", "Pz8%2FPj4%2B");
}

#[test]
fn what_a_file_holds_is_hidden_and_its_keys_are_not() {
    let docker = json!({"auths": {"r.test": {"auth": BASE64_STANDARD.encode("me:open-sesame")}}}).to_string();
    for file in [
        "database:\n  passwords: [open-sesame]",
        "nested: |\n  {\"database\": \"open-sesame\"}",
        "export DATABASE=open-sesame\nOTHER=1",
        "[database]\npassword = 'open-sesame'",
        "database: postgres://me:open-sesame@host/db",
        "#@ password = \"open-sesame\"\ndatabase: #@ password",
        "database: 'open-sesame'\n broken: [",
        "\u{feff}database: open-sesame\r\n",
        "app: database: password: \"open-sesame\"",
        "#@ load('a.star', 'database')\n#@ login = {'database': 'open-sesame'}",
        &docker,
    ] {
        assert_eq!(hide(file, "database at r.test: open-sesame"), "database at r.test: <redacted>", "{file}");
    }
    for password in ["{a1: b2}", "[brackets]", "#comment", "*alias", "key: value", "4711"] {
        assert_hidden(password, password);
    }
}

#[test]
fn a_part_of_a_long_value_is_hidden() {
    let token = "8f3k2jf83kd0s8fj3k2l1m9x8c7v6b5n4m3a2s1d";
    assert_hidden(token, &token[..9]);
    (1..20).for_each(|start| assert_hidden(token, &token[start..start + 16]));
    assert_eq!(hide("open-sesame", "cannot read `open-se...`"), "cannot read `<redacted>...`");
    assert_eq!(hide("first line\nsecond line", r#""first line\nsecond line""#), r#""<redacted>""#);
}

#[test]
fn ordinary_words_stay() {
    let file = "{level: error, on: 'true', replicas: 2, user: postgres, env: Prod, short: ab}";
    let message = "a.yml:2: error: true is about postgresql in Production";
    assert_eq!(hide(file, message), message);
    assert_eq!(
        hide(file, r#""error", 'ab', x:error@h, Prod"#),
        r#""<redacted>", '<redacted>', x:<redacted>@h, <redacted>"#
    );
    let overlay = "#@ load('@ytt:overlay', 'overlay')\n#@ fail('this overlay needs a database')";
    assert_eq!(hide(overlay, "this overlay needs a database"), "this overlay needs a database");
    let manifest = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: storefront}}";
    assert_eq!(hide(manifest, "Deployment storefront (apps/v1)"), "Deployment storefront (apps/v1)");
}

#[test]
fn only_the_secrets_among_objects_count() {
    let mut values = Values::default();
    let data = secret_data(&json!({"kind": "List", "items": [
        {"kind": "ConfigMap", "data": {"a": "visible"}},
        {"kind": "Secret", "data": {"a": "aHVudGVyMg==", "b": "not base64!", "c": "/wD+AP0A"}, "stringData": {"d": 73519}},
        {"kind": "Secret", "stringData": ["misplaced"]},
    ]}));
    data.iter().for_each(|data| values.add(data));
    let shown = Redactor::from(values).hide("visible hunter2, not base64!, /wD+AP0A, 73519, misplaced", &mut |_| false);
    assert_eq!(shown, format!("visible {}", [HIDDEN; 5].join(", ")));
}

#[test]
fn a_message_that_is_too_costly_to_search_is_hidden_whole() {
    let lines: Vec<_> = (0..5000).map(|number| format!("{}{number}", "x".repeat(20))).collect();
    assert_eq!(hide(&lines.join("\n"), &format!("it says {}", "x".repeat(1000))), HIDDEN);
}

#[test]
fn cut_off_escapes_are_harmless() {
    for end in ["\\", "\\u12", "\\ud83d", "\\ud83d\\u", "\\Uffffffff", "\\x", "%", "%é", "'", "\""] {
        assert_eq!(hide("a", &format!("é{end}")), format!("é{end}"));
    }
}
