pub mod apply;
pub mod compare;
pub mod delete;
pub mod diff;
pub mod doctor;
pub mod grant;
pub mod history;
pub mod hold;
pub mod install;
pub mod manual;
pub mod probe;
pub mod run;
pub mod status;
pub mod suspend;

mod options;
mod preview;
mod release;
mod revisions;
