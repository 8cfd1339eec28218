//! Whose commands the differ's scheduler sends, and when.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trueup_core::bundle::{FINALIZER, Hold};
use trueup_core::kubernetes::api_error::{ApiError, Category};
use trueup_core::kubernetes::object::{Document, Gvk, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::Content;
use trueup_core::model::kind::Kind;
use trueup_core::model::live::Snapshot;
use trueup_core::protocol::message::{Action, BundleMeta, Desired, KindState, Lane, Observed, Presence, Update, Write};
use trueup_core::protocol::query::{Answer, Query, Selection, Start};
use trueup_core::protocol::stream::{Body, Position, ReplayCause};
use trueup_core::reconcile::DEADLINE;
use trueup_core::scheduler::{Effect, Load, MAX_BULK, MAX_BUNDLE_WRITES, MAX_PER_BUNDLE, Outgoing, Report, Scheduler};

fn gvk() -> Gvk {
    Gvk::new("v1", "ConfigMap")
}

fn id(name: &str) -> BundleId {
    BundleId { namespace: "ns".into(), name: name.into(), uid: name.into() }
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(1_900_000_000 + second).unwrap()
}

fn observed(name: &str, presence: Presence) -> Update {
    Update::Observed(Observed::new(gvk().key("ns", name), presence))
}

fn snapshot(mut object: Value, version: u64) -> Snapshot {
    object["metadata"]["uid"] = "object".into();
    object["metadata"]["resourceVersion"] = version.to_string().into();
    Snapshot { resource_version: version.to_string(), object: Document::new(&object) }
}

fn manifest(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "ns"}, "data": {"a": "1"}})
}

/// All about a Bundle that has its finalizer and so many objects to create.
fn rollout(objects: usize) -> Vec<Update> {
    let names: Vec<String> = (0..objects).map(|number| format!("map-{number}")).collect();
    let manifests: Vec<Document> = names.iter().map(|name| Document::new(&manifest(name))).collect();
    let desired = Desired { generation: 1, content: Content::read(&manifests, "ns", None), ..Desired::default() };
    let mut meta =
        BundleMeta { resource_version: "1".into(), finalizers: vec![FINALIZER.into()], ..Default::default() };
    meta.status.kinds = vec![gvk().group_kind()];
    let kind = Kind { resource: Resource { gvk: gvk(), plural: "configmaps".into(), namespaced: true }, crd: None };
    let mut updates =
        vec![Update::Desired(desired), Update::BundleMeta(meta), Update::Kind(gvk(), KindState::Listed(kind))];
    updates.extend(names.iter().map(|name| observed(name, Presence::Absent { as_of: "1".into() })));
    updates
}

/// All about a Bundle that declares nothing, and has so many objects to prune.
fn leftovers(bundle: &str, objects: usize) -> Vec<Update> {
    let mut updates = rollout(0);
    for name in (0..objects).map(|number| format!("old-{number}")) {
        let tracking =
            json!({"v": 1, "bundle": bundle, "uid": bundle, "object": gvk().key("ns", &name).id(), "digest": "d"});
        let mut object = manifest(&name);
        object["metadata"]["annotations"] = json!({"trueup.dev/tracking": tracking.to_string()});
        updates.push(observed(&name, Presence::Present(snapshot(object, 5))));
    }
    updates
}

/// A scheduler that follows a stream, with the effects that it has had.
struct Differ {
    scheduler: Scheduler,
    now: Timestamp,
    event_backlog: usize,
    last_version: u64,
    object_commands: VecDeque<Outgoing>,
    bundle_writes: VecDeque<Outgoing>,
    other_effects: Vec<Effect>,
}

impl Differ {
    fn new() -> Self {
        let mut scheduler = Scheduler::default();
        scheduler.receive(Position { epoch: 1, sequence: 9 }, Body::ReplayBegins, None);
        scheduler.receive(Position { epoch: 1, sequence: 10 }, Body::ReplayEnds, None);
        scheduler.poll(second(0), 0);
        Self {
            scheduler,
            now: second(0),
            event_backlog: 0,
            last_version: 10,
            object_commands: VecDeque::new(),
            bundle_writes: VecDeque::new(),
            other_effects: Vec::new(),
        }
    }

