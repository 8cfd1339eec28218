//! Translates the Applications of Argo CD.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::fields::Fields;
use super::flux::is;
use super::flux_sources::folder;
use super::{Note, Translation};
use crate::kubernetes::object::{ObjectKey, is_zero, items, text};
use crate::manifest::first_document;
use crate::source::chart::values::{self, Typing};
use crate::source::range::{Range, is_exact};
use crate::source::reference::is_commit_id;
use crate::source::source_url::SourceUrl;

pub const APPLICATION: (&str, &str) = ("argoproj.io", "Application");
pub const SECRET_LABEL: &str = "argocd.argoproj.io/secret-type";
pub(super) const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// They steer Argo CD's own way to apply, and change nothing of the result.
pub(super) const HARMLESS_OPTIONS: [&str; 9] = [
    "ApplyOutOfSyncOnly",
    "ClientSideApplyMigration",
    "FailOnSharedResource",
    "PruneLast",
    "PrunePropagationPolicy",
    "RespectIgnoreDifferences",
    "ServerSideApply",
    "SkipDryRunOnMissingResource",
    "Validate",
];

/// Each Application among `objects`, which has the Secrets of its repositories too.
pub fn translate(objects: &[Value]) -> Vec<Translation> {
    let translate = |object: &Value| {
        let mut translation = Translation::of(object);
        let mut spec = Fields::new("spec.", &object["spec"]);
        let key = |it: &Value| {
            let [group, kind, namespace, name] =
                ["group", "kind", "namespace", "name"].map(|field| text(&it[field]).into());
            ObjectKey { group, kind, namespace, name }
        };
        translation.inventory =
            items(&object["status"]["resources"]).iter().filter(|it| it["hook"] != true).map(key).collect();
        let Some(source) = source(&mut spec, objects, &mut translation) else {
            return Translation { notes: [translation.notes, spec.notes].concat(), ..translation };
        };
        let cascades = items(&object["metadata"]["finalizers"]).iter().any(|it| text(it).starts_with(FINALIZER));
        let mut bundle = json!({"source": source, "ignore": ignore(&mut spec)});
        sync_policy(&mut spec, &mut bundle);
        spec.allow("project", &["default"]);
        spec.lose(&["project"], "the RBAC of the Bundle's ServiceAccount limits it, and there are no sync windows");
        spec.skip(&["revisionHistoryLimit", "syncPolicy.retry"]);
        translation.notes.extend(spec.into_notes());
        let cascades = cascades && bundle["deletionPolicy"].is_null();
        translation.orphaning(bundle, cascades)
    };
    objects.iter().filter(|object| is(object, APPLICATION)).map(translate).collect()
}

fn source(spec: &mut Fields, objects: &[Value], translation: &mut Translation) -> Option<Value> {
    let server = spec.text("destination.server");
    let name = spec.text("destination.name");
    let is_own = |server: &str| {
        matches!(server.trim_end_matches('/').trim_end_matches(":443"), "https://kubernetes.default.svc" | "in-cluster")
    };
    if !server.or(name).is_some_and(|server| is_own(&server)) {
        spec.blocks("destination", "trueup manages only the cluster that it runs in");
        return None;
    }
    let single = spec.take("source");
    let several = spec.list("sources");
    let given = match several.as_slice() {
        [] if single.is_object() => single,
        [only] if only.is_object() => only.clone(),
        _ => {
            spec.blocks("sources", "a Bundle has one source; for values in Git, see the guide to charts");
            return None;
        }
    };
    let mut given = Fields::new("spec.source.", &given);
    let source = server_of(&mut given, objects, translation).map(|mut source| {
        source["targetNamespace"] = spec.take("destination.namespace");
        if given.has("helm") {
            source["helm"] = helm(&mut given, &translation.name);
        } else if given.has("kustomize") {
            source["patches"] = given.patches("kustomize.patches").into();
            given.skip(&["kustomize.version"]);
            for (name, _) in given.take("kustomize").as_object().into_iter().flatten().filter(|(_, it)| !is_zero(it)) {
                given.blocks(&format!("kustomize.{name}"), "put it in the kustomization.yaml at `path`");
            }
        } else if source["chart"].is_null() {
            source["exclude"] = exclude(&mut given).into();
        }
        source
    });
    let has_plugin = given.has("plugin");
    if has_plugin {
        given.blocks("plugin", "trueup runs no plugin; publish its output as an OCI artifact");
    }
    given.skip(&["plugin", "name"]);
    spec.notes.extend(if source.is_some() { given.into_notes() } else { given.notes });
    if has_plugin { None } else { source }
}

