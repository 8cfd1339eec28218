//! Puts values together as `helm --values` and `helm --set` do.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

use crate::kubernetes::object::as_map;
use crate::manifest::MAX_DEPTH;

const LAST_INDEX: usize = 65_536;

/// Maps are merged, and all else is replaced. A null stays, since it removes a default of the chart.
pub fn merge(values: &mut Value, later: Value) {
    match (values, later) {
        (Value::Object(fields), Value::Object(later)) => {
            later.into_iter().for_each(|(name, field)| merge(fields.entry(name).or_insert(Value::Null), field));
        }
        (values, later) => *values = later,
    }
}

/// What becomes of a value such as `true` or `3`.
#[derive(Clone, Copy, PartialEq)]
pub enum Typing {
    Guessed,
    Text,
}

/// Applies `a.b[0].c=1,d={x,y}`. An error never repeats the text, which may hold a password.
pub fn set(values: &mut Value, assignments: &str, typing: Typing) -> Result<(), &'static str> {
    let mut rest = assignments.chars().peekable();
    while rest.peek().is_some() {
        let place = place(values, &mut rest)?;
        *place = value(&mut rest, typing)?;
    }
    Ok(())
}

/// The text up to one of `ends`, with that one.
fn until(rest: &mut Peekable<Chars>, ends: &str) -> (String, Option<char>) {
    let mut text = String::new();
    while let Some(c) = rest.next() {
        match c {
            '\\' => text.extend(rest.next()),
            _ if ends.contains(c) => return (text, Some(c)),
            _ => text.push(c),
        }
    }
    (text, None)
}

fn place<'a>(mut at: &'a mut Value, rest: &mut Peekable<Chars>) -> Result<&'a mut Value, &'static str> {
    const FORM: &str = "write it as KEY=VALUE, such as image.tag=1.2, and a comma in a value as \\,";
    let mut mark = Some('.');
    for _ in 0..MAX_DEPTH / 2 {
        match mark {
            Some('=') => return Ok(at),
            Some('.') => {
                let (name, end) = until(rest, ".[=,");
                mark = end.filter(|_| !name.is_empty());
                at = as_map(at).entry(name).or_insert(Value::Null);
            }
            Some('[') => {
                let index = until(rest, "]").0.parse().ok().filter(|index| *index <= LAST_INDEX);
                let index: usize = index.ok_or("an index is a number in brackets, such as hosts[0]")?;
                let mut list = if let Value::Array(list) = at.take() { list } else { Vec::new() };
                list.resize(list.len().max(index + 1), Value::Null);
                *at = list.into();
                (at, mark) = (&mut at[index], rest.next());
            }
            _ => return Err(FORM),
        }
    }
    Err("the key is nested too deeply")
}

fn value(rest: &mut Peekable<Chars>, typing: Typing) -> Result<Value, &'static str> {
    if rest.next_if_eq(&'{').is_none() {
        return Ok(typed(until(rest, ",").0, typing));
    }
    let mut list = Vec::new();
    loop {
        let (item, end) = until(rest, ",}");
        list.push(typed(item, typing));
        if end.ok_or("a list must end with }")? == '}' {
            rest.next_if_eq(&',');
            return Ok(list.into());
        }
    }
}

fn typed(text: String, typing: Typing) -> Value {
    match text.to_ascii_lowercase().as_str() {
        _ if typing == Typing::Text => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits if digits == "0" || !digits.starts_with('0') => digits.parse::<i64>().map_or(text.into(), Into::into),
        _ => text.into(),
    }
}

/// The JSON pointers of the integers in `values` that stand in `set` too, which has what assignments alone have given.
pub fn integers(values: &Value, set: &Value) -> Vec<String> {
    let mut pending = vec![(String::new(), set)];
    let mut found = Vec::new();
    while let Some((pointer, value)) = pending.pop() {
        let below = |name: &str| format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        match value {
            Value::Object(fields) => pending.extend(fields.iter().map(|(name, field)| (below(name), field))),
            Value::Array(list) => pending.extend(list.iter().enumerate().map(|(at, it)| (below(&at.to_string()), it))),
            _ if value.is_i64() && values.pointer(&pointer) == Some(value) => found.push(pointer),
            _ => {}
        }
    }
    found.sort();
    found
}

/// The assignment that gives the integer at a JSON pointer, if there is one.
pub fn assignment(mut values: &Value, pointer: &str) -> Option<String> {
    let mut key = String::new();
    for name in pointer.strip_prefix('/')?.split('/').map(|name| name.replace("~1", "/").replace("~0", "~")) {
        if values.is_array() {
            values = values.get(name.parse::<usize>().ok()?)?;
            key += &format!("[{name}]");
        } else {
            values = values.get(&name)?;
            key.push('.');
            key.extend(name.chars().flat_map(|c| "\\.[],=".contains(c).then_some('\\').into_iter().chain([c])));
        }
    }
    Some(format!("{}={}", key.strip_prefix('.')?, values.as_i64()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn assignments_mean_what_they_mean_to_helm() {
        let table = [
            (
                "a.b=1,a.c=True,d=null,e=007,f=1.5,g=",
                json!({"a": {"b": 1, "c": true}, "d": null, "e": "007", "f": "1.5", "g": ""}),
            ),
            (r"a\.b=x\,y=z", json!({"a.b": "x,y=z"})),
            ("a={x,2},b[1].c[0]=d", json!({"a": ["x", 2], "b": [null, {"c": ["d"]}]})),
        ];
        for (assignments, expected) in table {
            let mut values = json!({});
            set(&mut values, assignments, Typing::Guessed).unwrap();
            assert_eq!(values, expected);
        }
        for broken in ["a", "a=1,b", "=1", "a[x]=1", "a[9999999]=1", "a={1", "a..b=1"] {
            assert!(set(&mut json!({}), broken, Typing::Guessed).is_err(), "{broken}");
        }
    }

    #[test]
    fn only_the_integers_that_were_set_are_set_again() {
        let mut all = json!({"file": 1});
        let mut alone = json!({});
        for values in [&mut all, &mut alone] {
            set(values, r"a\.b/c=2,d[1].e=3,f=x,g=4", Typing::Guessed).unwrap();
        }
        set(&mut all, "g=4", Typing::Text).unwrap();
        let again: Vec<_> = integers(&all, &alone).iter().filter_map(|pointer| assignment(&all, pointer)).collect();
        assert_eq!(again, [r"a\.b/c=2", "d[1].e=3"]);
    }

    #[test]
    fn later_values_win_and_a_null_stays() {
        let mut values = json!({"a": {"b": 1, "c": [1, 2]}, "d": {"e": 1}});
        merge(&mut values, json!({"a": {"c": [3]}, "d": null}));
        assert_eq!(values, json!({"a": {"b": 1, "c": [3]}, "d": null}));
    }
}