    fn poll(&mut self) {
        self.poll_once();
        while self.scheduler.has_backlog() {
            self.poll_once();
        }
    }

    fn poll_once(&mut self) {
        for effect in self.scheduler.poll(self.now, self.event_backlog) {
            match effect {
                Effect::Send(outgoing) => match outgoing.command.action {
                    Action::Object { .. } => self.object_commands.push_back(outgoing),
                    _ => self.bundle_writes.push_back(outgoing),
                },
                other => self.other_effects.push(other),
            }
        }
    }

    fn receive(&mut self, body: Body) {
        self.scheduler.receive(self.scheduler.expected_position().unwrap(), body, None);
        self.poll();
    }

    fn update(&mut self, bundle: &str, updates: Vec<Update>) {
        self.receive(Body::Updates(id(bundle), updates));
    }

    /// Lets a command succeed, and returns the object that it leaves.
    fn succeed(&mut self, outgoing: Outgoing) -> Value {
        let object = match &outgoing.command.action {
            Action::Object { write: Write::Apply(body), .. } => body.parse().unwrap(),
            _ => json!({}),
        };
        self.last_version += 1;
        self.scheduler.finish(outgoing.in_flight, Ok(snapshot(object.clone(), self.last_version)), self.now);
        self.poll();
        if let Action::Object { write: Write::Delete { .. }, name, .. } = &outgoing.command.action {
            let absent = observed(name, Presence::Absent { as_of: self.last_version.to_string() });
            self.update(&outgoing.command.bundle.name, vec![absent]);
        }
        object
    }

    /// Lets every command for an object succeed, the oldest first, and returns the objects that they leave.
    fn succeed_all(&mut self) -> Vec<Value> {
        let mut objects = Vec::new();
        while let Some(outgoing) = self.object_commands.pop_front() {
            objects.push(self.succeed(outgoing));
        }
        objects
    }

    /// Lets all commands succeed and all timers fire, up to `end`. Returns which Bundle wrote an object, and when.
    fn run_until(&mut self, end: Timestamp) -> Vec<(BundleId, Timestamp)> {
        let mut writes = Vec::new();
        for _ in 0..100 {
            if let Some(outgoing) = self.object_commands.pop_front().or_else(|| self.bundle_writes.pop_front()) {
                if outgoing.command.writes_object() {
                    writes.push((outgoing.in_flight.bundle.clone(), self.now));
                }
                self.succeed(outgoing);
                continue;
            }
            match self.scheduler.next_wake() {
                Some(wake) if wake <= end => self.now = wake,
                _ => return writes,
            }
            self.poll();
        }
        panic!("it does not come to rest");
    }

    fn in_flight(&self, bundle: &str, lane: Lane) -> usize {
        let in_flight = self.object_commands.iter().map(|outgoing| &outgoing.in_flight);
        in_flight.filter(|command| command.bundle == id(bundle) && command.lane == lane).count()
    }

    fn count(&self, matches: impl Fn(&Effect) -> bool) -> usize {
        self.other_effects.iter().filter(|effect| matches(effect)).count()
    }

    fn knows(&self, bundle: &str) -> bool {
        let selection = Selection { filter: String::new(), start: Start::Rank(0), limit: 1 };
        self.scheduler.answer(&Query::Objects(id(bundle), selection)) != Answer::Unknown
    }

    fn requested_replays(&self) -> Vec<ReplayCause> {
        let cause = |effect: &Effect| if let Effect::RequestReplay(cause) = effect { Some(*cause) } else { None };
        self.other_effects.iter().filter_map(cause).collect()
    }
}

