//! Chooses the version of a package, as kapp-controller does.

use pkgfn_oci::{SemverSelection, VersionSelection, compare_versions};
use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::{Error, Result};
use semver::Version;

use crate::origin::{Origin, Read};
use crate::schema::{InstallSpec, PackageSpec, given};

const DOWNGRADABLE: &str = "packaging.carvel.dev/downgradable";

type Package = Read<PackageSpec>;

/// The Package that an app gets.
#[derive(Clone, Debug)]
pub struct Selected {
    /// Its version.
    pub version: String,
    /// What it needs of a cluster and could not be checked, each as a sentence.
    pub unchecked: Vec<String>,
    /// Whether a PackageInstall chose it.
    pub is_installed: bool,
    /// Its `valuesSchema.openAPIv3`, which may be null. It documents the values, and no render uses it.
    pub values_schema: Origin,
    may_downgrade: bool,
}

impl Selected {
    /// Refuses to go below the version of the last deploy, unless the PackageInstall allows that.
    pub fn check_after(&self, last_attempted: &str) -> Result<()> {
        let parse = |text: &str| Version::parse(text.strip_prefix('v').unwrap_or(text)).ok();
        match parse(&self.version).zip(parse(last_attempted)) {
            Some((now, last)) if compare_versions(&now, &last).is_lt() && !self.may_downgrade => Err(Error::new(
                format!("version {} is lower than {last_attempted}, which the last deploy had", self.version),
            )
            .help(format_args!("to go back, give the PackageInstall the annotation `{DOWNGRADABLE}: \"\"`"))),
            _ => Ok(()),
        }
    }
}

/// A range that a Package asks of a program's version.
struct Requirement {
    program: &'static str,
    range: String,
    /// The PackageInstall's annotation that lifts it.
    waiver: &'static str,
    found: fn(&ClusterFacts) -> &str,
}

fn requirements(package: &Package) -> impl Iterator<Item = Requirement> {
    let spec = &package.manifest.spec;
    let kubernetes = spec.kubernetes_version_selection.as_ref().and_then(|it| given(&it.constraints));
    let kubernetes = kubernetes.map(|range| Requirement {
        program: "Kubernetes",
        range,
        waiver: "packaging.carvel.dev/ignore-kubernetes-version-selection",
        found: |cluster| &cluster.kubernetes_version,
    });
    let controller = spec.kapp_controller_version_selection.as_ref().and_then(|it| given(&it.constraints));
    kubernetes.into_iter().chain(controller.map(|range| Requirement {
        program: "kapp-controller",
        range,
        waiver: "packaging.carvel.dev/ignore-kapp-controller-version-selection",
        found: |cluster| &cluster.kapp_controller_version,
    }))
}

pub fn has_requirements(package: &Package) -> bool {
    requirements(package).next().is_some()
}

/// The highest version that the PackageInstall allows and that works in the cluster.
pub fn select<'a>(
    install: &Read<InstallSpec>,
    versions: &[&'a Package],
    cluster: &ClusterFacts,
) -> Result<(&'a Package, Selected)> {
    let wanted = &install.manifest.spec.package_ref;
    let place = |error: Error| install.origin.join("/spec/packageRef").place(error.context(&wanted.ref_name));
    let has = |annotation: &str| install.manifest.metadata.annotations.iter().any(|all| all.contains_key(annotation));
    let mut semver = wanted.version_selection.clone().ok_or_else(|| {
        place(Error::new("`versionSelection` is missing").help("for the highest, write `versionSelection: {}`"))
    })?;
    // To name one pre-release is to allow it.
    if Version::parse(&semver.constraints).is_ok_and(|only| !only.pre.is_empty()) {
        semver.prereleases.get_or_insert_default();
    }
    let (selection, mut left) = (VersionSelection { semver: Some(semver) }, versions.to_vec());
    let mut first_unmet = None;
    loop {
        let highest = selection.select(left.iter().map(|package| package.manifest.spec.version.as_str()));
        let version = highest.map_err(|error| first_unmet.clone().unwrap_or_else(|| place(error.into())))?;
        let package = versions.iter().find(|package| package.manifest.spec.version == version);
        let package = *package.ok_or_else(|| place(Error::new(format!("no Package has the version `{version}`"))))?;
        match check(package, cluster, &has)? {
            Ok(selected) => {
                return Ok((package, Selected { is_installed: true, may_downgrade: has(DOWNGRADABLE), ..selected }));
            }
            Err(unmet) => first_unmet = first_unmet.or(Some(unmet)),
        }
        left.retain(|other| other.manifest.spec.version != package.manifest.spec.version);
    }
}

/// A Package that no PackageInstall chooses.
pub fn accept(package: &Package, cluster: &ClusterFacts) -> Result<Selected> {
    check(package, cluster, &|_| false)?
}

/// The outer error is a range or a version that cannot be read; the inner one a requirement that is not met.
fn check(package: &Package, cluster: &ClusterFacts, has: &dyn Fn(&str) -> bool) -> Result<Result<Selected>> {
    let PackageSpec { ref_name, version, .. } = &package.manifest.spec;
    let mut unchecked = Vec::new();
    for Requirement { program, range, waiver, found } in requirements(package).filter(|it| !has(it.waiver)) {
        let needs = format!("{ref_name} {version} needs {program} {range}");
        let found = found(cluster);
        if found.is_empty() {
            unchecked.push(format!("{needs}, and the version of {program} is not known"));
            continue;
        }
        let contains = SemverSelection { constraints: range, prereleases: None }.range();
        let contains = contains.map_err(|error| package.origin.join("/spec").place(error.into()))?;
        if !contains(&release(found)?) {
            let help = format!("to install it anyway, use a PackageInstall with the annotation `{waiver}: \"\"`");
            let error = Error::new(format!("{needs}, and the cluster has {found}")).help(help);
            return Ok(Err(package.origin.join("/spec").place(error)));
        }
    }
    let values_schema = package.origin.join("/spec/valuesSchema/openAPIv3");
    Ok(Ok(Selected { version: version.clone(), unchecked, is_installed: false, values_schema, may_downgrade: false }))
}

/// Reads `v1.34` or `1.34.3-eks+7`. A vendor's suffix would make a version count as a pre-release.
fn release(text: &str) -> Result<Version> {
    let numbers = text.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    let parsed = Version::parse(numbers).or_else(|_| Version::parse(&format!("{numbers}.0")));
    parsed.map_err(|_| Error::new(format!("`{text}` is not a version such as 1.34.0")))
}