fn server_of(given: &mut Fields, objects: &[Value], translation: &mut Translation) -> Option<Value> {
    let url = given.text("repoURL").unwrap_or_default();
    let chart = given.text("chart");
    let secret = secret_for(&url, objects, translation);
    let url = if chart.is_some() && !url.contains("://") { format!("oci://{url}") } else { url };
    if let Err(problem) = SourceUrl::parse(&url) {
        given.blocks("repoURL", &problem.message);
        return None;
    }
    let revision = given.text("targetRevision").filter(|revision| revision != "HEAD");
    let is_range =
        |it: &str| (it.contains(['*', '^', '~', '<', '>', '|']) || it.ends_with(".x")) && Range::read(it).is_ok();
    let field = if chart.is_some() {
        "chart"
    } else if url.starts_with("oci://") {
        "oci"
    } else {
        "git"
    };
    let mut server = match (field, revision.as_deref()) {
        ("chart", version) => json!({"name": chart, "version": version}),
        (_, None) => json!({}),
        (_, Some(range)) if is_range(range) => json!({"semver": range}),
        ("oci", Some(name)) => json!({if name.starts_with("sha256:") { "digest" } else { "tag" }: name}),
        (_, Some(id)) if is_commit_id(id) => json!({"commit": id}),
        (_, Some(id)) if id.len() >= 7 && id.bytes().all(|c| c.is_ascii_hexdigit()) => {
            given.blocks("targetRevision", "write a commit with all 40 digits, and a tag with refs/tags/ before it");
            return None;
        }
        (_, Some(name)) if let Some(tag) = name.strip_prefix("refs/tags/") => json!({"tag": tag}),
        (_, Some(name)) => {
            translation.is_ref_guessed = true;
            json!({if is_exact(name) { "tag" } else { "branch" }: name})
        }
    };
    (server["url"], server["secretName"]) = (url.into(), json!(secret));
    Some(json!({field: server, "path": folder(text(&given.take("path")))}))
}

