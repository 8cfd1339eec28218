//! What a user can do with Bundles, for the command line and for services that act on a user's behalf.
//!
//! It never prints. Results and warnings are values, and progress goes to a callback.
//!
//! | Module | Job |
//! | --- | --- |
//! | [`input`] | Reads and checks the objects to declare. |
//! | [`kinds`] | Works out which kind a short name or a plural stands for. |
//! | [`preview`] | Works out what declaring them would do. |
//! | [`publish`] | Stores them as a Bundle's next revision. |
//! | [`revisions`] | Lists and reads a Bundle's revisions, and keeps their Secrets. |
//! | [`history`] | Tells how each revision has fared, and what differs between two. |
//! | [`inspect`] | Looks at an object beside its declaration, and at what it owns. |
//! | [`origin`] | Keeps who has made each revision, and from what. |
//! | [`source`] | Gives a Bundle a source, reads what that names, and stores what it gives. |
//! | [`import`] | Takes over from Flux, Argo CD or Helm. |
//! | [`logs`] | Reads the log of a container. |
//! | [`actions`] | Approves, holds, suspends, resumes, rolls back and deletes. |
//! | [`wait`] | Follows a Bundle until a change has taken effect. |
//! | [`inventory`] | Tells what has become of the objects of a deleted Bundle. |
//! | [`strays`] | Finds objects that carry tracking, and that no Bundle looks after. |
//! | [`installation`] | Installs and uninstalls trueup, and grants RBAC permissions to Bundles. |
//!
//! Every write keeps the fields of a Bundle that this version does not know.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod actions;
mod bundle;
mod handle;
pub mod history;
pub mod import;
pub mod input;
pub mod inspect;
pub mod installation;
pub mod inventory;
pub mod kinds;
mod listing;
pub mod logs;
pub mod origin;
pub mod preview;
pub mod publish;
pub mod revisions;
pub mod source;
pub mod strays;
pub mod upgrades;
pub mod wait;
mod warning;

pub use bundle::{Bundle, Metadata, Orphaning, Spec};
pub use handle::{Handle, cluster_error};
pub use listing::Unchecked;
pub use warning::Warning;

/// The field manager of what this crate writes.
const MANAGER: &str = "trueup-cli";
