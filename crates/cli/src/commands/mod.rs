//! One file for each command: its flags, its calls to the client, and its output.

pub mod apply;
pub mod approve;
pub mod compare;
pub mod delete;
pub mod diff;
pub mod doctor;
pub mod events;
pub mod grant;
pub mod history;
pub mod hold;
pub mod import;
pub mod install;
pub mod open;
pub mod probe;
pub mod render;
pub mod rollback;
pub mod run;
pub mod show;
pub mod status;
pub mod strays;
pub mod suspend;
pub mod sync;
pub mod uninstall;
