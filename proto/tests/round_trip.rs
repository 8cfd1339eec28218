//! What the released fixtures do not hold must arrive as it was sent. No field here has its default value.

use trueup_core::kubernetes::object::{Document, Gvk, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::protocol::message::*;
use trueup_core::source::state::Stored;
use trueup_proto::{Body, State, Wire};

fn bundle(name: &str) -> BundleId {
    BundleId { namespace: "ns".into(), name: name.into(), uid: format!("uid of {name}") }
}

#[test]
fn what_holds_back_a_delete_reaches_the_differ() {
    let content =
        Content { digest: "d".into(), declarations: Vec::new(), flaws: vec!["it timed out".into()], is_outage: true };
    let observed = Observed {
        key: Gvk::new("v1", "Namespace").key("", "shop"),
        presence: Presence::Absent { as_of: "42".into() },
        owner: Some(bundle("owner")),
        claimants: vec![bundle("claimant")],
        unreadable: vec![bundle("unreadable")],
        occupant: Some(Box::new(Occupant {
            bundle: bundle("tenant"),
            object: Gvk::new("v1", "Secret").key("shop", "a"),
        })),
    };
    let metadata = serde_json::json!({"name": "a", "annotations": {"trueup.dev/hook": "failure"}});
    let hook = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
    let updates = [
        Update::Desired(Desired { content, ..Desired::default() }),
        Update::Desired(Desired {
            revisions: Some(Revisions { current: 3, restores: Some(1), earlier: vec![2, 1] }),
            earlier: vec![Content::read([Document::new(&hook)], "ns", None)],
            ..Desired::default()
        }),
        Update::BundleMeta(BundleMeta {
            approved: Some("2-a".into()),
            source: Some(Box::new(Stored::new(&Default::default(), None, Default::default()).state())),
            cycle: vec!["ns/a".into()],
            ..BundleMeta::default()
        }),
        Update::BundleMeta(BundleMeta { orphaning: true, refresh: Some("now".into()), ..BundleMeta::default() }),
        Update::Kind(Gvk::new("v1", "Binding"), KindState::Unwatchable),
        Update::Observed(observed),
    ];
    for update in updates {
        let state = State { epoch: 1, sequence: 2, body: Body::Updates(bundle("app"), vec![update]), seen_at: None };
        assert_eq!(State::decode(state.clone().encode()).unwrap(), state);
    }
}

#[test]
fn a_delete_that_leaves_dependents_reaches_the_applier() {
    let action = Action::Object {
        resource: Resource { gvk: Gvk::new("apps/v1", "StatefulSet"), plural: "statefulsets".into(), namespaced: true },
        namespace: "ns".into(),
        name: "a".into(),
        write: Write::Delete { uid: "object".into(), resource_version: "41".into(), orphan: true },
        dry_run: true,
        fingerprint: Some("abc".into()),
    };
    let deadline = "2030-01-31T18:00:00Z".parse().unwrap();
    let command = Command { bundle_version: Some("7".into()), bundle: bundle("app"), generation: 3, deadline, action };
    assert_eq!(Command::decode(command.clone().encode()).unwrap(), command);
}

#[test]
fn blindness_and_warnings_reach_the_differ() {
    let state = State { epoch: 1, sequence: 2, body: Body::Blind("it is cut off".into()), seen_at: None };
    assert_eq!(State::decode(state.clone().encode()).unwrap(), state);
    let reply = Reply { outcome: Ok(Default::default()), warnings: vec!["it is deprecated".into()] };
    assert_eq!(Reply::decode(reply.clone().encode()).unwrap(), reply);
}
