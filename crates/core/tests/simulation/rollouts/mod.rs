//! Plays rollouts under the same faults: one packed Bundle with hooks, approval, preflight and rollback.

mod judge;
mod users;

pub use self::judge::RolloutJudge;
pub use self::users::Guards;
use crate::object::Name;

/// The Jobs of the hooks, each with the phases in which it runs.
pub const PRE: Name = Name(2, 'p');
pub const POST: Name = Name(2, 'q');
pub const ON_FAILURE: Name = Name(2, 'f');
pub const PRE_DELETE: Name = Name(2, 'd');
const HOOKS: [(Name, &str); 4] = [
    (PRE, "pre-install,pre-upgrade,pre-rollback"),
    (POST, "post-install,post-upgrade,post-rollback"),
    (ON_FAILURE, "failure"),
    (PRE_DELETE, "pre-delete"),
];

/// As the field `Extra`, the first degrades an object or fails a Job, and the server refuses the second.
pub const BROKEN: &str = "broken";
pub const REFUSED: &str = "refused";

fn is_hook(name: Name) -> bool {
    name.0 == PRE.0
}
