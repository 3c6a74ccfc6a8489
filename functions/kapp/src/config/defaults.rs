//! The rules that hold for every app.
//!
//! Label, rebase and reference rules decide what an object looks like, so they must cover exactly the fields that
//! kapp's do: one field more, and taking over an app would write to it.

use super::Source::{self, Existing, New};
use super::{Config, Matcher, Ordering, Path, Rebase, Reference, Rule};
use crate::keys;

const WORKLOADS: &str = "apps/Deployment apps/ReplicaSet apps/StatefulSet apps/DaemonSet batch/Job";
const CRON_JOB: &str = "batch/CronJob";
const CRD: &str = "apiextensions.k8s.io/CustomResourceDefinition";
const APP: &str = "kappctrl.k14s.io/App";
const PACKAGE_INSTALL: &str = "packaging.carvel.dev/PackageInstall";
const PACKAGE_REPOSITORY: &str = "packaging.carvel.dev/PackageRepository";
const ROLES: &str = "rbac.authorization.k8s.io/Role rbac.authorization.k8s.io/ClusterRole";
const BINDINGS: &str = "rbac.authorization.k8s.io/RoleBinding rbac.authorization.k8s.io/ClusterRoleBinding";
const STORAGE_CLASS: &str = "storage.k8s.io/StorageClass";
const VOLUMES: &str = "PersistentVolume PersistentVolumeClaim";
const POD_INPUTS: &str = "ConfigMap Secret ServiceAccount LimitRange ResourceQuota networking.k8s.io/NetworkPolicy \
    scheduling.k8s.io/PriorityClass policy/PodSecurityPolicy";
const REVISION: &str = "metadata annotations deployment.kubernetes.io/revision";

impl Config {
    pub fn defaults() -> Self {
        Self {
            rebase: rebase(),
            ownership_labels: ownership_labels(),
            label_scoping: label_scoping(),
            templates: vec![
                rule(Matcher::kinds("ConfigMap"), config_map_references()),
                rule(Matcher::kinds("Secret"), secret_references()),
            ],
            diff_md5_exclusions: vec![rule(Matcher::EVERYTHING, Path::of(REVISION))],
            ignored_fields: vec![rule(Matcher::EVERYTHING, Path::of("status"))],
            change_groups: change_groups(),
            change_rules: change_rules(),
            ..Self::default()
        }
    }
}

fn rule<T>(matcher: Matcher, action: T) -> Rule<T> {
    Rule { matcher, action }
}

fn rebase() -> Vec<Rule<Rebase>> {
    let mut rules = Vec::new();
    let mut copy = |matcher: &Matcher, path: &str, sources: &[Source]| {
        rules.push(rule(matcher.clone(), Rebase::Copy(Path::of(path), sources.to_vec())));
    };

    // What the cluster fills in stays, unless the package sets it.
    let webhooks = "admissionregistration.k8s.io/MutatingWebhookConfiguration \
        admissionregistration.k8s.io/ValidatingWebhookConfiguration";
    let claim_marks = "pv.kubernetes.io/bind-completed pv.kubernetes.io/bound-by-controller \
        pv.kubernetes.io/migrated-to volume.beta.kubernetes.io/storage-provisioner";
    let openshift_marks =
        "openshift.io/sa.scc.mcs openshift.io/sa.scc.supplemental-groups openshift.io/sa.scc.uid-range";
    for (kinds, parent, fields) in [
        ("Service", "spec", "clusterIP healthCheckNodePort"),
        ("Pod", "spec", "nodeName"),
        ("Namespace", "spec", "finalizers"),
        ("Namespace", "metadata annotations", openshift_marks),
        ("PersistentVolumeClaim", "spec", "storageClassName volumeMode volumeName"),
        ("PersistentVolumeClaim", "metadata annotations", claim_marks),
        (webhooks, "webhooks * clientConfig", "caBundle"),
        ("apiregistration.k8s.io/APIService", "spec", "caBundle"),
        (CRD, "spec conversion webhook clientConfig", "caBundle"),
    ] {
        for field in fields.split(' ') {
            copy(&Matcher::kinds(kinds), &format!("{parent} {field}"), &[New, Existing]);
        }
    }
    copy(&Matcher::kinds("apps/Deployment"), REVISION, &[New, Existing]);

    // What a controller owns stays, whatever the package says.
    let placeholder = Matcher::kinds("Secret")
        .and(Matcher::Annotated(vec!["secretgen.carvel.dev/image-pull-secret".to_owned()]))
        .unless(keys::DISABLE_SECRETGEN_RULES);
    copy(&placeholder, "data .dockerconfigjson", &[Existing, New]);
    copy(&placeholder, "metadata annotations secretgen.carvel.dev/status", &[Existing, New]);
    let aggregated = Matcher::kinds("rbac.authorization.k8s.io/ClusterRole")
        .except(Matcher::EmptyField(Path::of("aggregationRule")));
    copy(&aggregated, "rules", &[Existing]);

    rules.push(rule(Matcher::kinds("ServiceAccount"), Rebase::GeneratedSecrets));
    rules
}

