//! The API server's errors, sorted by what to do next and cleared of the values that they echo.

use serde_json::Value;

use crate::kubernetes::object::{items, text};
use crate::text::{line, some_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    /// A guard failed, or the command was out of date. Nothing was written.
    Conflict,
    /// A create was valid, but the name is taken.
    Exists,
    NotFound,
    /// The object's namespace is missing or terminating.
    NoNamespace,
    Forbidden,
    /// Validation failed: the object is invalid, or the change is.
    Invalid,
    /// An admission policy or webhook denied the request.
    Denied,
    /// The schema lacks a field.
    UnknownField,
    /// There was no answer, or none that says whether anything was written.
    Unavailable,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ApiError {
    pub category: Category,
    pub message: String,
    pub causes: Vec<Cause>,
}

/// One cause of an error. Most are a field that failed validation.
#[derive(Debug, Clone, PartialEq)]
pub struct Cause {
    pub field: String,
    /// The server's word for the fault, such as `FieldValueDuplicate`.
    pub reason: String,
    pub detail: String,
}

impl Cause {
    fn added(reason: &str, detail: &str) -> Self {
        Self { field: String::new(), reason: reason.into(), detail: line(detail, LONGEST) }
    }

    pub fn is_duplicate(&self) -> bool {
        self.reason == "FieldValueDuplicate"
    }
}

const LONGEST: usize = 600;

// The reasons of the causes that trueup adds, for what the server says only in its message. They name no field.
const RBAC_DENIED: &str = "RbacDenied";
/// Its detail is the name of a webhook, a policy, a policy's binding or a quota.
const REFUSED_BY: &str = "RefusedBy";
const CALLED_IMMUTABLE: &str = "CalledImmutable";
/// Its detail is `requested: …, used: …, limited: …`.
const QUOTA_EXCEEDED: &str = "QuotaExceeded";
const VERSION_GONE: &str = "VersionGone";
const OWNER_GONE: &str = "OwnerGone";
const TOO_LARGE: &str = "TooLarge";
const NAMES_VERSION: &str = "NamesResourceVersion";
const NO_APPLIER: &str = "NoApplier";

impl ApiError {
    pub fn new(category: Category, message: impl AsRef<str>) -> Self {
        Self { category, message: line(message.as_ref(), LONGEST), causes: Vec::new() }
    }

    /// Whether the user lacks an RBAC permission. A quota or Pod Security answers 403 too, and no permission helps then.
    pub fn is_rbac_denial(&self) -> bool {
        self.has_cause(RBAC_DENIED)
    }

    /// The names of the webhook, the policy and its binding, or the quota that the error comes from.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.details(REFUSED_BY)
    }

    /// Whether admission has denied the request because something is immutable.
    pub fn calls_immutable(&self) -> bool {
        self.has_cause(CALLED_IMMUTABLE)
    }

    /// What was requested, is used and is allowed, if a quota has refused the request.
    pub fn exceeded_quota(&self) -> Option<&str> {
        self.details(QUOTA_EXCEEDED).next()
    }

    /// Whether the server could not convert the object to or from a version that its CRD no longer has.
    pub fn is_version_gone(&self) -> bool {
        self.has_cause(VERSION_GONE)
    }

    /// The applier's answer to a create of an object that the garbage collector would delete at once.
    pub fn owner_gone(owner: &str) -> Self {
        Self { causes: vec![Cause::added(OWNER_GONE, "")], ..Self::new(Category::Denied, owner) }
    }

    pub fn is_owner_gone(&self) -> bool {
        self.has_cause(OWNER_GONE)
    }

    /// The outcome of a command that no applier has taken, or that one has taken and left without a word.
    pub fn no_applier(why: &str) -> Self {
        let error = Self::new(Category::Unavailable, format!("no applier has answered: {why}"));
        Self { causes: vec![Cause::added(NO_APPLIER, "")], ..error }
    }

    pub fn is_no_applier(&self) -> bool {
        self.has_cause(NO_APPLIER)
    }

    /// Whether the object would be larger than the cluster stores.
    pub fn is_too_large(&self) -> bool {
        self.has_cause(TOO_LARGE)
    }

    /// Whether a create may have been refused only because it had a resourceVersion. A policy need not say why.
    pub fn may_refuse_version(&self) -> bool {
        self.has_cause(NAMES_VERSION)
            || self.causes.iter().any(|cause| cause.field.to_lowercase().ends_with("resourceversion"))
            || (self.category == Category::Denied && self.has_cause(REFUSED_BY))
    }

    /// What the server would say of a change to a field, if it did not ignore that change in silence.
    pub fn ignored_change(field: &str) -> Self {
        let detail = "the server accepts the change, and ignores it";
        let cause = Cause { field: field.into(), reason: "FieldValueInvalid".into(), detail: detail.into() };
        Self { causes: vec![cause], ..Self::new(Category::Invalid, format!("{field}: {detail}")) }
    }

    fn has_cause(&self, reason: &'static str) -> bool {
        self.details(reason).next().is_some()
    }

    fn details(&self, reason: &'static str) -> impl Iterator<Item = &str> {
        self.causes.iter().filter(move |cause| cause.reason == reason).map(|cause| cause.detail.as_str())
    }

    /// Reads the body of a failed request. For a `confidential` object, only the code and field paths get through.
    pub fn from_status(code: u16, status: &Value, confidential: bool) -> Self {
        let server_message = text(&status["message"]);
        let cause = |cause: &Value| Cause {
            field: line(text(&cause["field"]), LONGEST),
            reason: line(text(&cause["reason"]), 40),
            detail: if confidential { String::new() } else { without_value(text(&cause["message"])) },
        };
        let mut causes: Vec<Cause> = items(&status["details"]["causes"]).iter().take(64).map(cause).collect();
        let by_admission =
            server_message.contains("admission webhook") || server_message.contains("ValidatingAdmissionPolicy");
        let mistyped = server_message.contains("failed to create typed patch object");
        let is_too_large = code == 413
            || server_message.contains("request is too large")
            || server_message.contains("larger than max");
        let category = match code {
            409 if status["reason"] == "AlreadyExists" => Category::Exists,
            409 => Category::Conflict,
            404 if status["details"]["kind"] == "namespaces" => Category::NoNamespace,
            404 => Category::NotFound,
            403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => Category::NoNamespace,
            400..=499 if by_admission => Category::Denied,
            403 => Category::Forbidden,
            400 | 422 | 500 if !unknown_fields(server_message).is_empty() => Category::UnknownField,
            500 if mistyped || is_too_large => Category::Denied,
            422 => Category::Invalid,
            400 | 413 | 415 => Category::Denied,
            _ => Category::Unavailable,
        };

        let described = |cause: &Cause| match (cause.detail.as_str(), cause.reason.trim_start_matches("FieldValue")) {
            ("", reason) => format!("{} ({reason})", cause.field),
            (detail, _) => format!("{}: {detail}", cause.field),
        };
        let faults: Vec<String> = causes.iter().filter(|cause| !cause.field.is_empty()).map(described).collect();
        let message = match category {
            Category::UnknownField => some_of(&unknown_fields(server_message)),
            Category::Forbidden if let Some((_, denial)) = server_message.split_once(" is forbidden: User ") => {
                causes.push(Cause::added(RBAC_DENIED, ""));
                format!("user {denial}")
            }
            Category::Invalid if !faults.is_empty() => some_of(&faults),
            _ if confidential => {
                format!("the API server answered {code}; its message is withheld, as it may hold secret values")
            }
            _ if mistyped => type_errors(server_message),
            _ if server_message.is_empty() => format!("the API server answered {code}"),
            _ => server_message.into(),
        };
        // A failed validation quotes values, which could pass for any of these.
        if category != Category::Invalid {
            causes.extend(causes_in_message(category, server_message));
        }
        if category == Category::Denied && is_too_large {
            causes.push(Cause::added(TOO_LARGE, ""));
        }
        Self { causes, ..Self::new(category, message) }
    }
}

