//! The flags of ytt that pkgfn answers. A command with any other is the real ytt's.

use std::env;
use std::path::PathBuf;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum};

/// pkgfn, standing in for ytt. Other flags and commands need the real ytt, further along PATH.
#[derive(Parser)]
#[command(name = "ytt", disable_help_flag = true, args_override_self = true, no_binary_name = true)]
pub struct Flags {
    /// A file, a folder, or - for stdin; NAME=PATH gives a file another name
    #[arg(short, long, value_name = "PATH")]
    pub file: Vec<String>,
    /// Change how files are treated
    #[arg(long, value_name = "PATH:KEY=VALUE")]
    pub file_mark: Vec<String>,
    /// Set data values from a plain YAML file, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub data_values_file: Vec<String>,
    /// Set data values to strings, from variables such as PREFIX_db__user
    #[arg(long, value_name = "PREFIX")]
    pub data_values_env: Vec<String>,
    /// The same, read as YAML
    #[arg(long, value_name = "PREFIX")]
    pub data_values_env_yaml: Vec<String>,
    /// Set one data value to a string
    #[arg(short = 'v', long, value_name = "KEY=TEXT")]
    pub data_value: Vec<String>,
    /// Set one data value, read as YAML
    #[arg(long, value_name = "KEY=YAML")]
    pub data_value_yaml: Vec<String>,
    /// Set one data value to a file's content
    #[arg(long, value_name = "KEY=PATH")]
    pub data_value_file: Vec<String>,
    /// Print the final data values
    #[arg(long)]
    pub data_values_inspect: bool,
    /// Print the schema of the data values, with --output openapi-v3
    #[arg(long)]
    pub data_values_schema_inspect: bool,
    /// Skip the validations of data values
    #[arg(long)]
    pub dangerous_data_values_disable_validation: bool,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", value_delimiter = ',')]
    pub output: Vec<Format>,
    /// Write each template's result into a folder, and keep its other files
    #[arg(long, value_name = "FOLDER")]
    pub output_files: Option<String>,
    /// The same, but first delete the folder
    #[arg(long, value_name = "FOLDER")]
    pub dangerous_emptied_output_directory: Option<String>,
    /// Allow comments that start with neither #@ nor #!
    #[arg(long)]
    pub ignore_unknown_comments: bool,
    /// Let a later key of a map replace an earlier one
    #[arg(long)]
    pub implicit_map_key_overrides: bool,
    /// Refuse unquoted values that YAML readers disagree about
    #[arg(short, long)]
    pub strict: bool,
    /// Allow symbolic links that lead to or below this path
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub allow_symlink_destination: Vec<PathBuf>,
    /// Allow all symbolic links
    #[arg(long)]
    pub dangerous_allow_all_symlink_destinations: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
    OpenapiV3,
}

impl Flags {
    /// This process's, or why pkgfn does not answer them. Nothing is read before that is known.
    pub fn of_process() -> Result<Self, String> {
        let mut arguments = env::args_os().skip(1).peekable();
        arguments.next_if(|word| word == "template" || word == "tpl" || word == "t");
        let matches = Self::command().mut_args(as_in_go).try_get_matches_from(arguments);
        let flags = matches.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|error| {
            let text = error.to_string();
            let reason = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            format!("pkgfn does not answer this ytt command ({reason})")
        })?;
        let paths = || flags.file.iter().chain(&flags.data_values_file).chain(&flags.data_value_file);
        if paths().any(|path| path.contains("http://") || path.contains("https://")) {
            return Err("pkgfn reads no URL for ytt".into());
        }
        // ytt matches a mark against the name that the file had before.
        if !flags.file_mark.is_empty() && flags.file.iter().any(|path| path.contains('=')) {
            return Err("pkgfn does not take --file-mark together with -f NAME=PATH".into());
        }
        Ok(flags)
    }

    pub fn help() -> String {
        Self::command().render_help().to_string()
    }
}

/// In Go's flag syntax a value can start with `-`, and a switch can have `=false`.
fn as_in_go(argument: Arg) -> Arg {
    if argument.get_action().takes_values() {
        return argument.allow_hyphen_values(true);
    }
    let switch = argument.action(ArgAction::Set).num_args(0..=1).require_equals(true).required(false);
    switch.default_value("false").default_missing_value("true").value_parser(|text: &str| match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("expected true or false"),
    })
}
