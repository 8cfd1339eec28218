//! Who has made each revision, and from what. The Bundle's annotation `trueup.dev/origins` keeps that.
//!
//! An entry names its revision by number and digest, since a client that does not know of it may publish too.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trueup_core::bundle::{ORIGINS, Packed, Revision};
use trueup_core::kubernetes::object::{Document, text};
use trueup_core::text::line;
use trueup_runtime::cluster::{Request, Url};

use crate::handle::Change;
use crate::{Bundle, Handle};

const FORMAT: u32 = 1;
const LONGEST: usize = 120;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// What was done, such as `apply -f manifests`.
    pub from: String,
    /// The user, as the client that published it has reported. The audit log has the proof.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    revisions: BTreeMap<String, Origin>,
}

fn key(revision: &Revision) -> String {
    format!("{}-{}", revision.revision, revision.digest.chars().take(8).collect::<String>())
}

fn stored(bundle: Option<&Bundle>) -> BTreeMap<String, Origin> {
    let stored = bundle.and_then(|bundle| serde_json::from_str::<Stored>(bundle.origins()?).ok());
    stored.filter(|stored| stored.v == FORMAT).map(|stored| stored.revisions).unwrap_or_default()
}

impl Origin {
    /// Asks the server who the user is. One that does not say leaves that out.
    pub async fn new(handle: &Handle, from: &str) -> Self {
        const API_VERSION: &str = "authentication.k8s.io/v1";
        let review = Document::new(&json!({"apiVersion": API_VERSION, "kind": "SelfSubjectReview"}));
        let answer =
            handle.cluster.json(Request::create(Url::new(API_VERSION, "selfsubjectreviews", ""), review)).await;
        let by = line(text(&answer.unwrap_or_default()["status"]["userInfo"]["username"]), LONGEST);
        Self { from: line(from, LONGEST), by }
    }

    pub fn of(bundle: &Bundle, revision: &Revision) -> Option<Self> {
        stored(Some(bundle)).remove(&key(revision))
    }

    /// The change that publishes the revision in the patch `spec`, with this as its origin.
    pub(crate) fn noted_with(&self, spec: Value, before: Option<&Bundle>) -> anyhow::Result<Change> {
        let packed = Packed::deserialize(&spec["packed"])?;
        let mut revisions = stored(before);
        revisions.retain(|known, _| packed.earlier.iter().any(|kept| key(kept) == *known));
        revisions.insert(key(&packed.current), self.clone());
        let annotation = serde_json::to_string(&Stored { v: FORMAT, revisions })?;
        Ok(Change { spec, annotations: json!({ORIGINS: annotation}) })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.by.is_empty() { f.write_str(&self.from) } else { write!(f, "{}, by {}", self.from, self.by) }
    }
}
