//! Asks the cluster who a caller is and what they may read. An answer is remembered briefly, and a failure allows nothing.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tonic::Status;
use trueup_core::bundle::{GROUP, PLURAL};
use trueup_core::kubernetes::object::{Document, text};
use trueup_runtime::cluster::{Cluster, Request, Url};

/// How long a revoked token or RBAC permission may still work.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 20_000;
const AT_ONCE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// By the digest of the question, so that no token is kept.
type Answers = HashMap<[u8; 32], (Instant, Arc<Value>)>;

pub struct Access {
    cluster: Cluster,
    answers: Mutex<Answers>,
    /// Each kind of review has its own limit, so that a flood of bad tokens does not delay authenticated users.
    token_reviews: Semaphore,
    access_reviews: Semaphore,
}

/// The `status` of a TokenReview that has accepted a token.
#[derive(Clone)]
pub struct User(Arc<Value>);

impl User {
    pub fn name(&self) -> &str {
        text(&self.0["user"]["username"])
    }
}

/// The Bundles that a call is about. An empty part stands for all.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Scope {
    pub namespace: String,
    pub name: String,
}

impl Scope {
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace) && (self.name.is_empty() || self.name == name)
    }
}

impl Access {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            answers: Mutex::default(),
            token_reviews: Semaphore::new(AT_ONCE),
            access_reviews: Semaphore::new(2 * AT_ONCE),
        }
    }

    pub async fn identify(&self, token: &str) -> Result<User, Status> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        let status = self.review("tokenreviews", &review, &self.token_reviews).await?;
        if status["authenticated"] != true {
            return Err(Status::unauthenticated(
                "the cluster does not accept this token; it may have expired, and `kubectl create token` makes another",
            ));
        }
        Ok(User(status))
    }

    /// Fails unless the user may read the namespace or the Bundle that `scope` names, if it names one.
    pub async fn check(&self, user: &User, Scope { namespace, name }: &Scope) -> Result<(), Status> {
        if namespace.len().max(name.len()) > 253 || (namespace.is_empty() && !name.is_empty()) {
            return Err(Status::invalid_argument(
                "a Bundle needs a namespace and a name, each of at most 253 characters",
            ));
        }
        if namespace.is_empty() || self.may_read(user, namespace, name).await? {
            return Ok(());
        }
        let user = user.name();
        let verb = read_verb(name);
        Err(Status::permission_denied(format!(
            "{user} may not {verb} {PLURAL}.{GROUP} in the namespace {namespace}; ask for a role with that RBAC permission"
        )))
    }

    /// Those of `namespaces` in which the user may read what `scope` covers.
    pub async fn readable(
        &self,
        user: &User,
        scope: &Scope,
        namespaces: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Status> {
        self.check(user, scope).await?;
        if !scope.namespace.is_empty() || namespaces.is_empty() || self.may_read(user, "", "").await? {
            return Ok(namespaces);
        }
        let ask = |namespace: String| async move {
            Ok::<_, Status>(self.may_read(user, &namespace, "").await?.then_some(namespace))
        };
        let answers: Vec<_> = stream::iter(namespaces).map(ask).buffer_unordered(AT_ONCE).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn may_read(&self, User(status): &User, namespace: &str, name: &str) -> Result<bool, Status> {
        let user = &status["user"];
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
                "resourceAttributes": {"verb": read_verb(name), "group": GROUP, "resource": PLURAL, "namespace": namespace, "name": name},
            },
        });
        Ok(self.review("subjectaccessreviews", &review, &self.access_reviews).await?["allowed"] == true)
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn review(&self, plural: &str, review: &Value, limit: &Semaphore) -> Result<Arc<Value>, Status> {
        let question = Document::new(review);
        let key = Sha256::digest(&question.0).into();
        if let Some((_, answer)) = self.answers().get(&key).filter(|(given, _)| given.elapsed() < REMEMBERED_FOR) {
            return Ok(answer.clone());
        }
        let permit = tokio::time::timeout(LONGEST_WAIT, limit.acquire()).await;
        let _permit =
            permit.map_err(|_| Status::resource_exhausted("too many callers are being checked; try again shortly"))?;
        let reply =
            self.cluster.json(Request::create(Url::new(text(&review["apiVersion"]), plural, ""), question)).await;
        // The caller may be anybody, so the details stay in the log.
        let mut reply = reply.map_err(|error| {
            tracing::warn!("a caller cannot be checked: {}", error.to_api_error(true).message);
            Status::unavailable(format!(
                "the gateway cannot reach the cluster, or lacks the RBAC permission to create {plural}; see its log"
            ))
        })?;
        let answer = Arc::new(reply.get_mut("status").map(Value::take).unwrap_or_default());
        let mut answers = self.answers();
        if answers.len() >= MOST_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }
}

/// The RBAC verb for reading the Bundle of that name, or all Bundles for an empty name.
fn read_verb(name: &str) -> &'static str {
    if name.is_empty() { "list" } else { "get" }
}
