//! Translates the sources of Flux.

use serde_json::{Value, json};

use super::fields::Fields;
use crate::kubernetes::object::{Gvk, ObjectKey, text};
use crate::source::source_url::SourceUrl;

pub const GROUP: &str = "source.toolkit.fluxcd.io";

/// What a `sourceRef` or a `chartRef` of an object in `namespace` names.
pub fn key_of(reference: &Value, namespace: &str) -> ObjectKey {
    let gvk = Gvk { group: GROUP.into(), kind: text(&reference["kind"]).into(), version: String::new() };
    gvk.key(reference["namespace"].as_str().unwrap_or(namespace), text(&reference["name"]))
}

/// Finds sources for an object.
pub struct Sources<'a> {
    pub objects: &'a [Value],
    /// That of the object, which its Bundle shares.
    pub namespace: &'a str,
}

impl Sources<'_> {
    /// The `spec.source` for what `path` refers to, as seen from the namespace `from`.
    pub fn take(&self, owner: &mut Fields, path: &str, from: &str) -> Option<Value> {
        let key = key_of(&owner.take(path), from);
        let Some(object) = self.objects.iter().find(|object| ObjectKey::of(object) == key) else {
            owner.blocks(path, &format!("the {key} is not there; if it is in a file, give that too"));
            return None;
        };
        let mut spec = Fields::new(format!("{key}: spec."), &object["spec"]);
        let source = match key.kind.as_str() {
            "GitRepository" => Some(git(&mut spec)),
            "OCIRepository" => Some(oci(&mut spec)),
            "HelmRepository" => Some(helm_repository(&mut spec)),
            "HelmChart" if path == "chartRef" => self.chart(&mut spec, "", &key.namespace),
            _ => {
                owner.blocks(path, &format!("trueup reads no {}; publish the files to Git or to a registry", key.kind));
                return None;
            }
        };
        let source = source.and_then(|source| self.completed(source, &mut spec, &key));
        owner.notes.extend(spec.into_notes());
        source
    }

    /// With what all kinds of source have in common.
    fn completed(&self, mut source: Value, spec: &mut Fields, key: &ObjectKey) -> Option<Value> {
        if key.kind == "HelmChart" {
            return Some(source);
        }
        let server = ["git", "oci", "chart"].into_iter().find(|name| source.get(name).is_some())?;
        if let Err(problem) = SourceUrl::parse(text(&source[server]["url"])) {
            spec.blocks("url", &problem.message);
            return None;
        }
        source["interval"] = json!(spec.duration("interval"));
        let login = spec.text("secretRef.name");
        let certificate = spec.text("certSecretRef.name");
        if login.is_some() && certificate.is_some() && login != certificate {
            spec.differs("certSecretRef", "copy its ca.crt to the Secret in secretRef");
        }
        source[server]["secretName"] = json!(login.or(certificate));
        verify(spec, "", &mut source);
        if key.namespace != self.namespace && (source[server]["secretName"].is_string() || source["verify"].is_object())
        {
            spec.differs(
                "secretRef",
                &format!("a Bundle reads Secrets only in its own namespace, so copy it to {}", self.namespace),
            );
        }
        spec.allow("provider", &["generic"]);
        spec.refuse(&["provider", "serviceAccountName"], "trueup uses no cloud's identity; give a Secret with a token");
        spec.refuse(&["include", "recurseSubmodules"], "name the other repository as a remote base in a kustomization");
        spec.lose(&["suspend"], "the Bundle follows the source; pin it to a commit or a version instead");
        spec.lose(&["proxySecretRef"], "set HTTPS_PROXY for the renderer");
        spec.skip(&["timeout", "sparseCheckout", "accessFrom"]);
        Some(source)
    }

    /// The spec of a HelmChart, which is at `at` among `spec`.
    pub fn chart(&self, spec: &mut Fields, at: &str, namespace: &str) -> Option<Value> {
        let path = |name: &str| format!("{at}{name}");
        let source = self.take(spec, &path("sourceRef"), namespace);
        let chart = spec.text(&path("chart")).unwrap_or_default();
        let version = spec.text(&path("version"));
        let mut files = spec.list(&path("valuesFiles"));
        let strategy = spec.text(&path("reconcileStrategy"));
        spec.skip(&[&path("interval")]);
        let mut source = source?;
        if source["chart"].is_object() {
            source["chart"]["name"] = chart.into();
            source["chart"]["version"] = json!(version.filter(|version| version != "*"));
        } else {
            source["path"] = json!(folder(&chart));
            files.iter_mut().for_each(|file| *file = format!("/{}", folder(text(file)).unwrap_or_default()).into());
            if strategy.as_deref() != Some("Revision") {
                spec.differs(
                    &path("reconcileStrategy"),
                    "each change of the chart is rolled out, whatever its version is",
                );
            }
        }
        source["helm"] = json!({"valuesFiles": files});
        verify(spec, at, &mut source);
        Some(source)
    }
}