fn causes_in_message(category: Category, server_message: &str) -> Vec<Cause> {
    // What follows "denied" is the webhook's or the policy's own text.
    let (introduction, denial) = server_message.split_once(" denied ").unwrap_or((server_message, ""));
    let mut causes = Vec::new();
    for (before, quote) in [("webhook \"", '"'), ("olicy '", '\''), ("with binding '", '\'')] {
        if let Some((_, rest)) = introduction.split_once(before)
            && let Some((name, _)) = rest.split_once(quote)
        {
            causes.push(Cause::added(REFUSED_BY, name));
        }
    }
    if category == Category::Denied && denial.to_lowercase().contains("immutable") {
        causes.push(Cause::added(CALLED_IMMUTABLE, ""));
    }
    if category == Category::Forbidden
        && let Some((_, rest)) = introduction.split_once("exceeded quota: ")
        && let Some((name, amounts)) = rest.split_once(", ")
    {
        causes.push(Cause::added(REFUSED_BY, name));
        causes.push(Cause::added(QUOTA_EXCEEDED, amounts));
    }
    if category != Category::Conflict && server_message.to_lowercase().contains("resourceversion") {
        causes.push(Cause::added(NAMES_VERSION, ""));
    }
    if introduction.contains("an invalid group/version") {
        causes.push(Cause::added(VERSION_GONE, ""));
    }
    causes
}

