//! Quantities such as `500m`, `1.5Gi` and `2e3`.

use serde_json::Value;

const SUFFIXES: [(&str, f64, i32); 15] = [
    ("Ki", 1024., 1),
    ("Mi", 1024., 2),
    ("Gi", 1024., 3),
    ("Ti", 1024., 4),
    ("Pi", 1024., 5),
    ("Ei", 1024., 6),
    ("n", 1000., -3),
    ("u", 1000., -2),
    ("m", 1000., -1),
    ("k", 1000., 1),
    ("M", 1000., 2),
    ("G", 1000., 3),
    ("T", 1000., 4),
    ("P", 1000., 5),
    ("E", 1000., 6),
];

/// The amount, exactly enough to tell which of two is larger.
pub fn amount(quantity: &Value) -> Option<f64> {
    quantity.as_f64().or_else(|| parse(quantity.as_str()?))
}

pub fn parse(quantity: &str) -> Option<f64> {
    for (suffix, base, power) in SUFFIXES {
        if let Some(number) = quantity.strip_suffix(suffix) {
            return Some(number.parse::<f64>().ok()? * base.powi(power));
        }
    }
    quantity.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_has_its_amount() {
        let table = [
            (json!("1.5Gi"), Some(1_610_612_736.)),
            (json!("2G"), Some(2e9)),
            (json!("500m"), Some(0.5)),
            (json!("2E3"), Some(2000.)),
            (json!(7), Some(7.)),
            (json!("Gi"), None),
            (json!(null), None),
        ];
        for (quantity, expected) in table {
            assert_eq!(amount(&quantity), expected, "{quantity}");
        }
    }
}
