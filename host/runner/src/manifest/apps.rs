//! Turns manifests into the Apps that kapp-controller would run.

use std::collections::BTreeSet;

use pkgfn_oci::VersionSelection;
use pkgfn_sdk::{Error, Result};

use super::schema::{AppSpec, ClusterSpec, InstallSpec, Metadata, PackageSpec};
use super::{KINDS, Manifests, Read, legacy, stages};
use crate::{App, Origin, RemoteCluster};

impl Manifests {
    /// Every App and PackageInstall; where there is neither, every Package.
    ///
    /// `chosen` is the namespace that the user asked for, which a manifest may not contradict. `fallback` is for a
    /// manifest that names none.
    pub fn apps(&self, chosen: Option<&str>, fallback: &str) -> Result<Vec<App>> {
        let namespace = |metadata: &Metadata, origin: &Origin| match (given(&metadata.namespace), chosen) {
            (Some(own), Some(chosen)) if own != chosen => Err(origin.join("/metadata/namespace").place(
                Error::new(format!("`{}` is in the namespace `{own}`, not `{chosen}`", metadata.name))
                    .help("leave out -n, or the manifest's namespace"),
            )),
            (own, _) => Ok(own.unwrap_or_else(|| chosen.unwrap_or(fallback).into())),
        };
        let mut apps = Vec::new();
        for Read { manifest, origin } in &self.apps {
            let metadata = metadata(&manifest.metadata, namespace(&manifest.metadata, origin)?);
            apps.push((App { metadata, ..from_spec(&manifest.spec, &origin.join("/spec"))? }, origin));
        }
        for install in &self.installs {
            let namespace = namespace(&install.manifest.metadata, &install.origin)?;
            apps.push((from_install(install, self.package_for(install)?, namespace)?, &install.origin));
        }
        if apps.is_empty() {
            // Without its PackageInstall, a Package would be deployed under another name and with no values.
            let misspelt = self.misspelt(|kind| kind == "PackageInstall", "this document is no PackageInstall");
            if let Some(error) = misspelt.filter(|_| !self.packages.is_empty()) {
                return Err(error);
            }
            for package in &self.packages {
                // A Package's namespace says where it is offered, so it gives way.
                let own = given(&package.manifest.metadata.namespace);
                let ref_name = &package.manifest.spec.ref_name;
                let name = ref_name.split('.').next().unwrap_or_default();
                let mut app = from_package(package, name, chosen.or(own.as_deref()).unwrap_or(fallback).into())?;
                // Other Packages get that name too, so the applier must tell them apart.
                app.metadata.annotations.insert("pkgfn.carvel.dev/bare-package".into(), ref_name.clone());
                apps.push((app, &package.origin));
            }
        }
        let mut seen = BTreeSet::new();
        if let Some((app, origin)) =
            apps.iter().find(|(app, _)| !seen.insert((&app.metadata.namespace, &app.metadata.name)))
        {
            let error = Error::new(format!("two manifests make an app named `{}`", app.metadata.name));
            return Err(origin.place(error.help("pass one, or add a PackageInstall that selects a version")));
        }
        if apps.is_empty() {
            let message = "the files have no App, Package or PackageInstall";
            return Err(self.misspelt(|_| true, message).unwrap_or_else(|| Error::new(message)));
        }
        Ok(apps.into_iter().map(|(app, _)| app).collect())
    }

    fn package_for(&self, install: &Read<InstallSpec>) -> Result<&Read<PackageSpec>> {
        let wanted = &install.manifest.spec.package_ref;
        let place = |error| install.origin.join("/spec/packageRef").place(error);
        let candidates = || self.packages.iter().filter(|package| package.manifest.spec.ref_name == wanted.ref_name);
        if candidates().next().is_none() {
            let known = self.packages.iter().map(|package| package.manifest.spec.ref_name.as_str());
            let error = Error::new(format!("no Package has the `refName` `{}`", wanted.ref_name));
            return Err(place(error.suggest(&wanted.ref_name, known).help("pass the Package with another -f")));
        }
        let selection = VersionSelection { semver: Some(wanted.version_selection.clone().unwrap_or_default()) };
        let version = selection.select(candidates().map(|package| package.manifest.spec.version.as_str()));
        let version = version.map_err(|error| place(Error::from(error).context(&wanted.ref_name)))?;
        let selected = candidates().find(|package| package.manifest.spec.version == version);
        selected.ok_or_else(|| place(Error::new(format!("no Package has the version `{version}`"))))
    }

