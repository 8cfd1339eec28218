//! What the objects of Flux and Argo CD are translated into.

use serde_json::{Value, json};
use trueup_core::bundle::read_options;
use trueup_core::import::{Translation, Weight, argocd, detach, flux, marks, share_namespaces};
use trueup_core::manifest::first_document;

fn yaml(text: &str) -> Value {
    first_document(text.as_bytes()).unwrap()
}

fn object(group: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"namespace": "ops", "name": name}, "spec": spec})
}

fn merged(base: &str, extra: &str) -> Value {
    let mut spec = yaml(base);
    json_patch::merge(&mut spec, &yaml(extra));
    spec
}

fn flux(kind: &str, spec: Value) -> Translation {
    let source = |kind: &str, name: &str, spec: &str| object("source.toolkit.fluxcd.io", kind, name, yaml(spec));
    let group = if kind == "HelmRelease" { "helm.toolkit.fluxcd.io" } else { "kustomize.toolkit.fluxcd.io" };
    let objects = [
        object(group, kind, "web", spec),
        source(
            "GitRepository",
            "git",
            "{url: 'https://git.test/a', interval: 1m0s, ref: {branch: main, tag: v1}, secretRef: {name: login}}",
        ),
        source(
            "OCIRepository",
            "oci",
            "{url: 'oci://r.test/a', ref: {semver: 1.x}, verify: {provider: cosign, secretRef: {name: keys}}}",
        ),
        source("OCIRepository", "keyless", "{url: 'oci://r.test/a', verify: {provider: cosign}}"),
        source("HelmRepository", "charts", "{url: 'https://r.test', provider: generic}"),
        source("HelmChart", "chart", "{chart: web, version: '*', sourceRef: {kind: HelmRepository, name: charts}}"),
        source("Bucket", "bucket", "{}"),
    ];
    flux::translate(&objects).remove(0)
}

/// Each row has what is added to a plain object, a place in the Bundle's spec, and its value there.
fn check_values(translate: impl Fn(&str) -> Translation, table: &[(&str, &str, &str)]) {
    for (extra, pointer, expected) in table {
        let translation = translate(extra);
        let spec = translation.spec.as_ref().unwrap_or_else(|| panic!("{extra}: {:?}", translation.notes));
        assert_eq!(spec.pointer(pointer).unwrap_or(&Value::Null), &yaml(expected), "{extra}: {spec}");
        assert!(
            !translation.is_blocked() && read_options(&spec.to_string()).is_ok(),
            "{extra}: {:?}",
            translation.notes
        );
    }
}

/// Each row has what is added, the setting that must be named, and whether that keeps the Bundle from enforcing.
fn check_notes(translate: impl Fn(&str) -> Translation, table: &[(&str, &str, bool)]) {
    let plain = translate("{}").notes;
    assert!(plain.iter().all(|note| note.text.contains("deletionPolicy")), "{plain:?}");
    for (extra, setting, blocks) in table {
        let translation = translate(extra);
        assert!(translation.notes.iter().any(|note| note.text.contains(setting)), "{extra}: {:?}", translation.notes);
        assert_eq!(translation.is_blocked(), *blocks, "{extra}");
    }
}