/// Nothing for the root.
pub fn folder(path: &str) -> Option<&str> {
    Some(path.trim_start_matches("./").trim_matches('/')).filter(|path| !matches!(*path, "" | "."))
}

fn verify(spec: &mut Fields, at: &str, source: &mut Value) {
    let path = format!("{at}verify");
    let verify = spec.take(&path);
    let follows_tag = source["git"]["tag"].is_string() || source["git"]["semver"].is_string();
    match verify["secretRef"]["name"].as_str() {
        _ if verify.is_null() => {}
        Some(name) if verify["provider"] != "notation" => source["verify"] = json!({"secretName": name}),
        _ => spec.blocks(&path, "trueup verifies only by a public key of cosign, PGP or SSH"),
    }
    if follows_tag && !verify.is_null() && verify["mode"] != "Tag" {
        spec.differs(&format!("{path}.mode"), "of an annotated tag, it is the tag's own signature that is checked");
    }
}

/// Of several, Flux takes the first in this order.
fn reference(spec: &mut Fields, names: &[&str]) -> Value {
    let given: Vec<_> = names.iter().filter_map(|name| Some((*name, spec.text(&format!("ref.{name}"))?))).collect();
    given.into_iter().take(1).collect()
}

fn exclude(spec: &mut Fields) -> Vec<String> {
    let lines = spec.text("ignore").unwrap_or_default();
    let rules: Vec<&str> = lines.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    if rules.iter().any(|rule| rule.trim_end_matches('/').trim_start_matches("**/").contains('/')) {
        spec.differs("ignore", "its paths start at the root, and those of `exclude` at `path`; write them there");
        return Vec::new();
    }
    rules.into_iter().map(Into::into).collect()
}

fn git(spec: &mut Fields) -> Value {
    let mut git = reference(spec, &["commit", "name", "semver", "tag", "branch"]);
    if let Some(name) = git["name"].as_str() {
        git = match (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/")) {
            (Some(branch), _) => json!({"branch": branch}),
            (_, Some(tag)) => json!({"tag": tag}),
            _ => {
                spec.blocks("ref.name", "trueup follows only branches, tags and commits");
                json!({})
            }
        };
    } else if git == json!({}) {
        git["branch"] = "master".into();
    }
    git["url"] = spec.take("url");
    json!({"git": git, "exclude": exclude(spec)})
}

fn oci(spec: &mut Fields) -> Value {
    let mut oci = reference(spec, &["digest", "semver", "tag"]);
    (oci["url"], oci["insecure"]) = (spec.take("url"), json!(spec.flag("insecure")));
    spec.refuse(&["ref.semverFilter"], "narrow the range instead");
    spec.allow("layerSelector.mediaType", &["application/vnd.cncf.helm.chart.content.v1.tar+gzip"]);
    spec.skip(&["layerSelector.operation"]);
    json!({"oci": oci, "exclude": exclude(spec)})
}

fn helm_repository(spec: &mut Fields) -> Value {
    spec.skip(&["type"]);
    spec.lose(&["passCredentials"], "a credential goes only to the host that it was given for");
    json!({"chart": {"url": spec.take("url"), "insecure": spec.flag("insecure")}})
}
