//! The flags that several commands share.

mod duration;
mod global;
mod helm;
mod input;
mod options;
mod source;
mod wait;

pub use duration::duration;
pub use global::{Format, Global, bundle_name};
pub use input::InputFlags;
pub use options::OptionFlags;
pub use source::{SourceFlags, chart_at};
pub use wait::WaitFlags;
