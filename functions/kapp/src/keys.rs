//! The labels and annotations that kapp defines, and those of pkgfn.

pub use pkgfn_explain::KAPP_WOULD_HARM;

macro_rules! keys {
    ($($name:ident = $key:literal;)*) => { $(pub const $name: &str = concat!("kapp.k14s.io/", $key);)* };
}

// Labels.
keys! {
    APP = "app";
    ASSOCIATION = "association";
    ORPHANED = "orphaned";
    CONFIG = "config";
    IS_APP = "is-app";
    IS_CHANGE = "is-app-change";
    CHANGE_APP_LABEL = "app-change-app-label";
    CHANGE_APP_NAME = "app-change-app";
}

// Annotations that a deploy writes.
keys! {
    IDENTITY = "identity";
    ORIGINAL = "original";
    DIFF_MD5 = "original-diff-md5";
    DEBUG_DIFF = "original-diff";
    DEBUG_DIFF_FULL = "original-diff-full";
    LAST_RENEWED = "last-renewed-time";
    CHANGES_USE_LABEL = "app-changes-use-app-label";
}

// Annotations that a package writes.
keys! {
    CREATE_STRATEGY = "create-strategy";
    UPDATE_STRATEGY = "update-strategy";
    DELETE_STRATEGY = "delete-strategy";
    VERSIONED = "versioned";
    KEEP_ORIGINAL = "versioned-keep-original";
    EXPLICIT_REF = "versioned-explicit-ref";
    NUM_VERSIONS = "num-versions";
    NONCE = "nonce";
    RENEW_DURATION = "renew-duration";
    EXISTS = "exists";
    NOOP = "noop";
    OWNED_FOR_DELETION = "owned-for-deletion";
    CHANGE_GROUP = "change-group";
    CHANGE_RULE = "change-rule";
    MINIMUM_REPLICAS = "apps-v1-deployment-wait-minimum-replicas-available";
    LOGS = "deploy-logs";
    LOGS_CONTAINERS = "deploy-logs-container-names";
    DISABLE_WAIT = "disable-wait";
    DISABLE_ASSOCIATED_WAIT = "disable-associated-resources-wait";
    DISABLE_ORIGINAL = "disable-original";
    DISABLE_OWNERSHIP_RULES = "disable-default-ownership-label-rules";
    DISABLE_SCOPING_RULES = "disable-default-label-scoping-rules";
    DISABLE_SCOPING = "disable-label-scoping";
    DISABLE_ORDER_RULES = "disable-default-change-group-and-rules";
    DISABLE_SECRETGEN_RULES = "disable-default-secretgen-rebase-rules";
}

/// On an App: the `refName` of its Package.
pub const PACKAGE_REF_NAME: &str = "packaging.carvel.dev/package-ref-name";
/// On an App: the same, if the Package is run without a PackageInstall.
pub const BARE_PACKAGE: &str = "pkgfn.carvel.dev/bare-package";
/// On the record: the `refName` of the Package that the app belongs to.
pub const PACKAGE: &str = "pkgfn.carvel.dev/package";
/// On the record: what the passes of the last deploy have done.
pub const DEPLOY: &str = "pkgfn.carvel.dev/deploy";
/// On the record: the objects that the unfinished change removes.
pub const REMOVING: &str = "pkgfn.carvel.dev/removing";
/// On the record: a hash of each manifest of the last deploy.
pub const MANIFESTS: &str = "pkgfn.carvel.dev/manifests";
/// On the record: the start of the last change that those hashes take into account. kapp leaves both as they are.
pub const MANIFESTS_AS_OF: &str = "pkgfn.carvel.dev/manifests-as-of";
/// On the record: a hash for each versioned resource whose plain name was looked for, of what was found.
pub const NAMESAKES: &str = "pkgfn.carvel.dev/namesakes";
/// On the record: a hash of each Service that keeps the app's label though it selects no template of the app.
pub const SELECTING: &str = "pkgfn.carvel.dev/selecting";
/// On an object: it existed before the app declared it.
pub const ADOPTED: &str = "pkgfn.carvel.dev/adopted";
/// On an object: what `kubectl apply` last applied.
pub const KUBECTL_ORIGINAL: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// On a token Secret: the name of its ServiceAccount.
pub const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// On a `Config`, and from there on the record: the notes of steps before the applier.
pub const STEP_NOTES: &str = "pkgfn.carvel.dev/step-notes";
/// On a `Config`: a step before the applier has taken out rendered resources.
pub const LEFT_OUT: &str = "pkgfn.carvel.dev/left-out";
/// On a `Config`: a step before the applier keeps the app's changes for a later pass.
pub const DEFER_CHANGES: &str = "pkgfn.carvel.dev/defer-changes";
/// On a workload: the size that a step before the applier gives it, whatever the exclusion rules say.
pub const REPLICAS: &str = "pkgfn.carvel.dev/replicas";
/// The label of the Jobs that an operation makes.
pub const OPERATION: &str = "pkgfn.carvel.dev/operation";

/// Whether `key` is `family` itself, or `family.anything`, the form that lets an annotation repeat.
pub fn in_family(key: &str, family: &str) -> bool {
    key.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
