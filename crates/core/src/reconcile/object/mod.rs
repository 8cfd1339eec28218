//! The state machine of one object.
//!
//! `state` holds what is known, and alone changes it. Pure functions read that state and return transitions: `review`
//! and `decide` before a command, `on_success` and `on_error` after it. `evaluate` and `finish` call them in order.

mod addition_removal;
mod command;
mod conclusion;
mod contention;
mod decide;
mod decide_hook;
mod decide_undeclared;
mod decision;
mod defence;
mod drift;
mod evaluate;
mod finish;
mod health;
mod intent;
mod kept_fields;
mod observation;
mod on_error;
mod on_refused_update;
mod on_success;
mod planner;
mod review;
mod settlement;
mod state;
mod transition;

pub(super) use decision::DecisionInput;
pub(super) use evaluate::{Next, evaluate};
pub(super) use finish::finish;
pub(super) use planner::with_subject;
pub(super) use state::ObjectState;
pub(super) use transition::Transition;