#[test]
fn a_kustomization_keeps_its_settings_or_has_them_named() {
    let plain =
        "{interval: 10m, prune: true, force: false, path: ./apps/, sourceRef: {kind: GitRepository, name: git}}";
    let translate = |extra: &str| flux("Kustomization", merged(plain, extra));
    check_values(
        translate,
        &[
            (
                "{}",
                "",
                "{source: {git: {url: 'https://git.test/a', tag: v1, secretName: login}, path: apps, interval: 1m}, deletionPolicy: Orphan}",
            ),
            ("prune: false", "/prune", "false"),
            ("sourceRef: {kind: OCIRepository, name: oci}", "/source/verify", "secretName: keys"),
            ("dependsOn: [{name: a}, {name: b, namespace: base}]", "/dependsOn", "[{name: a}, {name: base/b}]"),
            ("decryption: {provider: sops, secretRef: {name: age}}", "/source/decrypt", "secretName: age"),
            ("postBuild: {substitute: {A: ''}}", "/source/variables", "A: ''"),
            (
                "postBuild: {substituteFrom: [{kind: Secret, name: a, optional: false}]}",
                "/source/variablesFrom",
                "[{secret: a}]",
            ),
            ("commonMetadata: {labels: {a: b}}", "/source/patches/0/target", "name: .*"),
            ("{suspend: true, timeout: 3m0s}", "/rollout", "timeout: 3m"),
        ],
    );
    check_notes(
        translate,
        &[
            ("{prune: false, deletionPolicy: Delete}", "set deletionPolicy: Delete", false),
            ("force: true", "spec.force", false),
            ("future: {setting: 1}", "spec.future.setting", false),
            ("images: [{name: a, newTag: b}]", "spec.images", true),
            ("kubeConfig: {secretRef: {name: other}}", "spec.kubeConfig", true),
            ("decryption: {provider: sops}", "spec.decryption", true),
            ("sourceRef: {kind: OCIRepository, name: keyless}", "OCIRepository ops/keyless: spec.verify", true),
            ("sourceRef: {kind: Bucket, name: bucket}", "no Bucket", true),
            ("sourceRef: {name: missing}", "is not there", true),
        ],
    );
}

#[test]
fn a_helm_release_keeps_its_settings_or_has_them_named() {
    let plain = "{interval: 10m, driftDetection: {mode: enabled}, upgrade: {crds: CreateReplace}, chart: {spec: {chart: web, version: ^1, reconcileStrategy: ChartVersion, sourceRef: {kind: HelmRepository, name: charts}}}}";
    let translate = |extra: &str| flux("HelmRelease", merged(plain, extra));
    let long = format!("targetNamespace: {}", "a".repeat(60));
    assert_eq!(translate(&long).release.unwrap().1.len(), 53);
    check_values(
        translate,
        &[
            ("{}", "/source", "{chart: {url: 'https://r.test', name: web, version: ^1}, helm: {releaseName: web}}"),
            ("targetNamespace: shop", "/source/helm/releaseName", "shop-web"),
            ("values: {a: {}, b: [], c: ''}", "/source/helm/values", "{a: {}, b: [], c: ''}"),
            (
                "valuesFrom: [{kind: ConfigMap, name: a, valuesKey: b}]",
                "/source/helm/valuesFrom",
                "[{configMap: a, key: b}]",
            ),
            (
                "{chart: null, chartRef: {kind: HelmChart, name: chart}}",
                "/source/chart",
                "{url: 'https://r.test', name: web}",
            ),
            ("{chart: null, chartRef: {kind: OCIRepository, name: oci}}", "/source/oci/semver", "1.x"),
            (
                "chart: {spec: {valuesFiles: [./a.yaml], sourceRef: {kind: GitRepository, name: git}}}",
                "/source/helm/valuesFiles",
                "[/a.yaml]",
            ),
            ("install: {crds: Skip}", "/source/helm/skipCrds", "true"),
            ("upgrade: {remediation: {retries: 3}}", "/rollout/onFailure", "Rollback"),
            (
                "driftDetection: {ignore: [{paths: [/spec/replicas], target: {kind: Job}}]}",
                "/ignore",
                "[{kind: Job, paths: [/spec/replicas]}]",
            ),
        ],
    );
    check_notes(
        translate,
        &[
            ("test: {enable: true}", "spec.test", false),
            ("driftDetection: null", "driftDetection.mode", false),
            ("upgrade: null", "upgrade.crds", false),
            ("upgrade: {disableHooks: true}", "upgrade.disableHooks", true),
            ("valuesFrom: [{kind: Secret, name: a, targetPath: b}]", "targetPath", true),
            ("postRenderers: [{kustomize: {images: [{name: a}]}}]", "kustomize.images", true),
            ("driftDetection: {ignore: [{paths: ['']}]}", "driftDetection.ignore", true),
        ],
    );
}