#[test]
fn bulk_commands_are_limited_for_each_bundle_and_for_the_partition() {
    let table: [(&[usize], &[usize]); 4] = [
        (&[3, 5], &[3, 5]),
        (&[40], &[MAX_PER_BUNDLE]),
        (&[40, 40], &[MAX_PER_BUNDLE, MAX_BULK - MAX_PER_BUNDLE]),
        (&[20, 20, 1], &[20, MAX_BULK - 20, 0]),
    ];
    for (sizes, expected) in table {
        let mut differ = Differ::new();
        let names = &["a", "b", "c"][..sizes.len()];
        for (name, size) in names.iter().zip(sizes) {
            differ.update(name, rollout(*size));
        }
        let in_flight: Vec<usize> = names.iter().map(|name| differ.in_flight(name, Lane::Bulk)).collect();
        assert_eq!(in_flight, expected, "{sizes:?}");
        assert_eq!(differ.succeed_all().len(), sizes.iter().sum::<usize>(), "{sizes:?}");
    }
}

#[test]
fn busy_partitions_divide_what_the_appliers_can_take() {
    // The appliers, the other busy partitions, and what this one then has in flight for objects and for Bundles.
    let most = (MAX_BULK, MAX_BUNDLE_WRITES);
    for (appliers, other_busy_partitions, expected) in
        [(1, 0, most), (1, 5, (8, 3)), (1, 15, (3, 1)), (0, 15, (3, 1)), (3, 15, (9, 3)), (50, 15, most)]
    {
        let mut differ = Differ::new();
        differ.scheduler.set_load(Load { appliers, other_busy_partitions });
        differ.update("a", rollout(40));
        differ.update("b", rollout(40));
        (0..9).for_each(|number| differ.update(&number.to_string(), rollout(0)));
        let in_flight = (differ.object_commands.len(), differ.bundle_writes.len());
        assert_eq!(in_flight, expected, "{appliers} appliers, {other_busy_partitions} others");
        assert!(differ.scheduler.is_busy());
        assert_eq!(differ.succeed_all().len(), 80);
        assert!(!differ.scheduler.is_busy());
    }
}

#[test]
fn a_rollout_under_way_follows_the_load() {
    let mut differ = Differ::new();
    differ.update("a", rollout(200));
    for (other_busy_partitions, expected) in [(15, 3), (0, MAX_PER_BUNDLE)] {
        differ.scheduler.set_load(Load { appliers: 1, other_busy_partitions });
        for _ in 0..MAX_PER_BUNDLE {
            let oldest = differ.object_commands.pop_front().unwrap();
            differ.succeed(oldest);
        }
        assert_eq!(differ.object_commands.len(), expected);
    }
}

#[test]
fn the_status_waits_for_a_pause_between_repairs_but_not_for_ever() {
    // The milliseconds at which objects are edited, and those at which the status is then written.
    let table: [(Vec<i64>, &[i64]); 4] = [
        (vec![0], &[0]),
        (vec![0, 300, 600], &[0, 300, 600]),
        (vec![0, 100, 200, 300], &[0, 550]),
        ((0..90).map(|number| number * 100).collect(), &[0, 4000, 8000, 9150]),
    ];
    for (edits, expected) in table {
        let mut differ = Differ::new();
        differ.update("a", rollout(edits.len()));
        let mut objects = differ.succeed_all();
        differ.run_until(second(60));
        let mut written = Vec::new();
        for millisecond in (0..15_000).step_by(50) {
            differ.now = second(60) + SignedDuration::from_millis(millisecond);
            if edits.contains(&millisecond) {
                let mut object = objects.pop().unwrap();
                object["data"]["a"] = "edited".into();
                let name = object["metadata"]["name"].as_str().unwrap().to_owned();
                differ.last_version += 1;
                differ.update("a", vec![observed(&name, Presence::Present(snapshot(object, differ.last_version)))]);
                differ.succeed_all();
            }
            differ.poll();
            while let Some(write) = differ.bundle_writes.pop_front() {
                written.push(millisecond);
                differ.succeed(write);
            }
        }
        assert_eq!(written, expected, "{edits:?}");
    }
}

#[test]
fn bundles_that_wait_send_in_rotation_so_a_small_one_is_not_starved() {
    let mut differ = Differ::new();
    for (name, size) in [("a", 60), ("b", 60), ("c", 2)] {
        differ.update(name, rollout(size));
    }
    let mut order = String::new();
    for _ in 0..8 {
        let oldest = differ.object_commands.pop_front().unwrap();
        differ.succeed(oldest);
        assert_eq!(differ.object_commands.len(), MAX_BULK);
        order += &differ.object_commands.back().unwrap().in_flight.bundle.name;
    }
    assert_eq!(order, "bcabcaba");
}

