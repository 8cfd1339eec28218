//! The paths and requests of the Kubernetes API.

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, HeaderValue, USER_AGENT};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use trueup_core::bundle;
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, Resource, map_at};
use trueup_core::protocol::guard;

/// All that could give a name a meaning in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

pub const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

const APPLY: &str = "application/apply-patch+yaml";

/// The path of a collection, an object or a subresource.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Url(String);

impl Url {
    /// A path such as `/metrics`.
    pub fn root(name: &str) -> Self {
        Self(String::new()).join(name)
    }

    pub fn groups() -> Self {
        Self("/apis".into())
    }

    pub fn group(api_version: &str) -> Self {
        let root = if api_version == "v1" { Self("/api".into()) } else { Self::groups() };
        api_version.split('/').fold(root, Self::join)
    }

    /// A collection. An empty namespace stands for all of them, or for none.
    pub fn new(api_version: &str, plural: &str, namespace: &str) -> Self {
        let group = Self::group(api_version);
        let scope = if namespace.is_empty() { group } else { group.join("namespaces").join(namespace) };
        scope.join(plural)
    }

    pub fn of(resource: &Resource, namespace: &str) -> Self {
        Self::new(&resource.gvk.api_version(), &resource.plural, if resource.namespaced { namespace } else { "" })
    }

    pub fn bundles(namespace: &str) -> Self {
        Self::new(bundle::API_VERSION, bundle::PLURAL, namespace)
    }

    pub fn secrets(namespace: &str) -> Self {
        Self::new("v1", "secrets", namespace)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "namespaces", "")
    }

    pub fn crds() -> Self {
        Self::group(kinds::CRD_GROUP).join("v1").join("customresourcedefinitions")
    }

    pub fn join(mut self, name: &str) -> Self {
        self.0.push('/');
        self.0.extend(utf8_percent_encode(name, ESCAPED));
        self
    }
}

/// What a request does, in the words of RBAC.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

