//! The tree from a Bundle's objects through their workloads to pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::pods::{self, Gravity};
use crate::bundle::{HealthReason, ObjectRef, ObjectStatus, SyncReason};
use crate::kubernetes::object::{Gvk, ObjectKey, items, text};
use crate::text::line;

/// The kinds that lie between a declared object and its pods, each with its name in paths.
pub const KINDS: [(&str, &str, &str); 6] = [
    ("v1", "Pod", "pods"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "Job", "jobs"),
];
const MOST_CHILDREN: usize = 50;
/// Only owners that lead round in a circle go deeper.
const DEEPEST: usize = 6;

/// The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Problem,
    Progressing,
    Ready,
}

impl State {
    fn of_health(health: HealthReason) -> Self {
        match health {
            HealthReason::Healthy => Self::Ready,
            other if other.is_problem() => Self::Problem,
            _ => Self::Progressing,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Node {
    pub object: ObjectRef,
    pub state: State,
    /// The worst of its own state and of those below it.
    pub worst: State,
    /// One word, such as `ImagePullBackOff`.
    pub reason: String,
    pub message: String,
    pub children: Vec<Node>,
    /// How many more children it has.
    pub omitted: usize,
}

impl Node {
    fn new(object: ObjectRef, state: State, reason: &str, message: &str) -> Self {
        let reason = line(reason, 60);
        let message = line(message, 600);
        Self { object, state, worst: state, reason, message, children: Vec::new(), omitted: 0 }
    }

    fn of_declared(status: &ObjectStatus) -> Self {
        // An object that is only kept has no health.
        let health = status.health.map_or(State::Ready, State::of_health);
        let sync = match status.sync {
            SyncReason::InSync => State::Ready,
            other if other.is_problem() => State::Problem,
            _ => State::Progressing,
        };
        let by_health = status.health_name().filter(|_| health < sync || sync == State::Ready);
        Self::new(status.object.clone(), sync.min(health), by_health.unwrap_or(status.sync_name()), &status.message)
    }

    /// A pod, or another object of [`KINDS`].
    pub fn of_live(object: &Value) -> Self {
        let name = ObjectRef::from(&ObjectKey::of(object));
        if object["kind"] != "Pod" {
            let health = super::builtin(object);
            return Self::new(name, State::of_health(health.reason), health.reason.name(), &health.message);
        }
        let status = &object["status"];
        if object["metadata"]["deletionTimestamp"].is_string() {
            return Self::new(name, State::Progressing, "Terminating", "");
        }
        let Some(trouble) = pods::trouble(object) else {
            return Self::new(name, State::Ready, text(&status["phase"]), "");
        };
        let state = if trouble.gravity == Gravity::Slow { State::Progressing } else { State::Problem };
        let place = crate::diff::Path::parse(&trouble.field).get(object).unwrap_or(&Value::Null);
        let reasons =
            [&place["waiting"]["reason"], &place["terminated"]["reason"], &status["reason"], &place["reason"]];
        let by_phase =
            if status["phase"] == "Running" { "NotReady" } else { status["phase"].as_str().unwrap_or("Pending") };
        let reason = reasons.into_iter().find_map(Value::as_str).unwrap_or(by_phase);
        Self::new(name, state, reason, &format!("it {}", trouble.what))
    }
}

/// A live object that another owns.
#[derive(Debug, Clone, PartialEq)]
pub struct Relative {
    /// It has the object's namespace, though the owner may have none.
    owner: ObjectKey,
    node: Node,
    /// Whether it is a ReplicaSet that a later one has replaced.
    is_spent: bool,
}

impl Relative {
    pub fn of(object: &Value) -> Option<Self> {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let owner = owners.iter().find(|owner| owner["controller"] == true).or(owners.first())?;
        Some(Self {
            owner: Gvk::of(owner).key(text(&object["metadata"]["namespace"]), text(&owner["name"])),
            node: Node::of_live(object),
            is_spent: object["kind"] == "ReplicaSet" && object["spec"]["replicas"] == 0,
        })
    }
}

/// Whether an object's kind may come to own pods.
pub fn may_have_pods(object: &ObjectRef) -> bool {
    let is_custom =
        object.group.contains('.') && !object.group.ends_with(".k8s.io") && object.group != crate::bundle::GROUP;
    is_custom || matches!(object.group.as_str(), "apps" | "batch") || object.kind == "ReplicationController"
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Tree {
    /// The objects that run pods or are not well, with problems first.
    pub branches: Vec<Node>,
    /// How many other objects there are.
    pub others: usize,
}

type Children<'a> = BTreeMap<&'a ObjectKey, Vec<&'a Relative>>;

/// `declared` are the first of `total` objects, with problems first.
pub fn grow<'a>(declared: &[ObjectStatus], total: usize, relatives: impl Iterator<Item = &'a Relative>) -> Tree {
    let mut children = Children::new();
    relatives.for_each(|relative| children.entry(&relative.owner).or_default().push(relative));
    let is_shown = |node: &Node| {
        let is_workload = matches!(node.object.group.as_str(), "apps" | "batch") || node.object.kind == "Pod";
        is_workload || node.worst != State::Ready || !node.children.is_empty()
    };
    let nodes = declared.iter().map(|status| with_children(Node::of_declared(status), &children, 0));
    let mut branches: Vec<Node> = nodes.filter(is_shown).collect();
    branches.sort_by_key(|node| node.worst);
    Tree { others: total.saturating_sub(branches.len()), branches }
}

fn with_children(mut node: Node, children: &Children, depth: usize) -> Node {
    let key = ObjectKey::from(&node.object);
    let owned: Vec<&Relative> = match key.namespace.is_empty() {
        _ if depth == DEEPEST => Vec::new(),
        false => children.get(&key).cloned().unwrap_or_default(),
        true => {
            let of_kind =
                children.range::<&ObjectKey, _>(&key..).take_while(|(it, _)| it.group_kind() == key.group_kind());
            of_kind.filter(|(owner, _)| owner.name == key.name).flat_map(|(_, owned)| owned.clone()).collect()
        }
    };
    for relative in owned {
        let child = with_children(relative.node.clone(), children, depth + 1);
        if !relative.is_spent || !child.children.is_empty() {
            node.worst = node.worst.min(child.worst);
            node.children.push(child);
        }
    }
    node.children.sort_by_key(|child| child.worst);
    node.omitted = node.children.len().saturating_sub(MOST_CHILDREN);
    node.children.truncate(MOST_CHILDREN);
    node
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub is_init: bool,
    pub state: State,
    pub reason: String,
    pub message: String,
    pub restarts: u64,
    /// Whether it has ever run, and so may have a log.
    pub has_run: bool,
}

pub fn containers(pod: &Value) -> Vec<Container> {
    let lists = [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")];
    let of_list = |(specs, statuses): (&'static str, &'static str)| {
        items(&pod["spec"][specs]).iter().map(move |spec| {
            let status = items(&pod["status"][statuses]).iter().find(|status| status["name"] == spec["name"]);
            container(spec, status.unwrap_or(&Value::Null), statuses)
        })
    };
    lists.into_iter().flat_map(of_list).collect()
}

fn container(spec: &Value, status: &Value, list: &str) -> Container {
    let now = &status["state"];
    let trouble = pods::of_container(list, status);
    let has_started = now["running"].is_object() || now["terminated"].is_object();
    let state = match &trouble {
        Some(trouble) if trouble.gravity != Gravity::Slow => State::Problem,
        None if has_started => State::Ready,
        _ => State::Progressing,
    };
    let by_default = if now["running"].is_object() { "Running" } else { "Waiting" };
    let reason = now["waiting"]["reason"].as_str().or(now["terminated"]["reason"].as_str()).unwrap_or(by_default);
    let what = trouble.and_then(|trouble| Some(format!("it {}", trouble.what.split_once(" that ")?.1)));
    Container {
        name: text(&spec["name"]).into(),
        image: text(&spec["image"]).into(),
        is_init: list.starts_with("init"),
        state,
        reason: line(reason, 60),
        message: line(&what.unwrap_or_default(), 1000),
        restarts: status["restartCount"].as_u64().unwrap_or_default(),
        has_run: has_started || status["lastState"]["terminated"].is_object(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned(kind: &str, name: &str, owner: (&str, &str, &str), rest: Value) -> Relative {
        let owners = json!([{"apiVersion": owner.0, "kind": owner.1, "name": owner.2}]);
        let api_version = if kind == "Pod" { "v1" } else { "apps/v1" };
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": name, "ownerReferences": owners}});
        json_patch::merge(&mut object, &rest);
        Relative::of(&object).unwrap()
    }

    fn drawn(node: &Node) -> String {
        format!("{} {}{:?}", node.object.name, node.reason, node.children.iter().map(drawn).collect::<Vec<_>>())
            .replace(['"', '\\'], "")
    }

    #[test]
    fn a_failing_pod_brings_its_branch_to_the_top_and_spent_replica_sets_are_left_out() {
        let declared = |group: &str, kind: &str, namespace: &str, name: &str| {
            let status = json!({"group": group, "kind": kind, "namespace": namespace, "name": name, "sync": "InSync", "health": "Healthy"});
            serde_json::from_value::<ObjectStatus>(status).unwrap()
        };
        let declared = [
            declared("example.com", "Fleet", "", "fleet"),
            declared("", "ConfigMap", "shop", "settings"),
            declared("apps", "Deployment", "shop", "web"),
        ];
        let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        let stuck = json!({"status": {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ErrImagePull"}}}]}});
        let (web, set) = (("apps/v1", "Deployment", "web"), ("apps/v1", "ReplicaSet", "web-2"));
        let relatives = [
            owned("Pod", "ship", ("example.com/v1", "Fleet", "fleet"), ready.clone()),
            owned("Pod", "web-2-a", set, ready),
            owned("Pod", "web-2-b", set, stuck),
            owned("ReplicaSet", "web-1", web, json!({"spec": {"replicas": 0}})),
            owned("ReplicaSet", "web-2", web, json!({"spec": {"replicas": 2}})),
        ];
        let tree = grow(&declared, 3, relatives.iter());
        let branches: Vec<String> = tree.branches.iter().map(drawn).collect();
        assert_eq!(
            branches,
            [
                "web Healthy[web-2 Progressing[web-2-b ErrImagePull[], web-2-a Running[]]]",
                "fleet Healthy[ship Running[]]"
            ]
        );
        assert_eq!((tree.branches[0].state, tree.branches[0].worst, tree.others), (State::Ready, State::Problem, 1));
    }
}
