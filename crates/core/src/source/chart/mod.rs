//! Helm charts: which files make one, what it sees of the cluster, and what to make of helm's output.

pub mod cluster;
mod dependencies;
pub mod discovery;
mod files;
mod helmignore;
pub mod index;
pub mod output;
pub mod stability;
pub mod values;

pub use self::files::Layout;
pub(super) use self::files::select;

pub const FILE: &str = "Chart.yaml";