#[derive(Clone)]
pub struct Request {
    method: Method,
    url: Url,
    query: Vec<(&'static str, String)>,
    body: Option<(&'static str, Bytes)>,
    accept: &'static str,
    user: Option<String>,
}

impl Request {
    fn new(method: Method, url: Url, body: Option<(&'static str, Bytes)>) -> Self {
        Self { method, url, query: Vec::new(), body, accept: "application/json", user: None }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url, None)
    }

    pub fn create(collection: Url, object: Document) -> Self {
        Self::new(Method::POST, collection, Some(("application/json", object.0)))
    }

    pub fn replace(url: Url, object: Document) -> Self {
        Self::new(Method::PUT, url, Some(("application/json", object.0)))
    }

    /// A forced server-side apply, whose body the server reads as YAML. It needs a [`Request::manager`].
    pub fn apply(url: Url, object: Document) -> Self {
        Self::new(Method::PATCH, url, Some((APPLY, object.for_yaml()))).with("force", "true")
    }

    pub fn json_patch(url: Url, patch: Document) -> Self {
        Self::new(Method::PATCH, url, Some(("application/json-patch+json", patch.0)))
    }

    pub fn merge_patch(url: Url, patch: &Value) -> Self {
        Self::new(Method::PATCH, url, Some(("application/merge-patch+json", Document::new(patch).0)))
    }

    /// Deletes in the background, so that a Job takes its pods with it.
    pub fn delete(url: Url, preconditions: Value) -> Self {
        Self::deletion(url, preconditions, "Background")
    }

    /// A delete that leaves the objects that this one owns.
    pub fn delete_alone(url: Url, preconditions: Value) -> Self {
        Self::deletion(url, preconditions, "Orphan")
    }

    fn deletion(url: Url, preconditions: Value, propagation: &str) -> Self {
        let options = serde_json::json!({"propagationPolicy": propagation, "preconditions": preconditions});
        Self::new(Method::DELETE, url, Some(("application/json", Document::new(&options).0)))
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.query.push((name, value.into()));
        self
    }

    /// Keeps to the objects whose fields have these values.
    pub fn only_with(self, fields: &[(&str, &str)]) -> Self {
        let escaped = |value: &str| value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let terms: Vec<String> = fields.iter().map(|(field, value)| format!("{field}={}", escaped(value))).collect();
        self.with("fieldSelector", terms.join(","))
    }

    pub fn manager(self, name: &str) -> Self {
        self.with("fieldManager", name)
    }

    pub fn dry_run(self) -> Self {
        self.with("dryRun", "All")
    }

    /// Impersonates a ServiceAccount.
    pub fn as_account(self, namespace: &str, name: &str) -> Self {
        Self { user: Some(format!("system:serviceaccount:{namespace}:{name}")), ..self }
    }

    /// Asks for only the metadata of one object, or of the objects of a watch.
    pub fn metadata_only(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1", ..self }
    }

    /// Asks for only the metadata of the objects of a list.
    pub fn metadata_list(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1", ..self }
    }

    /// Asks `/api` or `/apis` for all kinds at once.
    pub fn aggregated(self) -> Self {
        Self { accept: AGGREGATED_DISCOVERY, ..self }
    }

    /// The POST that does the same, if this is an apply that may only create.
    pub(super) fn to_create(&self) -> Option<Self> {
        let Some((APPLY, body)) = &self.body else { return None };
        let mut object = Some(Document(body.clone())).filter(guard::only_creates)?.parse().ok()?;
        map_at(&mut object, &["metadata"]).remove("resourceVersion");
        let (collection, _) = self.url.0.rsplit_once('/')?;
        let create = Self::create(Url(collection.into()), Document::new(&object));
        Some(self.lend_options(create).with("fieldValidation", "Strict"))
    }

    /// This apply, for the object that [`Request::to_create`] has made.
    pub(super) fn to_apply_over(&self, created: &Value) -> Option<Self> {
        let mut object: Value = serde_json::from_slice(&self.body.as_ref()?.1).ok()?;
        let metadata = map_at(&mut object, &["metadata"]);
        metadata.remove("resourceVersion");
        metadata.insert("uid".into(), created["metadata"]["uid"].clone());
        Some(self.lend_options(Self::apply(self.url.clone(), Document::new(&object))))
    }

    /// A patch of the same object, by the same user.
    pub(super) fn to_patch(&self, patch: &Value) -> Self {
        self.lend_options(Self::json_patch(self.url.clone(), Document::new(patch)))
    }

    fn lend_options(&self, mut other: Self) -> Self {
        other.query.extend(self.query.iter().filter(|(name, _)| ["fieldManager", "dryRun"].contains(name)).cloned());
        Self { user: self.user.clone(), ..other }
    }

    pub fn method(&self) -> &str {
        self.method.as_str()
    }

    fn has(&self, parameter: &str) -> bool {
        self.query.iter().any(|(name, _)| *name == parameter)
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.verb().is_read() || self.has("dryRun")
    }

    pub(super) fn verb(&self) -> Verb {
        match self.method {
            Method::GET if self.has("watch") => Verb::Watch,
            Method::GET if self.has("limit") => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ => Verb::Patch,
        }
    }

    /// `verb` goes into the request's extensions, where it chooses the pool of connections.
    pub(super) fn into_http(self, verb: Verb, user_agent: &str) -> http::Result<http::Request<Body>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let uri = if query.is_empty() { self.url.0 } else { format!("{}?{query}", self.url.0) };
        let user_agent = format!("{user_agent}/{}", env!("CARGO_PKG_VERSION"));
        let mut request = http::Request::builder()
            .extension(verb)
            .method(self.method)
            .uri(uri)
            .header(ACCEPT, self.accept)
            .header(USER_AGENT, user_agent);
        // A compressed watch could hold an event back until a block is full.
        if verb == Verb::Watch {
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        if let Some(user) = self.user {
            request = request.extension(Impersonation(user.try_into()?));
        }
        match self.body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, content_type).body(body.into()),
            None => request.body(Body::empty()),
        }
    }
}

/// The user as whom one request is made.
#[derive(Clone)]
struct Impersonation(HeaderValue);

/// Makes a request that is to impersonate a ServiceAccount do just that.
///
/// This comes after the kubeconfig's own `as`, `as-groups` and the like, whose permissions the ServiceAccount would get too.
pub(super) fn impersonate(mut request: http::Request<Body>) -> http::Request<Body> {
    let Some(Impersonation(user)) = request.extensions_mut().remove() else { return request };
    let headers = request.headers_mut();
    let inherited: Vec<_> = headers.keys().filter(|name| name.as_str().starts_with("impersonate-")).cloned().collect();
    for name in inherited {
        headers.remove(name);
    }
    headers.insert("impersonate-user", user);
    request
}
