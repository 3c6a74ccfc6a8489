//! The commands of the template tools.

use std::path::Path;

use pkgfn_planner::kapp_controller::carrier;
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};

use super::flags::{Form, unknown_form};
use super::folders;
use super::invocation::{AGE_FILE, Invocation, PGP_FOLDER};

/// One template step, with as many of its function's `options` as the flags alone give.
pub enum TemplateRequest<'a> {
    Ytt {
        files: YttFiles<'a>,
        options: Value,
    },
    /// A ytt command that carries one step of any function, or the deploy stage.
    Marker(YttFiles<'a>),
    Kbld {
        paths: Vec<&'a str>,
        lock_file: Option<&'a str>,
        may_build: bool,
    },
    Helm {
        chart: &'a str,
        values: Vec<&'a str>,
        options: Value,
    },
    /// `inputs` are the App's `paths`, then the files of its values.
    Cue {
        inputs: Vec<&'a str>,
        options: Value,
    },
    Sops {
        file: &'a str,
        keys: Keys<'a>,
    },
}

/// What a ytt command reads.
pub struct YttFiles<'a> {
    pub paths: Vec<&'a str>,
    /// The folder of a step's `inline` files.
    pub inline: Option<&'a str>,
    pub values: Vec<&'a str>,
    pub skips_validation: bool,
}

/// Where sops's private keys are.
pub enum Keys<'a> {
    AgeFile(&'a Path),
    PgpFolder(&'a Path),
}

/// `ytt -f PATH... [-f INLINE] [--file-mark M]... [--data-values-file F]...`
pub fn ytt(arguments: &[String]) -> Result<TemplateRequest<'_>> {
    const NO_VALIDATION: &str = "--dangerous-data-values-disable-validation";
    const FORM: Form = Form {
        valued: &["--file", "--file-mark", "--data-values-file", "--output"],
        switches: &["--ignore-unknown-comments", "--data-values-schema-inspect", NO_VALIDATION],
    };
    let flags = FORM.read(arguments)?;
    flags.expect_words(&[], "ytt -f PATH...")?;
    let (mut paths, marks, values) = (flags.all("--file"), flags.all("--file-mark"), flags.all("--data-values-file"));
    let inline = paths.pop_if(|path| {
        folders::is_named(Path::new(path), folders::INLINE) && folders::reconcile_folder(Path::new(path)).is_none()
    });
    let files = YttFiles { paths, inline, values, skips_validation: flags.is_on(NO_VALIDATION) };
    if marks.contains(&carrier::TEMPLATE_GUARD) {
        return Ok(TemplateRequest::Marker(files));
    }
    let mut options = json!({"fileMarks": marks, "ignoreUnknownComments": flags.is_on("--ignore-unknown-comments")});
    match (flags.is_on("--data-values-schema-inspect"), flags.last("--output")) {
        (false, None | Some("yaml")) => {}
        (true, Some("openapi-v3")) => options["inspect"] = "schema".into(),
        _ => return Err(Error::new("the output is YAML, or with --data-values-schema-inspect, --output=openapi-v3")),
    }
    Ok(TemplateRequest::Ytt { files, options })
}

/// `kbld -f PATH... [--build=false] [--imgpkg-lock-output FILE]`
pub fn kbld(arguments: &[String]) -> Result<TemplateRequest<'_>> {
    let flags = Form { valued: &["--file", "--imgpkg-lock-output"], switches: &["--build"] }.read(arguments)?;
    let (paths, may_build) = (flags.all("--file"), flags.last("--build") != Some("false"));
    if paths.is_empty() || !flags.words.is_empty() {
        return Err(unknown_form("kbld -f PATH..."));
    }
    Ok(TemplateRequest::Kbld { paths, lock_file: flags.last("--imgpkg-lock-output"), may_build })
}

/// `helm template NAME CHART --namespace NS --include-crds [--kube-version V] [--api-versions CSV] [--values F]...`
pub fn helm(arguments: &[String]) -> Result<TemplateRequest<'_>> {
    const FORM: Form = Form {
        valued: &["--namespace", "--kube-version", "--api-versions", "--values"],
        switches: &["--include-crds"],
    };
    const USAGE: &str = "helm template NAME CHART --namespace NAMESPACE --include-crds";
    // A tenant chooses the name, so it is taken by its place, and is never a flag.
    let [verb, name, chart, rest @ ..] = arguments else { return Err(unknown_form(USAGE)) };
    let flags = FORM.read(rest)?;
    if verb != "template" || !flags.words.is_empty() || !flags.is_on("--include-crds") {
        return Err(unknown_form(USAGE));
    }
    let mut options = json!({"name": name, "namespace": flags.last("--namespace").unwrap_or("default")});
    if let Some(version) = flags.last("--kube-version") {
        options["kubernetesVersion"] = json!({"version": version});
    }
    let apis: Vec<_> = flags.all("--api-versions").into_iter().flat_map(|list| list.split(',')).collect();
    if !apis.is_empty() {
        options["kubernetesAPIs"] = json!({"groupVersions": apis});
    }
    Ok(TemplateRequest::Helm { chart, values: flags.all("--values"), options })
}

/// `cue export --out yaml PATH... [--path E] VALUES... [--expression E]`, in the fetched folder.
pub fn cue(arguments: &[String]) -> Result<TemplateRequest<'_>> {
    let flags = Form { valued: &["--out", "--path", "--expression"], switches: &[] }.read(arguments)?;
    let (["export", inputs @ ..], Some("yaml")) = (flags.words.as_slice(), flags.last("--out")) else {
        return Err(unknown_form("cue export --out yaml PATH..."));
    };
    let options = json!({
        "inputExpression": flags.last("--path").unwrap_or_default(),
        "outputExpression": flags.last("--expression").unwrap_or_default(),
    });
    Ok(TemplateRequest::Cue { inputs: inputs.into(), options })
}

/// `sops --config=FILE --decrypt FILE`, with keys in `GNUPGHOME` or `SOPS_AGE_KEY_FILE`.
pub fn sops(invocation: &Invocation) -> Result<TemplateRequest<'_>> {
    let flags = Form { valued: &["--config"], switches: &["--decrypt"] }.read(&invocation.arguments)?;
    let (&[file], true) = (flags.words.as_slice(), flags.is_on("--decrypt")) else {
        return Err(unknown_form("sops --decrypt FILE"));
    };
    // kapp-controller puts the keys beside the configuration. The other variable may be left from a user's shell.
    let folder = flags.last("--config").and_then(|config| Path::new(config).parent()).unwrap_or(Path::new(""));
    let given = |name| invocation.variable(name).map(Path::new).filter(|path| path.starts_with(folder));
    let keys = given(AGE_FILE).map(Keys::AgeFile).or(given(PGP_FOLDER).map(Keys::PgpFolder));
    let keys = keys.ok_or_else(|| Error::new(format!("neither {AGE_FILE} nor {PGP_FOLDER} names the keys")))?;
    Ok(TemplateRequest::Sops { file, keys })
}
