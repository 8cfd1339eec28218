//! Decides whether a refusal comes from, or names, an object that awaits pruning, which is then pruned first.
//!
//! A wrong match prunes an object while its successor is still refused. So a name counts only where it is plainly
//! that of an object, and never as one word of a sentence.

use serde_json::Value;

use crate::diff::Path;
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::kinds::{self, ADMISSION_GROUP};
use crate::kubernetes::object::{ObjectKey, text};
use crate::kubernetes::pods;

/// Something that a refusal points at, or by which an object can be pointed at.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// A webhook, an admission policy or a policy's binding, by name.
    Admission(String),
    /// With its kind in lower case. The namespace is empty for a cluster-scoped object.
    Object { kind: String, namespace: String, name: String },
    /// A Service's node port or cluster IP.
    Address(String),
}

const MOST_CLUES: usize = 40;

/// What the refusal of a write to `refused` points at. `declared` is what was written, unless it was a delete.
pub fn pointed_at(error: &ApiError, refused: &ObjectKey, declared: Option<&Value>) -> Vec<Clue> {
    let mut clues = Vec::new();
    for source in error.sources() {
        clues.push(match error.exceeded_quota() {
            Some(_) => object("resourcequota", &refused.namespace, source),
            None => Clue::Admission(source.into()),
        });
    }
    for cause in error.causes.iter().filter(|cause| cause.detail.contains("already allocated")) {
        // The server blames `clusterIPs` for a declared `clusterIP`.
        let field = if cause.field.starts_with("spec.clusterIP") { "spec.clusterIP" } else { &cause.field };
        if let Some(address) = declared.and_then(|declared| Path::from_server(field).get(declared)) {
            clues.push(Clue::Address(address.to_string()));
        }
    }
    if error.category == Category::Denied
        && let Some((_, denial)) = error.message.split_once(" denied ")
    {
        clues.extend(named_in(denial, refused, declared.unwrap_or(&Value::Null)));
    }
    clues.truncate(MOST_CLUES);
    clues
}

/// The objects that admission's text names: as `KIND NAME`, as `NAMESPACE/NAME`, in quotes, or as a word with a
/// hyphen.
///
/// A name without a kind is taken for one of the refused object's own kind. That does not hold for a word that the
/// object itself contains, nor for a workload, whose containers and images are often named like its predecessor.
fn named_in(denial: &str, refused: &ObjectKey, declared: &Value) -> Vec<Clue> {
    let is_workload = pods::pod_spec(declared).is_some();
    let declared = declared.to_string();
    let own_kind = refused.kind.to_lowercase();
    let mut clues = Vec::new();
    let mut word_before = String::new();
    let mut follows_capital = false;
    for word in denial.split_whitespace() {
        let is_quoted = word.starts_with(['"', '\'', '`', '<', '[']);
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let implies_kind = !is_workload && !declared.contains(&format!("\"{word}\""));
        match word.split_once('/') {
            Some((first, name)) => {
                if implies_kind {
                    clues.push(object(&own_kind, first, name));
                }
                clues.push(object(&word_before, first, name));
                clues.push(object(&kind_word(first), &refused.namespace, name));
            }
            None if is_quoted || word.contains('-') => {
                if implies_kind {
                    clues.push(object(&own_kind, &refused.namespace, word));
                }
                clues.push(object(&word_before, &refused.namespace, word));
            }
            None if word_before == own_kind || follows_capital => {
                clues.push(object(&word_before, &refused.namespace, word));
            }
            None => {}
        }
        word_before = kind_word(word);
        follows_capital = word.starts_with(char::is_uppercase);
    }
    clues
}

fn kind_word(word: &str) -> String {
    word.split('.').next().unwrap_or_default().to_lowercase()
}

fn object(kind: &str, namespace: &str, name: &str) -> Clue {
    Clue::Object { kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

/// The clues that point at an object.
pub fn aliases(key: &ObjectKey, live: &Value) -> Vec<Clue> {
    let mut clues = vec![object(&key.kind.to_lowercase(), &key.namespace, &key.name)];
    if key.group == ADMISSION_GROUP {
        match live["webhooks"].as_array() {
            Some(webhooks) => {
                clues.extend(webhooks.iter().map(|webhook| Clue::Admission(text(&webhook["name"]).into())))
            }
            None => clues.push(Clue::Admission(key.name.clone())),
        }
    }
    if kinds::is_service(key) {
        clues.extend(kinds::service_addresses(live).iter().map(|address| Clue::Address(address.to_string())));
    }
    clues
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::object::Gvk;

    #[test]
    fn a_refusal_points_only_at_what_it_plainly_names() {
        let ingress = |name| Gvk::new("networking.k8s.io/v1", "Ingress").key("shop", name);
        let guard = Gvk::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration").key("", "guard");
        let map = Gvk::new("v1", "ConfigMap").key("shop", "host");
        let denied = |text: &str| (400, format!("admission webhook \"a.example.com\" denied the request: {text}"));
        let table = [
            (denied("host \"x\" is already defined in ingress shop/old"), ingress("old"), true),
            (denied("it conflicts with Ingress old."), ingress("old"), true),
            (denied("it conflicts with 'old'"), ingress("old"), true),
            (denied("it conflicts with ingress other/old"), ingress("old"), false),
            (denied("old hosts are not allowed"), ingress("old"), false),
            (denied("it conflicts with ingress shop/older"), ingress("old"), false),
            (denied("the \"host\" is taken"), map.clone(), false),
            (denied("it is listed in ConfigMap \"host\""), map.clone(), true),
            (denied("it is listed in ConfigMap host"), map, true),
            (denied("the host is taken by shop-old"), ingress("shop-old"), true),
            (denied("the host is taken by shop-older"), ingress("shop-old"), false),
            (denied("no"), guard.clone(), false),
            ((500, "failed calling webhook \"b.example.com\": no endpoints".into()), guard, true),
            ((422, "Ingress \"new\" is invalid: see ingress shop/old".into()), ingress("old"), false),
        ];
        for ((code, message), leftover, is_culprit) in table {
            let error = ApiError::from_status(code, &json!({"message": message}), false);
            let aliases = aliases(&leftover, &json!({"webhooks": [{"name": "b.example.com"}]}));
            let found = pointed_at(&error, &ingress("new"), None).iter().any(|clue| aliases.contains(clue));
            assert_eq!(found, is_culprit, "{message}");
        }
    }

    #[test]
    fn a_name_from_the_refused_object_itself_points_at_no_other() {
        let deployment = |name| Gvk::new("apps/v1", "Deployment").key("shop", name);
        let workload = json!({"spec": {"template": {"spec": {"containers": [{"name": "app"}]}}}});
        let table = [
            (&workload, "container <web> has no limits", false),
            (&workload, "the image shop/web is not signed", false),
            (&workload, "it overlaps with deployment shop/web", true),
            (&json!({"spec": {"backend": "web"}}), "the backend 'web' is unknown", false),
        ];
        for (declared, text, is_culprit) in table {
            let status = json!({"message": format!("admission webhook \"a\" denied the request: {text}")});
            let clues = pointed_at(&ApiError::from_status(403, &status, false), &deployment("web-2"), Some(declared));
            assert_eq!(clues.contains(&aliases(&deployment("web"), &Value::Null)[0]), is_culprit, "{text}");
        }
    }
}
