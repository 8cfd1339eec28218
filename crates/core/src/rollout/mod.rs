//! The state machine of a rollout, which brings one revision into force.
//!
//! ```text
//! Check -> Approve -> PreHooks -> Apply -> Settle -> PostHooks -> Done
//! ```
//!
//! Its whole state is [`crate::bundle::rollout_status::Rollouts`], which the Bundle's status stores. A failure is
//! noted beside the step, since a rollout may go on after one.
//!
//! | Question | Answered in |
//! | --- | --- |
//! | Is this a new rollout, and why? | [`begin`] |
//! | Is it refused, does it need approval, and which hooks does it run? | [`check`] |
//! | Would the server take this object? Is a refusal held against it? | [`trial`], [`pending`] |
//! | When does it take the next step? | [`advance`] |
//! | Has it failed, and what follows? | [`failure`] |
//! | Which hook is next? What is written for it? | [`hooks`], [`hook_object`] |
//! | Which objects may be written now? | [`permit`] |
//! | How is it worded? | [`account`] |

pub mod account;
pub mod advance;
pub mod begin;
pub mod check;
pub mod facts;
pub mod failure;
pub mod hook_object;
pub mod hooks;
pub mod pending;
pub mod permit;
pub mod trial;
