//! Refuses a `dependsOn` that leads back to its Bundle.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{bail, ensure};
use trueup_core::bundle::Dependency;
use trueup_core::plan::reason::Reason;

use crate::Handle;

/// The services find a cycle through more Bundles than this, or through one that the user may not read.
const MOST_READ: usize = 100;

pub async fn check_dependencies(handle: &Handle, depends_on: &[Dependency]) -> anyhow::Result<()> {
    for dependency in depends_on {
        let (namespace, name) = dependency.target(&handle.namespace);
        let is_name = Handle::check_name(namespace).and(Handle::check_name(name)).is_ok();
        ensure!(is_name, "{:?} names no Bundle; write NAME, or NAMESPACE/NAME", dependency.name);
    }
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(Vec::new(), handle.namespace.clone(), depends_on.to_vec())]);
    while let Some((way, own_namespace, depends_on)) = queue.pop_front() {
        for dependency in &depends_on {
            let (namespace, name) = dependency.target(&own_namespace);
            let other = Handle { namespace: namespace.into(), name: name.into(), ..handle.clone() };
            let way = [&way[..], &[other.to_string()]].concat();
            if other.to_string() == handle.to_string() {
                bail!("{}", Reason::DependencyCycle(way));
            }
            if seen.len() < MOST_READ
                && seen.insert(other.to_string())
                && let Ok(Some(bundle)) = other.find().await
            {
                queue.push_back((way, other.namespace, bundle.spec.options.depends_on));
            }
        }
    }
    Ok(())
}