const APPLICATION: &str = "
project: default
source: {repoURL: 'https://git.test/a.git', targetRevision: HEAD, path: web}
destination: {server: 'https://kubernetes.default.svc', namespace: shop}
syncPolicy: {automated: {prune: true, selfHeal: true}}
";

fn application(extra: &str) -> Value {
    object("argoproj.io", "Application", "web", merged(APPLICATION, extra))
}

#[test]
fn an_application_keeps_its_settings_or_has_them_named() {
    let metadata = json!({"namespace": "ops", "name": "login", "labels": {argocd::SECRET_LABEL: "repo-creds"}});
    let secret =
        json!({"kind": "Secret", "metadata": metadata, "stringData": {"url": "https://private.test", "password": "a"}});
    let translate = |extra: &str| argocd::translate(&[application(extra), secret.clone()]).remove(0);
    check_values(
        translate,
        &[
            (
                "{}",
                "",
                "{source: {git: {url: 'https://git.test/a.git'}, path: web, targetNamespace: shop, exclude: ['*/']}, deletionPolicy: Orphan}",
            ),
            ("source: {targetRevision: 1.2.*}", "/source/git/semver", "1.2.*"),
            ("source: {targetRevision: v1.2.0}", "/source/git/tag", "v1.2.0"),
            ("source: {targetRevision: release-1.2}", "/source/git/branch", "release-1.2"),
            ("source: {repoURL: 'https://private.test/a'}", "/source/git/secretName", "login"),
            ("source: {repoURL: 'https://private.test.evil.test/a'}", "/source/git/secretName", "null"),
            (
                "source: {repoURL: r.test/charts, chart: web, targetRevision: 1.0.0}",
                "/source/chart",
                "{url: 'oci://r.test/charts', name: web, version: 1.0.0}",
            ),
            ("source: {directory: {recurse: true, exclude: '{a.yaml,b/*}'}}", "/source/exclude", "[a.yaml, b/*]"),
            (
                "source: {helm: {values: 'a: {b: 1}', parameters: [{name: a.c, value: 'x,y'}, {name: d, value: '1', forceString: true}]}}",
                "/source/helm",
                "{releaseName: web, values: {a: {b: 1, c: 'x,y'}, d: '1'}}",
            ),
            ("source: {helm: {values: 'a: 1', parameters: [{name: b, value: '2'}]}}", "/source/helm/integers", "[/b]"),
            ("syncPolicy: null", "/rollout/approval", "Manual"),
            ("syncPolicy: {automated: {prune: false}}", "/prune", "false"),
            (
                "ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/a]}]",
                "/ignore",
                "[{kind: Deployment.apps, paths: [/a]}]",
            ),
        ],
    );
    check_notes(
        translate,
        &[
            ("project: team", "spec.project", false),
            ("syncPolicy: {managedNamespaceMetadata: {labels: {a: b}}}", "managedNamespaceMetadata.labels.a", false),
            ("syncPolicy: {syncOptions: [ServerSideApply=true, Replace=true]}", "Replace=true", true),
            ("source: {kustomize: {images: [a=b]}}", "spec.source.kustomize.images", true),
            ("source: {plugin: {}}", "spec.source.plugin", true),
            ("destination: {server: 'https://other.test'}", "spec.destination", true),
            ("source: {targetRevision: 1a2b3c4}", "all 40 digits", true),
            ("ignoreDifferences: [{kind: Job, namespace: a, jsonPointers: [/a]}]", "[].namespace", false),
            ("sources: [{}, {}]", "spec.sources", true),
        ],
    );
}