#[test]
fn repairs_are_limited_only_for_each_bundle() {
    let mut differ = Differ::new();
    let mut edits = Vec::new();
    for (name, size) in [("storm", 30), ("quiet", 1)] {
        differ.update(name, rollout(size));
        let edit = |mut object: Value| {
            object["data"]["a"] = "edited".into();
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            observed(&name, Presence::Present(snapshot(object, 1000)))
        };
        edits.push((name, differ.succeed_all().into_iter().map(edit).collect()));
    }
    differ.update("a", rollout(40));
    differ.update("b", rollout(40));
    assert_eq!(differ.object_commands.len(), MAX_BULK);
    for (name, updates) in edits {
        differ.update(name, updates);
    }
    assert_eq!(differ.in_flight("storm", Lane::Repair), MAX_PER_BUNDLE);
    assert_eq!(differ.in_flight("quiet", Lane::Repair), 1);
}

#[test]
fn the_commands_of_a_deleted_bundle_free_their_capacity_when_they_finish() {
    let mut differ = Differ::new();
    differ.update("a", rollout(40));
    differ.update("b", rollout(40));
    differ.update("a", vec![Update::Gone]);
    assert_eq!(differ.object_commands.len(), MAX_BULK);
    assert_eq!(differ.succeed_all().len(), MAX_PER_BUNDLE + 40);
}

#[test]
fn writes_to_bundles_wait_in_order_and_get_their_deadline_when_they_leave() {
    let mut differ = Differ::new();
    for number in 0..MAX_BUNDLE_WRITES + 2 {
        differ.update(&number.to_string(), rollout(0));
    }
    assert_eq!(differ.bundle_writes.len(), MAX_BUNDLE_WRITES);
    differ.now = second(60);
    let first = differ.bundle_writes.pop_front().unwrap();
    differ.scheduler.finish(first.in_flight, Err(ApiError::new(Category::Unavailable, "no")), differ.now);
    differ.poll();
    assert_eq!(differ.bundle_writes.len(), MAX_BUNDLE_WRITES);
    let next = &differ.bundle_writes.back().unwrap().command;
    assert_eq!(next.bundle, id(&MAX_BUNDLE_WRITES.to_string()));
    assert_eq!(next.deadline, second(60) + DEADLINE);
    assert_eq!(differ.count(|effect| matches!(effect, Effect::Report(Report::BundleWriteFailed(..)))), 1);
}

#[test]
fn a_message_out_of_order_stops_all_work_and_asks_for_one_replay() {
    let table = [
        ("it is the next", 1, 12, None),
        ("one was lost", 1, 13, Some(ReplayCause::Gap)),
        ("it is repeated", 1, 11, Some(ReplayCause::Gap)),
        ("it is another watcher's", 2, 12, Some(ReplayCause::NewEpoch)),
    ];
    for (situation, epoch, sequence, cause) in table {
        let mut differ = Differ::new();
        differ.update("a", rollout(30));
        for sequence in [sequence, sequence + 1] {
            differ.scheduler.receive(Position { epoch, sequence }, Body::Updates(id("b"), rollout(1)), None);
        }
        differ.poll();
        assert_eq!(differ.requested_replays(), Vec::from_iter(cause), "when {situation}");
        let expected = if cause.is_some() { MAX_PER_BUNDLE } else { 31 };
        assert_eq!(differ.succeed_all().len(), expected, "when {situation}");
    }
}

#[test]
fn nothing_counts_before_the_first_replay() {
    let mut scheduler = Scheduler::default();
    scheduler.receive(Position { epoch: 0, sequence: 1 }, Body::Updates(id("a"), rollout(1)), None);
    scheduler.on_silence();
    assert!(scheduler.poll(second(0), 0).is_empty());
}