/// The fields that an apply, or a strictly decoded request, says the schema lacks.
fn unknown_fields(server_message: &str) -> Vec<&str> {
    let applied = server_message.lines().filter_map(|line| line.strip_suffix(": field not declared in schema"));
    let applied =
        applied.map(|line| line.split_once("): ").map_or(line, |(_, field)| field).trim().trim_start_matches('.'));
    let strict = server_message.rsplit_once("strict decoding error: ").map_or("", |(_, errors)| errors);
    applied.chain(strict.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next())).collect()
}

/// What an apply says of fields of the wrong type, up to where it prints their values.
fn type_errors(server_message: &str) -> String {
    let errors = server_message.split_once("): ").map_or(server_message, |(_, errors)| errors).lines().map(str::trim);
    let errors =
        errors.filter(|error| error.starts_with('.')).map(|error| error.split(", got ").next().unwrap_or(error));
    match errors.map(|error| error.trim_start_matches('.')).collect::<Vec<_>>() {
        errors if errors.is_empty() => server_message.into(),
        errors => some_of(&errors),
    }
}

/// Turns `Invalid value: 80800: must be a port` into `must be a port`.
fn without_value(message: &str) -> String {
    let message = message.lines().next().unwrap_or_default();
    let echoes = |(fault, _): &(&str, &str)| {
        matches!(*fault, "Invalid value" | "Unsupported value" | "Duplicate value" | "Not found")
    };
    let Some((fault, rest)) = message.split_once(": ").filter(echoes) else { return line(message, LONGEST) };
    let mut depth = 0_i32;
    let mut quoted = false;
    let mut escaped = false;
    for (index, c) in rest.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            '{' | '[' | '(' if !quoted => depth += 1,
            '}' | ']' | ')' if !quoted => depth -= 1,
            ':' if !quoted && depth <= 0 && rest[index..].starts_with(": ") => {
                return line(&rest[index + 2..], LONGEST);
            }
            _ => {}
        }
    }
    fault.to_lowercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_sorted_and_lose_their_values() {
        let typed = "failed to create typed patch object (a/b; /v1, Kind=Service): ";
        let cause = |message: &str| json!({"details": {"causes": [{"field": "spec.port", "reason": "FieldValueInvalid", "message": message}]}});
        let table = [
            (422, cause("Invalid value: 80800: must be a port"), Category::Invalid, "spec.port: must be a port"),
            (
                422,
                cause(r#"Invalid value: {"a": "b: \"c"}: is immutable"#),
                Category::Invalid,
                "spec.port: is immutable",
            ),
            (422, cause(r#"Duplicate value: "web""#), Category::Invalid, "spec.port: duplicate value"),
            (
                500,
                json!({"message": format!("{typed}.spec.typo: field not declared in schema")}),
                Category::UnknownField,
                "spec.typo",
            ),
            (
                500,
                json!({"message": format!("{typed}.spec.x: expected string, got &{{Value:5}}")}),
                Category::Denied,
                "spec.x: expected string",
            ),
            (
                400,
                json!({"message": "strict decoding error: unknown field \"a\", unknown field \"b\""}),
                Category::UnknownField,
                "a, b",
            ),
            (500, json!({"message": "failed calling webhook"}), Category::Unavailable, "failed calling webhook"),
            (
                403,
                json!({"message": "admission webhook \"w\" denied"}),
                Category::Denied,
                "admission webhook \"w\" denied",
            ),
            (404, json!({"message": "gone", "details": {"kind": "namespaces"}}), Category::NoNamespace, "gone"),
            (502, json!(null), Category::Unavailable, "the API server answered 502"),
        ];
        for (code, status, category, message) in table {
            let error = ApiError::from_status(code, &status, false);
            assert_eq!((error.category, error.message.as_str()), (category, message));
        }
    }

    #[test]
    fn a_denial_by_rbac_is_told_from_other_403s() {
        let rbac = r#"secrets "a" is forbidden: User "shop" cannot patch resource "secrets""#;
        let table = [
            (403, rbac.to_owned(), true),
            (403, r#"pods "a" is forbidden: exceeded quota: small"#.to_owned(), false),
            (403, "user quota exceeded".to_owned(), false),
            (403, format!("admission webhook \"w\" denied the request: {rbac}"), false),
            (500, rbac.to_owned(), false),
        ];
        for (code, message, is_rbac_denial) in table {
            for confidential in [false, true] {
                let error = ApiError::from_status(code, &json!({"message": message}), confidential);
                assert_eq!(error.is_rbac_denial(), is_rbac_denial, "{code} {message}");
            }
        }
    }

    #[test]
    fn nothing_that_the_server_says_of_a_secret_gets_through() {
        let status = json!({"message": "canary", "details": {"causes": [{"field": "data[a]", "reason": "FieldValueInvalid", "message": "canary"}]}});
        for code in [400, 403, 404, 409, 422, 500] {
            assert!(!format!("{:?}", ApiError::from_status(code, &status, true)).contains("canary"));
        }
    }
}
