//! `pkgfn install`: renders packages/ with the embedded ytt function.

mod images;
mod package;

use std::path::{Path, PathBuf};

use clap::Args;
use images::{BUILTINS, ImageArguments};
use pkgfn_controller::{DEFAULT_NAMESPACE, Pattern};
use pkgfn_oci::CredentialHelpers;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Document, Documents, Error, Result};
use serde_json::{Value, json};

use crate::production::{ProductionArguments, monitoring, namespace};
use crate::{inputs, terminal};

macro_rules! packaged {
    ($path:literal) => {
        ($path, include_str!(concat!("../../../packages/pkgfn/", $path)))
    };
}

const CRDS: (&str, &str) = packaged!("crds.yml");
/// In the order of their output, which is also the order in which kubectl deletes: the webhook goes first.
const TEMPLATES: [(&str, &str); 8] = [
    packaged!("values.yml"),
    packaged!("pkgfn.star"),
    packaged!("admission.yml"),
    CRDS,
    packaged!("access.yml"),
    packaged!("controller.yml"),
    packaged!("functions.yml"),
    packaged!("network.yml"),
];
const OVERLAY: &str = include_str!("../../../packages/kapp-controller/pkgfn-overlay.yml");
const OVERLAY_IMPORT: &str = r#"#@ load("pkgfn.star", "pkgfn_image", "pkgfn_namespace")"#;

#[derive(Args)]
pub struct InstallArguments {
    #[command(flatten)]
    images: ImageArguments,
    /// Let more images run: REPOSITORY, REPOSITORY:TAG, REPOSITORY@DIGEST or PREFIX/*
    #[arg(long = "allow-image", value_name = "PATTERN", value_parser = pattern)]
    allowed_images: Vec<String>,
    /// The major version of helm. Without it a first install gets 3, and an upgrade keeps what it has
    #[arg(long, value_name = "3|4", value_parser = clap::value_parser!(u8).range(3..=4))]
    helm_version: Option<u8>,
    /// Let vendir and kbld log in to registries for every tenant: ecr-login (AWS), gcr (Google Cloud), acr-env (Azure)
    /// or HOST=NAME
    #[arg(long = "credential-helper", value_name = "HELPER", value_parser = helper)]
    credential_helpers: Vec<String>,
    /// The service account of vendir and kbld, which you create and give a cloud identity
    #[arg(long, value_name = "NAME", requires = "credential_helpers")]
    registry_service_account: Option<String>,
    /// Leave out these built-ins; steps that need one then fail
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', value_parser = BUILTINS)]
    without: Vec<String>,
    /// How many Pods the controller and each built-in have
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    replicas: Option<u16>,
    /// Leave out the webhook and the policy, which need Kubernetes 1.30; Apps then need `pkgfn compile`
    #[arg(long)]
    no_admission: bool,
    /// The namespace for the controller and the functions, which nothing else should use
    #[arg(short, long, default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    namespace: String,

    /// kapp-controller's release, to print as well with the bridge added; `-` is stdin
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// kapp-controller's namespace, where there is no --file to tell it
    #[arg(long, value_name = "NAMESPACE", default_value = "kapp-controller", value_parser = namespace)]
    #[arg(conflicts_with = "file")]
    kapp_controller_namespace: String,
    /// Print only the ytt overlay that adds the bridge to kapp-controller's release
    #[arg(long, conflicts_with_all = ["file", "crds"])]
    overlay: bool,
    /// Print only the CRDs, which kubectl needs before the rest
    #[arg(long, conflicts_with = "file")]
    crds: bool,
    /// Print only a Package of the bundle, which installs the controller and the functions
    #[arg(long, conflicts_with_all = ["file", "crds", "overlay"])]
    package: bool,

    #[command(flatten)]
    production: ProductionArguments,
}

pub async fn install(arguments: &InstallArguments) -> Result<()> {
    if arguments.production.monitoring {
        return terminal::print(&monitoring(&arguments.namespace, &arguments.kapp_controller_namespace)?);
    }
    if arguments.crds {
        return terminal::print(&Documents::parse(CRDS.0, CRDS.1.as_bytes())?.into_yaml());
    }
    if arguments.package {
        return terminal::print(package::manifests(&arguments.images.bundle().await?.reference).await?.as_bytes());
    }
    let images = arguments.images.resolve(&arguments.without).await?;
    if arguments.overlay {
        let (image, namespace) = (&images["pkgfn"], json!(arguments.namespace));
        let settings = format!("#@ pkgfn_image = {image}\n#@ pkgfn_namespace = {namespace}");
        return terminal::print(arguments.production.fill(OVERLAY).replace(OVERLAY_IMPORT, &settings).as_bytes());
    }

    let mut values = json!({
        // `images` has them all.
        "repository": "unused",
        "tag": "unused",
        "helmVersion": arguments.helm_version.unwrap_or(0),
        "images": images,
        "namespace": arguments.namespace,
        "kappControllerNamespace": arguments.kapp_controller_namespace,
        "allowedImages": arguments.allowed_images,
        "credentialHelpers": arguments.credential_helpers,
        "registryServiceAccount": arguments.registry_service_account.as_deref().unwrap_or_default(),
        "admission": !arguments.no_admission,
        "without": arguments.without,
        "replicas": arguments.replicas.unwrap_or(0),
    });
    arguments.production.add_to(&mut values);
    let mut paths = Vec::from(TEMPLATES.map(|(path, _)| path));
    let release = arguments.file.as_deref().map(|path| read_release(path, &mut values)).transpose()?;
    paths.extend(release.iter().flat_map(|_| ["-", "overlay.yml"]));
    if values["kappControllerNamespace"] == values["namespace"] {
        return Err(Error::new("the functions cannot share kapp-controller's namespace")
            .help("leave out --namespace, or name one that nothing else uses"));
    }
    let render = Trial::new(pkgfn_ytt::function(), json!({"paths": paths})).values("flags.yml", values.to_string());
    let render = TEMPLATES.iter().fold(render, |render, (path, text)| render.file(path, text));
    let render = release.into_iter().fold(render, |render, release| render.yaml(release).file("overlay.yml", OVERLAY));
    terminal::print(&render.render().await?.yaml.unwrap_or_default())
}

/// The release with no comments, which ytt could take for code. Its namespace and service account go into `values`.
fn read_release(path: &Path, values: &mut Value) -> Result<pkgfn_sdk::Bytes> {
    let release = Documents::parse(&path.display().to_string(), &inputs::read(path)?)?;
    let is_wanted = |document: &&Document| document.kind() == "Deployment" && document.name() == "kapp-controller";
    let deployment = release.iter().find(is_wanted).ok_or_else(|| {
        Error::new(format!("{} has no Deployment named `kapp-controller`", path.display()))
            .help("pass the release.yml of kapp-controller")
    })?;
    for (value, pointer) in [
        ("kappControllerNamespace", "/metadata/namespace"),
        ("kappControllerServiceAccount", "/spec/template/spec/serviceAccount"),
        ("kappControllerServiceAccount", "/spec/template/spec/serviceAccountName"),
    ] {
        if !deployment.text(pointer).is_empty() {
            values[value] = deployment.text(pointer).into();
        }
    }
    Ok(release.into_yaml())
}

fn pattern(text: &str) -> Result<String, String> {
    text.parse::<Pattern>().map(|_| text.into()).map_err(|error| error.to_string())
}

fn helper(text: &str) -> Result<String, pkgfn_oci::Error> {
    text.parse::<CredentialHelpers>().map(|_| text.into())
}