#[test]
fn one_bundle_creates_a_namespace_that_several_would() {
    let creating = application("syncPolicy: {syncOptions: [CreateNamespace=true]}");
    let mut both = argocd::translate(&[creating.clone(), creating]);
    share_namespaces(&mut both);
    let creates: Vec<bool> =
        both.iter().map(|it| it.spec.as_ref().unwrap()["source"]["createNamespace"] == true).collect();
    assert_eq!(creates, [true, false]);
}

#[test]
fn a_parent_that_syncs_by_itself_blocks_its_child() {
    let table = [
        (
            "annotations: {argocd.argoproj.io/tracking-id: 'root:argoproj.io/Application:ops/web'}",
            "Application ops/root",
        ),
        ("labels: {app.kubernetes.io/instance: team_root}", "Application team/root"),
        (
            "labels: {kustomize.toolkit.fluxcd.io/name: a, kustomize.toolkit.fluxcd.io/namespace: b}",
            "Kustomization b/a",
        ),
        ("labels: {app.kubernetes.io/instance: web}", ""),
    ];
    for (metadata, expected) in table {
        let mut child = application("{}");
        json_patch::merge(&mut child["metadata"], &yaml(metadata));
        assert_eq!(detach::parent(&child).map(|key| key.to_string()).unwrap_or_default(), expected);
    }
    let weights = ["{}", "syncPolicy: null"].map(|extra| detach::of_parent(&application(extra)).weight);
    assert_eq!(weights, [Weight::Blocks, Weight::Differs]);
}

#[test]
fn a_mark_blocks_unless_trueup_does_what_it_asks() {
    let table = [
        ("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent", true),
        ("kustomize.toolkit.fluxcd.io/ssa: Ignore", true),
        ("kustomize.toolkit.fluxcd.io/ssa: merge", false),
        ("kustomize.toolkit.fluxcd.io/force: Enabled", true),
        ("{kustomize.toolkit.fluxcd.io/force: enabled, trueup.dev/recreate: 'true'}", false),
        ("kustomize.toolkit.fluxcd.io/reconcile: disabled", true),
        ("kustomize.toolkit.fluxcd.io/prune: disabled", false),
        ("helm.toolkit.fluxcd.io/driftDetection: disabled", true),
        ("argocd.argoproj.io/sync-options: Prune=false, ServerSideApply=true", false),
        ("argocd.argoproj.io/sync-options: Validate=false,Replace=true", true),
        ("{argocd.argoproj.io/sync-options: Replace=true, argocd.argoproj.io/hook: PreSync}", false),
        ("argocd.argoproj.io/sync-options: Future=true", true),
    ];
    for (annotations, blocks) in table {
        let mut object = json!({"metadata": {"annotations": yaml(annotations)}});
        assert_eq!(!marks::unhonoured(&object).is_empty(), blocks, "{annotations}");
        object["metadata"]["annotations"]["trueup.dev/recreate"] = "false".into();
        object = json!({"metadata": {"labels": object["metadata"]["annotations"]}});
        assert!(!blocks || !marks::unhonoured(&object).is_empty(), "{annotations} as a label");
    }
}

#[test]
fn detaching_twice_is_undone_as_once_and_the_stored_form_keeps_opening() {
    let mut original = application("{}");
    original["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io/background", "other"]);
    original["metadata"]["annotations"] = json!({});
    let mut live = original.clone();
    for _ in 0..2 {
        let patch = detach::patch(&live);
        json_patch::merge(&mut live, &patch);
        assert_eq!((&live["metadata"]["finalizers"], &live["spec"]["syncPolicy"]), (&json!(["other"]), &json!({})));
    }
    assert_eq!(detach::restored(live), original);

    let mut suspended = object("helm.toolkit.fluxcd.io", "HelmRelease", "web", json!({"suspend": true}));
    let stored = r#"{"v":1,"undo":{"spec":{"suspend":false,"serviceAccountName":"admin"}}}"#;
    suspended["metadata"]["annotations"] = json!({"trueup.dev/detached": stored});
    assert_eq!(detach::restored(suspended)["spec"], json!({"suspend": false}));
}
