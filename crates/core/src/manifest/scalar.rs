//! The type of an unquoted scalar, by the YAML 1.1 rules that kubectl follows.

use serde_json::{Number, Value};

pub(super) fn resolve(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return Err(not_json(text)),
        _ if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF") => {
            return Err(not_json(text));
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn not_json(text: &str) -> String {
    format!("{text} is a number that Kubernetes cannot store; put it in quotes")
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let plain = if text.starts_with('.') { text.into() } else { text.replace('_', "") };
    integer(&plain).or_else(|| float(&plain))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    // `from_str_radix` would accept a second sign.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<Number> {
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    if !is_decimal {
        return None;
    }
    as_go_writes(text.parse().ok()?)
}

/// Go writes a whole float without its fraction, so the server reads an integer.
pub(super) fn as_go_writes(value: f64) -> Option<Number> {
    if value.fract() == 0.0
        && let Ok(whole) = value.to_string().parse::<i64>()
    {
        return Some(whole.into());
    }
    Number::from_f64(value)
}

/// A scalar as the key of a map.
pub(super) fn key(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Null => Err("a key is null; put it in quotes".into()),
        _ => {
            Err("a key is a map or a list; if this is a template, render it first, and put any other {{ in quotes"
                .into())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_get_the_types_that_kubectl_gives_them() {
        let table = json!({
            "0644": 420, "0o17": 15, "0x1F": 31, "-0b11": -3, "1_000": 1000, "089": 89, "+7": 7, "0": 0,
            "1.0": 1, "1e3": 1000, ".5": 0.5, "1.": 1, "9007199254740993": 9007199254740993_i64,
            "no": false, "Y": true, "oN": "oN", "~": null, "=": "=", "1:30": "1:30", "2024-01-01": "2024-01-01",
            "1.2.3": "1.2.3", "1e999": "1e999", "-": "-", "0x": "0x", "0x+1": "0x+1", "+inf": "+inf", "500m": "500m",
        });
        for (text, value) in table.as_object().unwrap() {
            assert_eq!(&resolve(text).unwrap(), value, "{text}");
        }
        assert!(resolve("-.inf").is_err());
    }
}
