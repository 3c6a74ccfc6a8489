//! Turns a manifest into the App that kapp-controller would run.

use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::{Error, Result};

use crate::app::App;
use crate::install::Install;
use crate::origin::{Origin, Read};
use crate::schema::{AppSpec, InstallSpec, PackageSpec};
use crate::selection::{self, Selected};
use crate::spec;

/// An app that the files ask for. Which Package it gets can depend on the cluster that it is for.
pub struct Declared<'a> {
    /// All of the App that is known before that: it has no steps yet.
    pub app: App,
    source: Source<'a>,
}

enum Source<'a> {
    App(&'a Read<AppSpec>),
    /// With every version of its package.
    Install(&'a Read<InstallSpec>, Vec<&'a Read<PackageSpec>>),
    Package(&'a Read<PackageSpec>),
}

impl<'a> Declared<'a> {
    pub(crate) fn app(app: &'a Read<AppSpec>, namespace: String) -> Result<Self> {
        Ok(Self { app: without_steps(&app.origin, namespace)?, source: Source::App(app) })
    }

    pub(crate) fn install(
        install: &'a Read<InstallSpec>,
        packages: &'a [Read<PackageSpec>],
        namespace: String,
    ) -> Result<Self> {
        let wanted = &install.manifest.spec.package_ref.ref_name;
        let mut versions: Vec<_> = packages.iter().filter(|it| it.manifest.spec.ref_name == *wanted).collect();
        if versions.is_empty() {
            let known = packages.iter().map(|package| package.manifest.spec.ref_name.as_str());
            let error = Error::new(format!("no Package has the `refName` `{wanted}`")).suggest(wanted, known);
            return Err(install.origin.join("/spec/packageRef").place(error.help("pass the Package with another -f")));
        }
        // A Package in the PackageInstall's own namespace hides a global one.
        versions.sort_by_key(|package| package.manifest.metadata.namespace.as_ref() != Some(&namespace));
        let mut app = without_steps(&install.origin, namespace)?;
        // The App gets nothing else of the PackageInstall's metadata.
        app.metadata = pkgfn_sdk::App { name: app.metadata.name, namespace: app.metadata.namespace, ..<_>::default() };
        Ok(Self { app, source: Source::Install(install, versions) })
    }

    pub(crate) fn package(package: &'a Read<PackageSpec>, namespace: String) -> Self {
        let ref_name = &package.manifest.spec.ref_name;
        let name = ref_name.split('.').next().unwrap_or_default().into();
        // Other Packages get that name too, so the applier must tell them apart.
        let annotations = [("pkgfn.carvel.dev/bare-package".into(), ref_name.clone())].into();
        let metadata = pkgfn_sdk::App { name, namespace, annotations, ..Default::default() };
        Self { app: App { metadata, ..App::default() }, source: Source::Package(package) }
    }

    pub(crate) fn origin(&self) -> &Origin {
        match &self.source {
            Source::App(Read { origin, .. })
            | Source::Install(Read { origin, .. }, _)
            | Source::Package(Read { origin, .. }) => origin,
        }
    }

    /// Whether [`Declared::resolve`] looks at the versions of Kubernetes and kapp-controller.
    pub fn needs_versions(&self) -> bool {
        match &self.source {
            Source::App(_) => false,
            Source::Install(_, versions) => versions.iter().any(|package| selection::has_requirements(package)),
            Source::Package(package) => selection::has_requirements(package),
        }
    }

    /// The App with its steps, and the Package that they are from.
    pub fn resolve(&self, cluster: &ClusterFacts) -> Result<(App, Option<Selected>)> {
        let mut app = self.app.clone();
        let (package, selected) = match &self.source {
            Source::App(written) => {
                let App { steps, install, .. } = spec::read(&written.origin.join("/spec"))?;
                return Ok((App { steps, install, ..app }, None));
            }
            Source::Install(install, versions) => selection::select(install, versions, cluster)?,
            Source::Package(package) => (*package, selection::accept(package, cluster)?),
        };
        // A Package's own service account and cluster count for nothing, as in kapp-controller.
        app.steps = spec::read(&package.origin.join("/spec/template/spec"))?.steps;
        let PackageSpec { ref_name, version, .. } = &package.manifest.spec;
        app.metadata.annotations.insert("packaging.carvel.dev/package-ref-name".into(), ref_name.clone());
        app.metadata.annotations.insert("packaging.carvel.dev/package-version".into(), version.clone());
        if let Source::Install(install, _) = &self.source {
            app.install = Install::new(&install.manifest, &app.steps);
        }
        Ok((app, Some(selected)))
    }
}

fn without_steps(origin: &Origin, namespace: String) -> Result<App> {
    let mut app = App::of_object(origin.value()).map_err(|error| origin.join("/spec/cluster").place(error))?;
    app.metadata.namespace = namespace;
    Ok(app)
}
