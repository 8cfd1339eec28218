//! Turns the fuzzer's bytes into documents and objects. Mutated text is seldom JSON, and would stop at the parser.

mod json;
mod object;

pub use json::{Dice, applied};
pub use object::{bundle, deployment, options, stored};
