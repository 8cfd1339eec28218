//! Which Bundle of a repository waits for which.

use std::sync::Arc;

use trueup_core::kubernetes::object::Gvk;
use trueup_core::source::mentions::Mentions;
use trueup_core::source::order::*;
use trueup_core::source::reference::Reference;

fn name(name: &str) -> Name {
    (format!("of-{name}"), name.into())
}

/// Each is a Service, as `NAMESPACE/NAME`.
fn named(names: &[&str]) -> Named {
    let key = |(namespace, name)| Gvk::new("v1", "Service").key(namespace, name);
    names.iter().filter_map(|name| name.split_once('/')).map(key).collect()
}

fn lost(names: &[&str]) -> Lost {
    Lost::Named(named(names).iter().map(Into::into).collect())
}

fn a_bundle() -> Named {
    [Gvk::new("trueup.dev/v1alpha1", "Bundle").key("shop", "child")].into()
}

fn poll(began: Moment, commit: &str) -> Poll {
    Poll { began, ended: began + 5, commit: Some(commit.to_owned()).filter(|commit| !commit.is_empty()) }
}

fn now() -> Poll {
    poll(10, "new")
}

fn standing(outlook: Outlook) -> Standing {
    let position = Position { reference: Reference::DefaultBranch, fingerprint: "a".into() };
    Standing { position, depends_on: Vec::new(), poll: Some(now()), outlook, children: [].into() }
}

fn polled(poll: Poll, standing: Standing) -> Standing {
    Standing { poll: Some(poll), ..standing }
}

fn on_branch(branch: &str, mut standing: Standing) -> Standing {
    standing.position.reference = Reference::Branch(branch.into());
    standing
}

fn published() -> Standing {
    standing(Outlook::Published)
}

fn pending(gains: &[&str]) -> Standing {
    standing(Outlook::Pending(named(gains).into()))
}

fn failed(text: &str, declared: Named) -> Standing {
    let mut mentions = Mentions::nothing();
    mentions.add(text);
    standing(Outlook::Failed { mentions: mentions.into(), declared: declared.into() })
}

fn unread(has_read: bool) -> Standing {
    polled(poll(20, ""), standing(Outlook::Unread { has_read }))
}

#[test]
fn a_loser_waits_only_for_those_that_may_gain_what_it_has_lost() {
    use Cause::*;
    let namesake = || named(&["staging/the-web"]);
    let table = [
        (Standing { poll: None, ..published() }, Some(Behind)),
        (polled(poll(1, "old"), published()), Some(Behind)),
        (polled(poll(12, "another"), published()), Some(Behind)),
        (polled(poll(16, "another"), published()), None),
        (polled(poll(8, "new"), published()), None),
        (pending(&["elsewhere/the-web"]), Some(Unpublished)),
        (pending(&["prod/db"]), None),
        (standing(Outlook::Withheld(named(&["prod/the-web"]).into())), Some(Withheld)),
        (failed("namePrefix: the-\nname: web", Named::new()), Some(Failed)),
        (failed("name: the-db", Named::new()), None),
        (failed("name: the-web", namesake()), None),
        (failed("name: the-web, namespace: prod", namesake()), Some(Failed)),
        (failed("a typo", a_bundle()), Some(Failed)),
        (on_branch("main", failed("the-web", Named::new())), Some(Failed)),
        (on_branch("next", polled(poll(10, "another"), failed("the-web", Named::new()))), None),
        (unread(true), Some(Failed)),
        (unread(false), None),
    ];
    for (other, expected) in table {
        let board = Board::from([(name("loser"), pending(&["prod/the-web"])), (name("other"), other.clone())]);
        let found = may_gain(&board, &name("loser"), &lost(&["prod/the-web"]), &now());
        assert_eq!(found.map(|obstacle| obstacle.cause), expected, "{other:?}");
    }
}

#[test]
fn a_loser_waits_for_a_declared_bundle_until_that_has_read_its_declared_source() {
    let mut edited = published();
    edited.position.fingerprint = "before".into();
    let parent = Standing { children: [(name("child"), published().position)].into(), ..published() };
    for (child, waits) in [(None, true), (Some(edited), true), (Some(unread(false)), true), (Some(published()), false)]
    {
        let mut board = Board::from([(name("parent"), parent.clone())]);
        board.extend(child.map(|child| (name("child"), child)));
        assert_eq!(may_gain(&board, &name("parent"), &lost(&["prod/web"]), &now()).is_some(), waits, "{board:?}");
    }
}

#[test]
fn what_is_lost_stays_lost_until_it_is_declared_again() {
    let found = Lost::between(Some(&named(&["x/c", "y/c"])), &named(&["x/b", "y/c"]), Some(&lost(&["x/a", "x/b"])));
    assert_eq!(found, Some(lost(&["x/a", "x/c"])));
    assert_eq!(Lost::between(Some(&named(&["x/a"])), &named(&["x/a", "x/b"]), None), None);
    assert_eq!(Lost::between(Some(&a_bundle()), &Named::new(), None), Some(Lost::Anything));
    assert_eq!(Lost::between(None, &Named::new(), None), Some(Lost::Anything));
}

#[test]
fn a_dependency_at_any_remove_takes_a_commit_first_unless_it_is_pinned_or_on_a_cycle() {
    let needing = |other: &str, standing: Standing| Standing { depends_on: vec![name(other)], ..standing };
    let table = [
        (polled(poll(1, "old"), published()), true),
        (published(), false),
        (pending(&[]), true),
        (on_branch("main", pending(&[])), true),
        (on_branch("main", polled(poll(1, "old"), published())), true),
        (on_branch("next", polled(poll(10, "another"), pending(&[]))), false),
        (failed("", Named::new()), true),
        (standing(Outlook::Withheld(Arc::default())), false),
        (needing("app", pending(&[])), false),
    ];
    for (base, waits) in table {
        let board = Board::from([
            (name("app"), needing("middle", published())),
            (name("middle"), needing("base", published())),
            (name("base"), base.clone()),
        ]);
        assert_eq!(must_go_first(&board, &name("app"), &now()).is_some(), waits, "{base:?}");
    }
}
