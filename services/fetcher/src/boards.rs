//! Where the followers of one repository show each other how far they have come.

use std::sync::Arc;

use tokio::sync::watch;
use trueup_client::Bundle;
use trueup_core::source::order::{self, Board, Lost, Moment, Name, Obstacle, Outlook, Poll, Position, Standing};
use trueup_runtime::WeakMap;

use crate::clock;

#[derive(Default)]
pub struct Boards(WeakMap<String, watch::Sender<Shared>>);

#[derive(Default)]
struct Shared {
    board: Board,
    /// Who has each place. A follower that is being replaced must not take its successor's with it.
    holders: std::collections::BTreeMap<Name, Moment>,
}

/// One follower's place on a board, which it leaves when this is dropped.
pub struct Seat {
    pub repository: String,
    name: Name,
    taken: Moment,
    shared: Arc<watch::Sender<Shared>>,
    changes: watch::Receiver<Shared>,
}

impl Boards {
    /// Bundles that have no position share a board with no name, and are not on it.
    pub fn seat(&self, bundle: &Bundle) -> Seat {
        let namespace = &bundle.metadata.namespace;
        let name = (namespace.clone(), bundle.metadata.name.clone());
        let (repository, position) = bundle.spec.source.as_ref().and_then(Position::of).unzip();
        let repository = repository.unwrap_or_default();
        let taken = clock::now();
        let shared = self.0.get_or_make(repository.clone(), Default::default);
        if let Some(position) = position {
            let targets = bundle.spec.options.depends_on.iter().map(|dependency| dependency.target(namespace));
            let depends_on = targets.map(|(namespace, name)| (namespace.into(), name.into())).collect();
            let standing =
                Standing { position, depends_on, poll: None, outlook: Outlook::Published, children: [].into() };
            shared.send_modify(|shared| {
                shared.board.insert(name.clone(), standing);
                shared.holders.insert(name.clone(), taken);
            });
        }
        Seat { repository, name, taken, changes: shared.subscribe(), shared }
    }
}

impl Seat {
    /// Without `children`, those stay as they were.
    pub fn show(&self, poll: &Poll, outlook: Outlook, children: Option<Arc<[(Name, Position)]>>) {
        self.shared.send_if_modified(|shared| {
            let is_own = shared.holders.get(&self.name) == Some(&self.taken);
            if !is_own {
                return false;
            }
            let Some(standing) = shared.board.get_mut(&self.name) else { return false };
            let children = children.unwrap_or_else(|| standing.children.clone());
            let new = Standing { poll: Some(poll.clone()), outlook, children, ..standing.clone() };
            std::mem::replace(standing, new) != *standing
        });
    }

    pub fn may_gain(&self, lost: &Lost, poll: &Poll) -> Option<Obstacle> {
        order::may_gain(&self.shared.borrow().board, &self.name, lost, poll)
    }

    pub fn must_go_first(&self, poll: &Poll) -> Option<Obstacle> {
        order::must_go_first(&self.shared.borrow().board, &self.name, poll)
    }

    pub async fn changed(&mut self) {
        let _ = self.changes.changed().await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.shared.send_if_modified(|shared| {
            let is_own = shared.holders.get(&self.name) == Some(&self.taken);
            if is_own {
                shared.holders.remove(&self.name);
                shared.board.remove(&self.name);
            }
            is_own
        });
    }
}