/// Argo CD's Secret for a repository has its login under the keys that trueup reads. The longest URL wins.
fn secret_for(url: &str, objects: &[Value], translation: &mut Translation) -> Option<String> {
    let field = |secret: &Value, key: &str| match secret["stringData"][key].as_str() {
        Some(plain) => plain.to_owned(),
        None => String::from_utf8_lossy(&STANDARD.decode(text(&secret["data"][key])).unwrap_or_default()).into_owned(),
    };
    let bare = |url: &str| url.trim().trim_end_matches('/').trim_end_matches(".git").to_ascii_lowercase();
    let covers =
        |secret: &&Value| match (text(&secret["metadata"]["labels"][SECRET_LABEL]), bare(&field(secret, "url"))) {
            ("repository", own) => own == bare(url),
            ("repo-creds", prefix) => {
                bare(url).strip_prefix(&prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', ':']))
            }
            _ => false,
        };
    let beside = objects.iter().filter(|secret| secret["metadata"]["namespace"] == translation.original.namespace);
    let secret = beside.filter(covers).max_by_key(|secret| field(secret, "url").len())?;
    let name = text(&secret["metadata"]["name"]);
    let has = |key: &str| !field(secret, key).is_empty();
    if has("sshPrivateKey") && !(has("identity") && has("known_hosts")) {
        translation.notes.push(Note::differs(format!(
            "the Secret {name} needs the key as identity, and known_hosts; add those to it"
        )));
    } else if has("githubAppPrivateKey") && !has("password") {
        translation
            .notes
            .push(Note::blocks(format!("the Secret {name} is for a GitHub App; add a token to it as password")));
    }
    ["password", "bearerToken", "sshPrivateKey"].into_iter().any(has).then(|| name.into())
}

fn helm(given: &mut Fields, name: &str) -> Value {
    let mut all = match (given.take("helm.valuesObject"), given.text("helm.values")) {
        (object @ Value::Object(_), _) => object,
        (_, text) => first_document(text.unwrap_or_default().as_bytes()).unwrap_or_else(|error| {
            given.blocks("helm.values", &error.to_string());
            Value::Null
        }),
    };
    let mut set_alone = json!({});
    for parameter in given.list("helm.parameters") {
        let key = text(&parameter["name"]);
        let value = text(&parameter["value"]);
        let is_list = value.starts_with('{') && value.ends_with('}');
        let escaped = if is_list { value.into() } else { value.replace("\\,", ",").replace(',', "\\,") };
        let typing = if parameter["forceString"] == true { Typing::Text } else { Typing::Guessed };
        let set = |values: &mut Value| values::set(values, &format!("{key}={escaped}"), typing);
        if value.contains("ARGOCD_") || set(&mut all).and(set(&mut set_alone)).is_err() {
            given.blocks("helm.parameters", &format!("write {key} as a plain value"));
        }
    }
    given.refuse(&["helm.fileParameters"], "put the file's content in a file of values");
    given.lose(&["helm.kubeVersion", "helm.apiVersions"], "the chart sees the cluster's real version and kinds");
    given.lose(&["helm.ignoreMissingValueFiles"], "each file must exist");
    given.skip(&["helm.version", "helm.skipTests"]);
    json!({
        "releaseName": given.text("helm.releaseName").unwrap_or(name.into()),
        "valuesFiles": given.list("helm.valueFiles"),
        "integers": values::integers(&all, &set_alone),
        "values": all,
        "skipCrds": given.flag("helm.skipCrds"),
        "skipSchemaValidation": given.flag("helm.skipSchemaValidation"),
    })
}

/// It has no effect where the folder turns out to be a chart or a kustomization.
fn exclude(given: &mut Fields) -> Vec<String> {
    let globs = |list: Option<String>| -> Vec<String> {
        let list = list.unwrap_or_default();
        let inner = list.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let globs = inner.map_or(vec![list.as_str()], |inner| inner.split(',').collect());
        globs.into_iter().map(|glob| glob.trim().to_owned()).filter(|glob| !glob.is_empty()).collect()
    };
    given.refuse(&["directory.jsonnet"], "trueup runs no Jsonnet; publish its output as an OCI artifact");
    let included = globs(given.text("directory.include"));
    let mut rules = if included.is_empty() { Vec::new() } else { vec!["*".into(), "!*/".into()] };
    rules.extend(included.iter().map(|glob| format!("!{glob}")).chain(globs(given.text("directory.exclude"))));
    rules.extend(given.flag("directory.recurse").is_none().then(|| "*/".into()));
    rules
}

fn ignore(spec: &mut Fields) -> Vec<Value> {
    let mut rules = Vec::new();
    for rule in spec.list("ignoreDifferences") {
        if !is_zero(&rule["managedFieldsManagers"]) {
            spec.differs(
                "ignoreDifferences[].managedFieldsManagers",
                "a field that is declared is set back, whoever has changed it; `ignore` it by its path",
            );
        }
        if !is_zero(&rule["namespace"]) {
            spec.differs("ignoreDifferences[].namespace", "the rule holds in every namespace");
        }
        if !is_zero(&rule["jqPathExpressions"]) || (rule["kind"] == "*" && !is_zero(&rule["jsonPointers"])) {
            spec.blocks(
                "ignoreDifferences",
                "`ignore` takes one kind, and jsonPointers in which a step may be key=value or *",
            );
        } else if !is_zero(&rule["jsonPointers"]) {
            let kind = format!("{}.{}", text(&rule["kind"]), text(&rule["group"]).trim_matches('*'));
            rules
                .push(json!({"kind": kind.trim_end_matches('.'), "name": rule["name"], "paths": rule["jsonPointers"]}));
        }
    }
    rules
}

fn sync_policy(spec: &mut Fields, bundle: &mut Value) {
    let automated = spec.take("syncPolicy.automated");
    if !automated.is_object() || automated["enabled"] == false {
        bundle["rollout"]["approval"] = "Manual".into();
    }
    if automated["selfHeal"] != true {
        spec.differs(
            "syncPolicy.automated.selfHeal",
            "it is off, and trueup always repairs drift; `ignore` the fields that may differ",
        );
    }
    bundle["prune"] = json!((automated["prune"] != true).then_some(false));
    bundle["source"]["allowEmpty"] = json!((automated["allowEmpty"] == true).then_some(true));
    for option in spec.list("syncPolicy.syncOptions") {
        match text(&option).split_once('=').unwrap_or_default() {
            ("CreateNamespace", "true") => bundle["source"]["createNamespace"] = true.into(),
            ("Prune", "false") => bundle["prune"] = false.into(),
            ("Prune", "confirm") => bundle["rollout"]["pruneLimit"] = 0.into(),
            ("Delete", "false" | "confirm") => bundle["deletionPolicy"] = "Orphan".into(),
            (name, value) if HARMLESS_OPTIONS.contains(&name) || value == "false" => {}
            _ => spec.blocks("syncPolicy.syncOptions", &format!("trueup has no {}", text(&option))),
        }
    }
}
