//! Sends reviews to the cluster. An answer is remembered briefly, and a failure allows nothing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tonic::Status;
use trueup_core::kubernetes::object::{Document, text};
use trueup_runtime::cluster::{Cluster, Request, Url};

const MOST_REMEMBERED: usize = 20_000;
pub const AT_ONCE: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// By the digest of the question, so that no token is kept.
type Answers = HashMap<[u8; 32], (Instant, Arc<Value>)>;

pub struct Reviews {
    cluster: Cluster,
    answers: Mutex<Answers>,
    /// Each kind of review has its own limit, so that a flood of bad tokens does not delay authenticated users.
    token_reviews: Semaphore,
    access_reviews: Semaphore,
}

impl Reviews {
    pub fn new(cluster: Cluster) -> Self {
        let token_reviews = Semaphore::new(AT_ONCE);
        let access_reviews = Semaphore::new(2 * AT_ONCE);
        Self { cluster, answers: Mutex::default(), token_reviews, access_reviews }
    }

    /// The `status` of a TokenReview, which may be as old as `age`.
    pub async fn of_token(&self, token: &str, age: Duration) -> Result<Arc<Value>, Status> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        self.review("tokenreviews", &review, &self.token_reviews, age).await
    }

    pub async fn allow(&self, user: &Value, attributes: Value, age: Duration) -> Result<bool, Status> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
                "resourceAttributes": attributes,
            },
        });
        Ok(self.review("subjectaccessreviews", &review, &self.access_reviews, age).await?["allowed"] == true)
    }

    fn answers(&self) -> MutexGuard<'_, Answers> {
        self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn review(
        &self,
        plural: &str,
        review: &Value,
        limit: &Semaphore,
        age: Duration,
    ) -> Result<Arc<Value>, Status> {
        let question = Document::new(review);
        let key = Sha256::digest(&question.0).into();
        if let Some((_, answer)) = self.answers().get(&key).filter(|(given, _)| given.elapsed() < age) {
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
