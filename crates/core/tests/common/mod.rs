use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// The same inputs on every run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Any JSON, with the words that trueup looks for, and few enough values that they repeat.
pub fn any_json() -> impl Strategy<Value = Value> {
    let word = "(name|type|status|phase|conditions|observedGeneration|replicas|message|Ready|True|Failed|a/b|~|f:a|k:\\{\\}|\\.|)";
    let number = prop_oneof![-1..3_i64, Just(i64::MIN), Just(i64::MAX)];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        number.prop_map(Value::from),
        Just(0.5.into()),
        word.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(word, inner, 0..5).prop_map(|fields| fields.into_iter().collect()),
        ]
    })
}
