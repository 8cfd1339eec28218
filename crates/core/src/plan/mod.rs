//! The rules for one object, as pure functions. The reconciler and `trueup diff` both decide by them.
//!
//! | Question | Answered in |
//! | --- | --- |
//! | What should the object become? | [`apply`] |
//! | Is it ours? | [`ownership`] |
//! | May it be deleted? | [`prune`] |
//! | Is it recreated, or is the change refused? | [`recreate`] |
//! | Has this Job run? | [`job`] |
//! | In which order are objects written? | [`order`] |
//! | Is a refusal caused by an object that awaits pruning? | [`culprit`] |
//! | What does the Bundle say to no effect? | [`warnings`] |
//! | How is the answer worded? | [`reason`] |

pub mod apply;
pub mod conflict_search;
pub mod culprit;
pub mod job;
pub mod order;
pub mod ownership;
pub mod preview;
pub mod prune;
pub mod reason;
pub mod recreate;
pub mod scalers;
pub mod warnings;
