//! The situations in which trueup is known to break a promise, and which the judge therefore lets pass.
//!
//! In each, what forbids a delete is only in the memory of a differ. The test below fails once one no longer occurs,
//! so that its exception is removed.

use std::collections::BTreeSet;

use trueup_core::protocol::message::Update;

use crate::object::Name;
use crate::server::ORPHAN_FINALIZER;
use crate::simulation::Simulation;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KnownFault {
    /// After `--cascade=orphan`, one differ has acted on the `orphan` finalizer, and another that never saw it deletes.
    OrphanFinalizerForgotten,
    /// The garbage collector has removed that finalizer before any differ acted on it.
    OrphanFinalizerMissed,
    /// A protected object has lost its mark and its declaration, and a differ that does not remember them deletes it.
    ProtectionForgotten,
}

/// What one differ has been sent about a Bundle since it began to run it.
#[derive(Clone, Default)]
pub struct Memory {
    pub saw_orphan_finalizer: bool,
    /// The objects whose last declaration was protected.
    protected: BTreeSet<Name>,
}

impl Memory {
    pub fn note(&mut self, updates: &[Update]) {
        for update in updates {
            match update {
                Update::Gone => *self = Self::default(),
                Update::BundleMeta(meta) => {
                    self.saw_orphan_finalizer |= meta.finalizers.iter().any(|finalizer| finalizer == ORPHAN_FINALIZER);
                }
                Update::Desired(desired) => {
                    for declaration in &desired.content.declarations {
                        let name = Name::of(&declaration.key);
                        if declaration.deletable {
                            self.protected.remove(&name);
                        } else {
                            self.protected.insert(name);
                        }
                    }
                }
                Update::Kind(..) | Update::Observed(_) => {}
            }
        }
    }

    /// The known fault that explains a delete after `--cascade=orphan`, if one does.
    pub fn excuse_for_deleting_orphan(&self, another_differ_has_acted: bool) -> Option<KnownFault> {
        match (self.saw_orphan_finalizer, another_differ_has_acted) {
            (true, _) => None,
            (false, true) => Some(KnownFault::OrphanFinalizerForgotten),
            (false, false) => Some(KnownFault::OrphanFinalizerMissed),
        }
    }

    /// The known fault that explains the delete of a protected object that has lost its mark, if one does.
    pub fn excuse_for_deleting_unmarked(&self, name: Name) -> Option<KnownFault> {
        if self.protected.contains(&name) { None } else { Some(KnownFault::ProtectionForgotten) }
    }
}

#[test]
fn each_known_fault_still_occurs() {
    let mut unseen =
        vec![KnownFault::OrphanFinalizerForgotten, KnownFault::OrphanFinalizerMissed, KnownFault::ProtectionForgotten];
    for seed in 0..crate::MAX_SEARCHED_SEEDS {
        let mut simulation = Simulation::new(seed, None);
        if !simulation.features.orphaning && !simulation.features.protection {
            continue;
        }
        assert_eq!(crate::play(&mut simulation), Ok(()), "SEED={seed}");
        for fault in unseen.extract_if(.., |fault| simulation.judge.excused.contains(fault)) {
            println!("seed {seed} shows {fault:?}");
        }
        if unseen.is_empty() {
            return;
        }
    }
    panic!("no seed shows {unseen:?}; if that is mended, remove its exception");
}
