//! Path expressions, and the pointers in patches. The input is a path, a line break, and choices for two documents.
#![no_main]

use serde_json::json;
use trueup_core::diff::{Path, changes, patch};
use trueup_fuzz::{Dice, applied, deployment};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (text, choices) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(input.len()));
    let (text, mut dice) = (String::from_utf8_lossy(text), Dice::new(choices));
    let actual = if dice.flip() { dice.value(4) } else { dice.edited(deployment("a")) };
    let desired = if dice.flip() { dice.value(4) } else { dice.edited(actual.clone()) };

    let path = Path::parse(&text);
    if !path.steps().is_empty() {
        assert_eq!(Path::parse(&path.to_string()), path);
    }
    let found = path.get(&actual);
    if let Some(expected) = actual.pointer(&text) {
        assert_eq!(found, Some(expected), "a plain JSON Pointer keeps its meaning");
    }

    let (operations, changes) = (patch(&actual, &desired), changes(&actual, &desired));
    assert_eq!(applied(&actual, json!(operations)), desired);
    assert_eq!(operations.is_empty(), actual == desired);
    assert_eq!(changes.len(), operations.len());
    for change in changes.iter().filter(|change| change.desired.is_some()) {
        assert!(change.path.get(&desired).is_some(), "{} leads nowhere in {desired}", change.path);
    }
});
