//! Paths to fields, as people write and read them.

use std::fmt;

use serde_json::Value;

/// A JSON Pointer in which a step `key=value` picks a list item.
///
/// An item with several keys is picked by `port=53,protocol=UDP`. In an `ignore` rule, `*` picks all.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<String>);

impl Path {
    pub fn parse(pointer: &str) -> Self {
        Self(pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
    }

    /// Reads a field as the server spells it, such as `spec.ports[0].name` or `data[a.b]`.
    pub(crate) fn from_server(field: &str) -> Self {
        Self::of(field.split(']').flat_map(|part| {
            let (dotted, bracketed) = match part.split_once('[') {
                Some((dotted, key)) => (dotted, Some(key)),
                None => (part, None),
            };
            dotted.split('.').filter(|step| !step.is_empty()).chain(bracketed)
        }))
    }

    pub fn steps(&self) -> &[String] {
        &self.0
    }

    /// The value that the path leads to.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| match value {
            Value::Array(items) => items.get(position(items, step)?),
            other => other.get(step),
        })
    }

    pub(crate) fn of<S: Into<String>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self(steps.into_iter().map(Into::into).collect())
    }

    pub(crate) fn child(&self, step: impl Into<String>) -> Self {
        let mut child = self.clone();
        child.0.push(step.into());
        child
    }

    pub(crate) fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// The plain JSON Pointer, which for the root is empty.
    pub(crate) fn pointer(&self) -> String {
        self.0.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
    }

    pub(crate) fn remove_from(&self, root: &mut Value) -> Option<Value> {
        let (last, steps) = self.0.split_last()?;
        let parent = steps.iter().try_fold(root, |value, step| match value {
            Value::Array(items) => position(items, step).map(|index| &mut items[index]),
            other => other.get_mut(step),
        })?;
        match parent {
            Value::Array(items) => position(items, last).map(|index| items.remove(index)),
            other => other.as_object_mut()?.remove(last),
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("/") } else { f.write_str(&self.pointer()) }
    }
}

/// A path that is being walked. It costs nothing until it is turned into a [`Path`].
#[derive(Clone, Copy)]
pub(crate) enum Trail<'a> {
    Root,
    Step(&'a Trail<'a>, &'a str),
}

impl<'a> Trail<'a> {
    pub fn step(&'a self, step: &'a str) -> Self {
        Self::Step(self, step)
    }

    pub fn path(&self) -> Path {
        match self {
            Self::Root => Path::default(),
            Self::Step(parent, step) => {
                let mut path = parent.path();
                path.0.push((*step).into());
                path
            }
        }
    }
}

/// The places that one walk reports, up to a bound.
///
/// Each path copies the keys above it, and finding it again scans the lists above it. Without a bound, one object of
/// a megabyte could take gigabytes and minutes.
#[derive(Debug)]
pub(crate) struct Found {
    pub paths: Vec<Path>,
    max_paths: usize,
    bytes: usize,
}

impl Found {
    const MAX_BYTES: usize = 16 << 20;
    pub const FEW: usize = 1000;

    /// Keeps at most [`Self::FEW`] paths, for a caller that looks each one up again.
    pub fn few() -> Self {
        Self { max_paths: Self::FEW, ..Self::default() }
    }

    /// Returns the path, unless there is no more room.
    pub fn add(&mut self, trail: Trail) -> Option<&Path> {
        if self.paths.len() >= self.max_paths || self.bytes >= Self::MAX_BYTES {
            return None;
        }
        let path = trail.path();
        self.bytes += path.0.iter().map(|step| size_of::<String>() + step.len()).sum::<usize>();
        self.paths.push(path);
        self.paths.last()
    }
}

impl Default for Found {
    fn default() -> Self {
        Self { paths: Vec::new(), max_paths: usize::MAX, bytes: 0 }
    }
}

pub(super) fn position(items: &[Value], step: &str) -> Option<usize> {
    items.iter().enumerate().position(|(index, item)| picks(step, index, item))
}

/// Whether a step is `*`, this item's index, or a `key=value` that names it.
pub(super) fn picks(step: &str, index: usize, item: &Value) -> bool {
    step == "*" || step.parse() == Ok(index) || selects(step, item)
}

/// Whether a step `key=value` names this item. An item of a set has no key, and is named by `=value`.
pub(super) fn selects(step: &str, item: &Value) -> bool {
    let matches = |pair: &str| match pair.split_once('=') {
        Some(("", wanted)) => plain(item) == wanted,
        Some((key, wanted)) => item.get(key).is_some_and(|value| plain(value) == wanted),
        None => false,
    };
    matches(step) || (step.contains(',') && step.split(',').all(matches))
}

/// A value as a step spells it.
pub(super) fn plain(value: &Value) -> std::borrow::Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}