#[test]
fn a_replay_after_silence_resumes_the_work_and_drops_the_bundles_that_it_lacks() {
    let mut differ = Differ::new();
    differ.update("kept", rollout(0));
    differ.update("deleted", rollout(0));
    differ.scheduler.on_silence();
    differ.scheduler.on_silence();
    differ.poll();
    assert_eq!(differ.requested_replays(), [ReplayCause::Silence]);
    assert!(!differ.knows("kept"));

    differ.scheduler.receive(Position { epoch: 2, sequence: 7 }, Body::ReplayBegins, None);
    differ.update("kept", rollout(1));
    differ.receive(Body::ReplayEnds);
    differ.receive(Body::Heartbeat);
    assert_eq!(differ.count(|effect| matches!(effect, Effect::ReplayBegan)), 1);
    assert!(differ.knows("kept"));
    assert_eq!(differ.in_flight("kept", Lane::Bulk), 1);
    let bundles = |effect: &Effect| match effect {
        Effect::Report(Report::Stats { is_following, stats }) => {
            Some((*is_following, stats.bundles_by_sync.iter().sum()))
        }
        _ => None,
    };
    assert_eq!(
        differ.other_effects.iter().filter_map(bundles).collect::<Vec<(bool, usize)>>(),
        [(false, 2), (true, 1)]
    );
}

#[test]
fn each_bundle_wakes_at_its_own_time_and_a_timer_that_has_moved_is_gone() {
    let held_until = |until| {
        let mut updates = rollout(1);
        let Update::Desired(desired) = &mut updates[0] else { unreachable!() };
        desired.options.holds = vec![Hold { kind: "ConfigMap".into(), name: "map-0".into(), namespace: None, until }];
        updates
    };
    let mut differ = Differ::new();
    for (name, until, next_wake) in [("late", 300, 300), ("early", 200, 200), ("moved", 100, 100), ("moved", 400, 200)]
    {
        differ.update(name, held_until(second(until)));
        // Once its status is written, the end of the hold is the Bundle's only timer.
        assert_eq!(differ.run_until(second(50)), []);
        assert_eq!(differ.scheduler.next_wake(), Some(second(next_wake)), "once {name} is held until {until}");
    }
    let created = differ.run_until(second(1000));
    assert_eq!(created, [(id("early"), second(200)), (id("late"), second(300)), (id("moved"), second(400))]);
    assert_eq!(differ.scheduler.next_wake(), None);
}

#[test]
fn kubernetes_events_are_limited_but_every_record_is_kept() {
    // The Bundles, the prunes of each, the backlog, and how many Events and publications follow.
    let table = [(1, 5, 0, 5, 5), (1, 30, 0, 20, 30), (6, 20, 0, 100, 120), (1, 5, 256, 0, 5), (1, 5, 512, 0, 0)];
    for row @ (bundles, prunes, backlog, events, publications) in table {
        let mut differ = Differ::new();
        differ.event_backlog = backlog;
        for name in (0..bundles).map(|number: usize| number.to_string()) {
            differ.update(&name, leftovers(&name, prunes));
        }
        differ.succeed_all();
        let records = bundles * prunes;
        assert_eq!(differ.count(|effect| matches!(effect, Effect::WriteEvent(_))), events, "{row:?}");
        assert_eq!(differ.count(|effect| matches!(effect, Effect::PublishRecords(_))), publications, "{row:?}");
        let limited = differ.count(|effect| matches!(effect, Effect::Report(Report::EventLimited)));
        assert_eq!(limited, records - events, "{row:?}");
        assert_eq!(differ.count(|effect| matches!(effect, Effect::Report(Report::Object { .. }))), records, "{row:?}");
        let Answer::History(history) = differ.scheduler.answer(&Query::History) else { panic!("it has no history") };
        assert_eq!(history.len(), records, "{row:?}");
    }
}