fn ownership_labels() -> Vec<Rule<Path>> {
    let template = |kinds, path| rule(Matcher::kinds(kinds).unless(keys::DISABLE_OWNERSHIP_RULES), Path::of(path));
    vec![
        rule(Matcher::EVERYTHING, Path::of("metadata labels")),
        template(WORKLOADS, "spec template metadata labels"),
        template(CRON_JOB, "spec jobTemplate spec template metadata labels"),
        template("apps/StatefulSet", "spec volumeClaimTemplates * metadata labels"),
    ]
}

fn label_scoping() -> Vec<Rule<Path>> {
    let selector = |matcher: Matcher, path| {
        rule(matcher.unless(keys::DISABLE_SCOPING).unless(keys::DISABLE_SCOPING_RULES), Path::of(path))
    };
    vec![
        selector(Matcher::kinds("Service"), "spec selector"),
        selector(Matcher::Any(vec![Matcher::kinds(WORKLOADS), beta_budget()]), "spec selector matchLabels"),
    ]
}

/// kapp 0.60 has no rule for `policy/v1`.
fn beta_budget() -> Matcher {
    Matcher::VersionKind { api_version: "policy/v1beta1".to_owned(), kind: "PodDisruptionBudget".to_owned() }
}

/// Collects the places where `kinds` name a resource.
#[derive(Default)]
struct References(Vec<Rule<Reference>>);

impl References {
    fn add(&mut self, kinds: &str, path: &str) {
        // Of all references, only a Secret volume has another key for the name.
        let name_key = if path.ends_with("volumes * secret") { "secretName" } else { "name" };
        self.0.push(rule(Matcher::kinds(kinds), Reference { path: Path::of(path), name_key: name_key.to_owned() }));
    }

    fn add_to_pod_templates(&mut self, path: &str) {
        self.add(WORKLOADS, &format!("spec template spec {path}"));
        self.add(CRON_JOB, &format!("spec jobTemplate spec template spec {path}"));
    }

    /// The places that take a ConfigMap or a Secret alike; `noun` is `configMap` or `secret`.
    fn common(noun: &str) -> Self {
        let mut all = Self::default();
        for containers in ["containers", "initContainers"] {
            all.add_to_pod_templates(&format!("{containers} * env * valueFrom {noun}KeyRef"));
            all.add_to_pod_templates(&format!("{containers} * envFrom * {noun}Ref"));
        }
        all.add_to_pod_templates(&format!("volumes * {noun}"));
        all.add_to_pod_templates(&format!("volumes * projected sources * {noun}"));
        all.add("Pod", &format!("spec volumes * {noun}"));
        all.add(PACKAGE_REPOSITORY, &format!("spec fetch inline pathsFrom * {noun}Ref"));
        all.add(APP, &format!("spec fetch * inline pathsFrom * {noun}Ref"));
        for list in ["ytt inline pathsFrom", "ytt valuesFrom", "helmTemplate valuesFrom", "cue valuesFrom"] {
            all.add(APP, &format!("spec template * {list} * {noun}Ref"));
        }
        all
    }
}

