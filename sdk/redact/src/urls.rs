//! Keeping the credentials that a URL can hold out of messages.

use percent_encoding::percent_decode_str;

use crate::{Redactor, Values};

/// A shorter value in a query is a setting such as `ref=main`, and hiding it would garble other words.
const SHORTEST_TOKEN: usize = 8;

/// Makes another program's or a server's text fit for a message. Every URL in it loses its user, password and query,
/// and those of the `known` URLs are hidden wherever else they are repeated.
pub fn hide_credentials(text: &str, known: &[&str]) -> String {
    let mut values = Values::default();
    known.iter().flat_map(|url| credentials_in(url)).for_each(|secret| values.add(secret.as_bytes()));
    let text: String = text.split_inclusive(char::is_whitespace).map(strip_url).collect();
    Redactor::from(values).hide(&text, &mut |_| false)
}

/// One word, less the credentials of a URL in it. It need not be a valid one.
fn strip_url(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let url = rest.trim_end_matches(|c: char| c.is_whitespace() || "'\"`>):;,.".contains(c));
    let bare = url.split('?').next().unwrap_or_default();
    let user_end = bare.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}{}", strip_url(&bare[user_end..]), &rest[url.len()..])
}

/// What may be a credential in a URL, as it is written there and decoded.
pub fn credentials_in(url: &str) -> Vec<String> {
    let (bare, query) = url.split_once('?').unwrap_or((url, ""));
    let authority = bare.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let login = authority.and_then(|authority| authority.rsplit_once('@')).map(|(login, _)| login);
    let password = login.and_then(|login| login.split_once(':')).map(|(_, password)| password);
    let password = password.filter(|password| !password.is_empty());
    let values = query.split(['&', '#']).map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let written = values.chain([query]).filter(|value| value.len() >= SHORTEST_TOKEN).chain(password);
    written.flat_map(|text| [text.to_owned(), percent_decode_str(text).decode_utf8_lossy().into_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_url_in_a_text_loses_its_credentials() {
        for (text, expected) in [
            ("no 'https://h/a.git?t=x/info/refs': 404\n", "no 'https://h/a.git': 404\n"),
            ("to (ssh://me:p@ss@h:22/a) or http://h/@v1?k=a@b.", "to (ssh://h:22/a) or http://h/@v1."),
            ("[http://a/,http://me:pass@b/]", "[http://a/,http://b/]"),
            ("did you mean `main`? git@h:a ://", "did you mean `main`? git@h:a ://"),
        ] {
            assert_eq!(hide_credentials(text, &[]), expected);
        }
    }

    #[test]
    fn a_known_urls_credentials_are_hidden_anywhere() {
        let known = ["https://me:hunter2@h/a?ref=main&token=abc%2Bdefgh"];
        let hidden = hide_credentials("main: bad abc+defgh, abc%2Bdefgh or hunter2", &known);
        assert_eq!(hidden, "main: bad <redacted>, <redacted> or <redacted>");
    }
}
