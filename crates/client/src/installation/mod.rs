//! Installs and uninstalls trueup, and grants RBAC permissions to the Bundles of a namespace.

mod grant;
mod install;
mod orphan_policy;
mod requests;
mod uninstall;

pub use grant::{GrantScope, Granted, grant};
pub use install::install;
pub use uninstall::{Uninstalled, count_bundles, uninstall};