fn config_map_references() -> Vec<Rule<Reference>> {
    References::common("configMap").0
}

fn secret_references() -> Vec<Rule<Reference>> {
    let mut all = References::common("secret");
    all.add_to_pod_templates("imagePullSecrets *");
    all.add("Pod", "spec imagePullSecrets *");
    all.add("ServiceAccount", "imagePullSecrets *");
    all.add("ServiceAccount", "secrets *");
    all.add(PACKAGE_INSTALL, "spec values * secretRef");
    all.add(&format!("{APP} {PACKAGE_INSTALL}"), "spec cluster kubeconfigSecretRef");
    for source in ["imgpkgBundle", "http", "git", "helmChart repository"] {
        all.add(APP, &format!("spec fetch * {source} secretRef"));
    }
    all.0
}

/// Packages name these groups in their own rules.
fn change_groups() -> Vec<Rule<String>> {
    let rbac = format!("{ROLES} {BINDINGS}");
    let groups = [
        ("crds", CRD),
        ("crds-{crd-group}-{crd-kind}", CRD),
        ("namespaces", "Namespace"),
        ("namespaces-{name}", "Namespace"),
        ("storage-class", STORAGE_CLASS),
        ("storage", VOLUMES),
        ("rbac-roles", ROLES),
        ("rbac-role-bindings", BINDINGS),
        ("rbac", &rbac),
        ("pod-related", POD_INPUTS),
        ("serviceaccount", "ServiceAccount"),
        ("kapp-controller-app", APP),
        ("kapp-controller-packageinstall", PACKAGE_INSTALL),
    ];
    groups
        .iter()
        .map(|(name, kinds)| rule(Matcher::kinds(kinds), format!("change-groups.kapp.k14s.io/{name}")))
        .collect()
}

/// Where optional rules contradict each other, the later one wins.
fn change_rules() -> Vec<Rule<Ordering>> {
    let order = |matcher: Matcher, optional, relation: &str, groups: &str| {
        let rules = groups.split(' ').map(|group| format!("{relation} change-groups.kapp.k14s.io/{group}")).collect();
        rule(matcher, Ordering { rules, optional })
    };
    let usual = |matcher: Matcher| matcher.unless(keys::DISABLE_ORDER_RULES);
    let kinds = |kinds: &[&str]| Matcher::kinds(&kinds.join(" "));
    let (after, namespaced) = ("upsert after upserting", Matcher::Namespaced(Vec::new()));
    let permissions = usual(kinds(&["ServiceAccount", ROLES, BINDINGS]));
    let installs = "kapp-controller-packageinstall kapp-controller-app";
    // A conversion webhook must outlive the CRDs that it serves.
    let built_in = Matcher::EVERYTHING.except(Matcher::Custom).except(kinds(&[CRD]));
    let consumers = namespaced.clone().except(kinds(&[VOLUMES, ROLES, BINDINGS, POD_INPUTS]));
    vec![
        order(usual(Matcher::Custom), false, after, "crds-{api-group}-{kind}"),
        order(usual(namespaced), false, after, "namespaces-{namespace}"),
        order(usual(Matcher::Custom), true, "delete before deleting", "crds"),
        order(usual(built_in), true, "delete after deleting", "crds"),
        order(usual(kinds(&["ServiceAccount"])), true, "delete before deleting", "namespaces-{namespace}"),
        order(usual(kinds(&[BINDINGS])), true, after, "rbac-roles"),
        order(permissions.clone(), true, "upsert before upserting", installs),
        order(permissions, true, "delete after deleting", installs),
        order(kinds(&[VOLUMES]), true, after, "storage-class"),
        order(consumers, true, after, "pod-related rbac storage-class storage"),
    ]
}