    /// An error at the first document that was passed over, and that comes close to a kind that `counts`.
    fn misspelt(&self, counts: fn(&str) -> bool, message: &str) -> Option<Error> {
        self.others.iter().find_map(|origin| {
            let kind = pkgfn_sdk::did_you_mean(origin.value()["kind"].as_str()?, KINDS.map(|(kind, _)| kind))?;
            let (_, versions) = KINDS.iter().find(|(known, _)| *known == kind && counts(kind))?;
            let error = Error::new(message).help(format_args!("did you mean `{kind}` of `{}`?", versions[0]));
            Some(origin.join("/kind").place(error))
        })
    }
}

/// Kubernetes reads an empty string as absent.
fn given(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}

fn metadata(metadata: &Metadata, namespace: String) -> pkgfn_sdk::App {
    pkgfn_sdk::App {
        name: metadata.name.clone(),
        namespace,
        uid: metadata.uid.clone().unwrap_or_default(),
        labels: metadata.labels.clone().unwrap_or_default(),
        annotations: metadata.annotations.clone().unwrap_or_default(),
    }
}

fn from_spec(spec: &AppSpec, origin: &Origin) -> Result<App> {
    Ok(App {
        service_account: given(&spec.service_account_name),
        cluster: remote_cluster(spec.cluster.as_ref(), origin)?,
        default_namespace: given(&spec.default_namespace),
        noop_delete: spec.noop_delete.unwrap_or_default(),
        ..stages::read(origin)?
    })
}

fn remote_cluster(cluster: Option<&ClusterSpec>, spec: &Origin) -> Result<Option<RemoteCluster>> {
    let Some(cluster) = cluster else { return Ok(None) };
    let missing = || spec.join("/cluster").place(Error::new("`cluster` needs a `kubeconfigSecretRef`"));
    let secret = cluster.kubeconfig_secret_ref.as_ref().ok_or_else(missing)?;
    let key = given(&secret.key).unwrap_or_else(|| "value".into());
    Ok(Some(RemoteCluster { secret: secret.name.clone(), key, namespace: given(&cluster.namespace) }))
}

/// A Package's own service account and cluster count for nothing, as in kapp-controller.
fn from_package(package: &Read<PackageSpec>, name: &str, namespace: String) -> Result<App> {
    let spec = &package.manifest.spec;
    let annotations = [("package-ref-name", &spec.ref_name), ("package-version", &spec.version)];
    let annotations = annotations.map(|(key, value)| (format!("packaging.carvel.dev/{key}"), value.clone())).into();
    Ok(App {
        metadata: pkgfn_sdk::App { name: name.into(), namespace, annotations, ..Default::default() },
        steps: from_spec(&spec.template.spec, &package.origin.join("/spec/template/spec"))?.steps,
        ..App::default()
    })
}

fn from_install(install: &Read<InstallSpec>, package: &Read<PackageSpec>, namespace: String) -> Result<App> {
    let (metadata, spec) = (&install.manifest.metadata, &install.manifest.spec);
    let mut app = App {
        service_account: given(&spec.service_account_name),
        cluster: remote_cluster(spec.cluster.as_ref(), &install.origin.join("/spec"))?,
        default_namespace: given(&spec.default_namespace),
        noop_delete: spec.noop_delete.unwrap_or_default(),
        values_secrets: spec.values.iter().flatten().map(|values| values.secret_ref.name.clone()).collect(),
        ..from_package(package, &metadata.name, namespace)?
    };
    legacy::apply_annotations(&mut app, &metadata.annotations.clone().unwrap_or_default());
    Ok(app)
}