#[test]
fn the_next_event_counts_the_records_that_got_none() {
    let mut differ = Differ::new();
    differ.update("a", leftovers("a", 24));
    let last = differ.object_commands.pop_back().unwrap();
    differ.succeed_all();
    differ.now = second(5);
    differ.succeed(last);
    let left_out = |effect: &Effect| match effect {
        Effect::WriteEvent(command) => match command.action {
            Action::Event { left_out, .. } => Some(left_out),
            _ => None,
        },
        _ => None,
    };
    let counts: Vec<u64> = differ.other_effects.iter().filter_map(left_out).collect();
    assert_eq!(counts, [[0; 20].as_slice(), &[3]].concat());
}

#[test]
fn while_it_is_blind_it_writes_no_object_and_only_takes_back_what_the_statuses_claim() {
    let blind_watcher = |differ: &mut Differ, is_blind| {
        differ.receive(if is_blind { Body::Blind("why".into()) } else { Body::Heartbeat });
    };
    let blind_differ = |differ: &mut Differ, is_blind: bool| {
        differ.scheduler.set_blindness(is_blind.then(|| "why".into()));
        differ.poll();
    };
    for set_blind in [blind_watcher, blind_differ] {
        let mut differ = Differ::new();
        differ.update("a", rollout(1));
        differ.run_until(second(60));
        differ.now = second(60);
        set_blind(&mut differ, true);
        let Action::Status { status, .. } = &differ.bundle_writes[0].command.action else { panic!("it is no status") };
        assert!(
            status.conditions.iter().all(|condition| condition.status == "False" && condition.message.ends_with("why"))
        );

        differ.update("a", vec![observed("map-0", Presence::Absent { as_of: (differ.last_version + 1).to_string() })]);
        assert_eq!(differ.run_until(second(120)), []);
        set_blind(&mut differ, false);
        assert_eq!(differ.run_until(second(180)).len(), 1);
    }
}

#[test]
fn a_differ_that_is_blind_from_its_first_look_rolls_out_once_it_sees() {
    let mut earlier = Differ::new();
    earlier.update("a", rollout(0));
    let Action::Status { status, .. } = &earlier.bundle_writes[0].command.action else { panic!("it is no status") };
    let mut updates = rollout(1);
    let [Update::Desired(desired), Update::BundleMeta(meta), ..] = &mut updates[..] else { unreachable!() };
    desired.generation = 2;
    meta.status = (**status).clone();

    let mut differ = Differ::new();
    differ.scheduler.set_blindness(Some("why".into()));
    differ.update("a", updates);
    assert_eq!(differ.bundle_writes.len(), 1);
    assert_eq!(differ.run_until(second(60)), []);
    differ.scheduler.set_blindness(None);
    differ.poll();
    assert_eq!(differ.run_until(second(120)).len(), 1);
}

#[test]
fn an_edit_is_repaired_before_the_rest_of_a_large_bundle_is_looked_at() {
    let mut differ = Differ::new();
    differ.update("a", rollout(500));
    let mut objects = differ.succeed_all();
    let mut updates = rollout(500);
    updates.truncate(3);
    let Update::BundleMeta(meta) = &mut updates[1] else { unreachable!() };
    meta.resource_version = "900".into();
    objects.sort_by_key(|object| object["metadata"]["name"].to_string());
    objects[499]["data"]["a"] = "edited".into();
    for (number, object) in objects.into_iter().enumerate() {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        updates.push(observed(&name, Presence::Present(snapshot(object, if number == 499 { 901 } else { 800 }))));
    }

    let mut restarted = Differ::new();
    restarted.receive(Body::ReplayBegins);
    restarted.update("a", updates);
    let names = restarted.object_commands.iter().map(|outgoing| match &outgoing.command.action {
        Action::Object { name, .. } => name.as_str(),
        _ => "",
    });
    assert_eq!(names.collect::<Vec<_>>(), ["map-99"]);
}

#[test]
fn a_namespace_that_has_the_partitions_whole_limit_leaves_another_its_reserve() {
    let mut differ = Differ::new();
    differ.update("a", rollout(40));
    differ.update("b", rollout(40));
    let other = BundleId { namespace: "other".into(), ..id("c") };
    differ.receive(Body::Updates(other, rollout(40)));
    assert_eq!(differ.object_commands.len(), MAX_BULK + trueup_core::scheduler::RESERVED_BULK);
}
