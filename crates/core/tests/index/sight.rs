//! What Bundles are told when a kind cannot be watched.

use super::*;

#[test]
fn a_list_is_trusted_through_a_short_outage_and_not_once_its_watch_is_lost() {
    let lost = || Event(KindEvent::Lost("no".into()));
    check(
        one_bundle,
        vec![
            ("the server is away", vec![failed(None)], &[]),
            ("it throttles", vec![failed(Some(429))], &[]),
            ("that lasts", vec![failed(Some(429)), lost()], &["one: failing"]),
            ("the watch goes on", vec![lost(), Event(KindEvent::Resumed)], &["one: listed, a at 5, left at 6"]),
        ],
    );
}

#[test]
fn a_refresh_looks_again_only_for_a_kind_that_was_not_found() {
    let refresh =
        || declare_with("one", 1, &["a"], |stored| (stored.refresh, stored.content) = (Some("1".into()), None));
    for (outcome, searches) in [(Event(KindEvent::NotServed), 1), (List(Vec::new()), 0)] {
        let mut watcher = Watcher::new();
        watcher.take(declare("one", 1, &["a"]));
        watcher.take(outcome);
        watcher.take(refresh());
        watcher.take(Event(KindEvent::NotServed));
        watcher.take(refresh());
        assert_eq!(watcher.started.len(), 1 + searches);
    }
}
