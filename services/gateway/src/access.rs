//! Asks the cluster who a caller is and what they may read. An answer is remembered briefly, and a failure allows nothing.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tonic::Status;
use trueup_core::bundle::{GROUP, PLURAL};
use trueup_core::kubernetes::object::{Document, text};
use trueup_runtime::cluster::{Cluster, Request, Url};

/// How long a revoked token or right may still work.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: usize = 20_000;
const AT_ONCE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// By the digest of the question, so that no token is kept.
type Answers = HashMap<[u8; 32], (Instant, Arc<Value>)>;

pub struct Access {
    cluster: Cluster,
    answers: Mutex<Answers>,
    /// Each has its own turns, so that a flood of bad tokens does not hold up those who are known.
    token_turns: Semaphore,
    right_turns: Semaphore,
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
            token_turns: Semaphore::new(AT_ONCE),
            right_turns: Semaphore::new(2 * AT_ONCE),
        }
    }

    pub async fn identify(&self, token: &str) -> Result<User, Status> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        let status = self.review("tokenreviews", &review, &self.token_turns).await?;
        let refusal =
            "the cluster does not accept this token; it may have expired, and `kubectl create token` makes another";
        (status["authenticated"] == true).then_some(User(status)).ok_or_else(|| Status::unauthenticated(refusal))
    }

    /// Fails unless the user may read the namespace or the Bundle that `scope` names, if it names one.
    pub async fn check(&self, user: &User, Scope { namespace, name }: &Scope) -> Result<(), Status> {
        if namespace.len().max(name.len()) > 253 || (namespace.is_empty() && !name.is_empty()) {
            return Err(Status::invalid_argument(
                "a Bundle needs a namespace and a name, each of at most 253 characters",
            ));
        }
        if namespace.is_empty() || self.may(user, namespace, name).await? {
            return Ok(());
        }
        let (user, verb) = (user.name(), if name.is_empty() { "list" } else { "get" });
        Err(Status::permission_denied(format!(
            "{user} may not {verb} {PLURAL}.{GROUP} in the namespace {namespace}; ask for a role with that right"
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
        if !scope.namespace.is_empty() || namespaces.is_empty() || self.may(user, "", "").await? {
            return Ok(namespaces);
        }
        let ask = |namespace: String| async move {
            Ok::<_, Status>(self.may(user, &namespace, "").await?.then_some(namespace))
        };
        let answers: Vec<_> = stream::iter(namespaces).map(ask).buffer_unordered(AT_ONCE).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn may(&self, User(status): &User, namespace: &str, name: &str) -> Result<bool, Status> {
        let (user, verb) = (&status["user"], if name.is_empty() { "list" } else { "get" });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
                "resourceAttributes": {"verb": verb, "group": GROUP, "resource": PLURAL, "namespace": namespace, "name": name},
            },
        });
        Ok(self.review("subjectaccessreviews", &review, &self.right_turns).await?["allowed"] == true)
    }

    async fn review(&self, plural: &str, review: &Value, turns: &Semaphore) -> Result<Arc<Value>, Status> {
        let (question, answers) =
            (Document::new(review), || self.answers.lock().unwrap_or_else(PoisonError::into_inner));
        let key = Sha256::digest(&question.0).into();
        if let Some((_, answer)) = answers().get(&key).filter(|(given, _)| given.elapsed() < REMEMBERED_FOR) {
            return Ok(answer.clone());
        }
        let turn = tokio::time::timeout(LONGEST_WAIT, turns.acquire()).await;
        let _turn =
            turn.map_err(|_| Status::resource_exhausted("too many callers are being checked; try again shortly"))?;
        let reply =
            self.cluster.json(Request::create(Url::new(text(&review["apiVersion"]), plural, ""), question)).await;
        // The caller may be anybody, so the details stay in the log.
        let mut reply = reply.map_err(|error| {
            tracing::warn!("a caller cannot be checked: {}", error.refusal(true).message);
            Status::unavailable(format!(
                "the gateway cannot reach the cluster, or lacks the right to create {plural}; see its log"
            ))
        })?;
        let (answer, mut answers) = (Arc::new(reply.get_mut("status").map(Value::take).unwrap_or_default()), answers());
        if answers.len() >= MOST_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }
}
