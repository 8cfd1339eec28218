//! An admission webhook on loopback, through which all of trueup's writes for one namespace pass.

use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::sync::watch;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};
use trueup_sandbox::ControlPlane;

use crate::churn::insist;
use crate::https::{Https, pair_of};

#[derive(Clone, Copy, Default)]
pub struct Mood {
    pub delay: Duration,
    pub fails: bool,
}

impl Mood {
    /// The server gives up after 30 s.
    pub const HANGING: Self = Self { delay: Duration::from_secs(40), fails: false };
}

pub struct Webhook {
    /// With the number of calls that have met it.
    mood: watch::Sender<(Mood, usize)>,
    _server: Https,
}

/// How the API server is to call a server that has borrowed its certificate.
pub fn client_config(control_plane: &ControlPlane, server: &Https) -> Result<Value> {
    Ok(json!({"url": server.url, "caBundle": STANDARD.encode(std::fs::read(pair_of(control_plane).certificate)?)}))
}

impl Webhook {
    pub async fn start(cluster: &Cluster, control_plane: &ControlPlane, namespace: &str) -> Result<Self> {
        let mood = watch::Sender::<(Mood, usize)>::default();
        let calls = mood.clone();
        let review = move |Json(review): Json<Value>| async move {
            let mut met = Mood::default();
            calls.send_modify(|(mood, calls)| (met, *calls) = (*mood, *calls + 1));
            tokio::time::sleep(met.delay).await;
            let response = json!({"uid": review["request"]["uid"], "allowed": true});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            (if met.fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }, Json(review))
        };
        let server = Https::start(&pair_of(control_plane), None, axum::Router::new().fallback(review)).await?;

        let is_trueup = format!("request.userInfo.username == 'system:serviceaccount:{namespace}:trueup'");
        let configuration = json!({"metadata": {"name": namespace}, "webhooks": [{
            "name": "moody.example.com",
            "clientConfig": client_config(control_plane, &server)?,
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
            "matchConditions": [{"name": "trueup", "expression": is_trueup}],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "admissionReviewVersions": ["v1"],
        }]});
        let collection = Url::new("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", "");
        insist(cluster, Request::create(collection, Document::new(&configuration))).await?;
        Ok(Self { mood, _server: server })
    }

    pub fn set_mood(&self, mood: Mood) {
        self.mood.send_replace((mood, 0));
    }

    /// Waits until so many calls have met its present mood. Says whether they have.
    pub async fn is_called(&self, times: usize, patience: Duration) -> bool {
        tokio::time::timeout(patience, self.mood.subscribe().wait_for(|(_, calls)| *calls >= times)).await.is_ok()
    }

    /// Has `mood` for `length`, or for up to `patience` longer until a call has met it. Says whether one has.
    pub async fn misbehave(&self, mood: Mood, length: Duration, patience: Duration) -> bool {
        self.set_mood(mood);
        tokio::time::sleep(length).await;
        let is_met = self.is_called(1, patience).await;
        self.set_mood(Mood::default());
        is_met
    }
}
