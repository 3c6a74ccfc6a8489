//! The data values of ytt's flags.

use std::env;

use pkgfn_sdk::{Error, Result};
use pkgfn_ytt_engine::{File, GivenValues, Setting, ValuesInput};

use super::files::Reader;
use super::flags::Flags;

/// Later ones win. In ytt the kind of flag decides that, and its place only among flags of one kind.
pub fn gather(flags: &Flags, reader: &mut Reader<'_>) -> Result<Vec<GivenValues>> {
    let mut all = Vec::new();
    for argument in &flags.data_values_file {
        let (library, path) = split_library(argument);
        // ytt reads every file at the top of a folder, and below that only YAML.
        let is_read =
            |File { path, .. }: &File| !path.contains('/') || path.ends_with(".yml") || path.ends_with(".yaml");
        let given_name = path.split_once('=').map(|(name, _)| name);
        let files = reader.files(path)?.into_iter().filter(|file| given_name == Some(&file.path) || is_read(file));
        all.extend(files.map(|file| GivenValues { library: library.map(Into::into), input: ValuesInput::File(file) }));
    }
    for (prefixes, is_yaml) in [(&flags.data_values_env, false), (&flags.data_values_env_yaml, true)] {
        for argument in prefixes {
            let (library, prefix) = split_key(argument)?;
            for (name, text) in env::vars_os() {
                let name = name.to_string_lossy();
                if let Some(key) = name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('_')) {
                    let value = File::new(format!("${name}"), text.into_encoded_bytes());
                    all.push(setting(library, key.split("__"), value, is_yaml));
                }
            }
        }
    }
    let texts = [("--data-value", &flags.data_value, false), ("--data-value-yaml", &flags.data_value_yaml, true)];
    for (flag, arguments, is_yaml) in texts {
        for argument in arguments {
            let (library, key, text) = split_setting(flag, argument)?;
            all.push(setting(library, key.split('.'), File::new(format!("({flag} {key})"), text), is_yaml));
        }
    }
    for argument in &flags.data_value_file {
        let (library, key, path) = split_setting("--data-value-file", argument)?;
        let files = <[File; 1]>::try_from(reader.files(path)?);
        let [file] =
            files.map_err(|_| Error::new(format!("--data-value-file needs a file, but `{path}` is a folder")))?;
        all.push(setting(library, key.split('.'), file, false));
    }
    Ok(all)
}

fn setting<'a>(library: Option<&str>, keys: impl Iterator<Item = &'a str>, value: File, is_yaml: bool) -> GivenValues {
    let input = ValuesInput::Setting(Setting { keys: keys.map(Into::into).collect(), value, is_yaml });
    GivenValues { library: library.map(Into::into), input }
}

/// Splits `@library:KEY=VALUE`. No error quotes the value, which may be a secret.
fn split_setting<'a>(flag: &str, argument: &'a str) -> Result<(Option<&'a str>, &'a str, &'a str)> {
    let (key, value) = argument.split_once('=').ok_or_else(|| Error::new(format!("{flag} takes KEY=VALUE")))?;
    split_key(key).map(|(library, key)| (library, key, value))
}

fn split_key(argument: &str) -> Result<(Option<&str>, &str)> {
    match split_library(argument) {
        (_, key) if key.contains(':') => {
            Err(Error::new(format!("the key `{key}` cannot have a `:`")).help("name a library as @library:KEY"))
        }
        split => Ok(split),
    }
}

fn split_library(argument: &str) -> (Option<&str>, &str) {
    match argument.split_once(':') {
        Some((library, rest)) if library.starts_with('@') => (Some(library), rest),
        _ => (None, argument),
    }
}
