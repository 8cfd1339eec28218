//! Keeps track of which Bundles depend on which, and finds the cycles among them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::bundle::Dependency;

/// A Bundle's namespace and name.
pub(super) type Name = (String, String);

/// A search for a cycle gives up after so many Bundles, so that one namespace cannot keep the watcher busy.
const MOST_VISITED: usize = 2000;

#[derive(Default)]
pub(super) struct Dependencies {
    needs: BTreeMap<Name, BTreeSet<Name>>,
    needed_by: BTreeMap<Name, BTreeSet<Name>>,
    /// For each Bundle that is on a cycle, the way back to it.
    cycles: BTreeMap<Name, Vec<Name>>,
}

impl Dependencies {
    /// Returns the Bundles whose cycle has changed.
    pub fn set(&mut self, name: &Name, depends_on: &[Dependency]) -> Vec<Name> {
        let targets = depends_on.iter().map(|dependency| dependency.target(&name.0));
        let needs: BTreeSet<Name> = targets.map(|(namespace, name)| (namespace.into(), name.into())).collect();
        if self.needs.get(name).map_or(needs.is_empty(), |known| *known == needs) {
            return Vec::new();
        }
        for target in self.needs.remove(name).unwrap_or_default() {
            if self.needed_by.get_mut(&target).is_some_and(|others| others.remove(name) && others.is_empty()) {
                self.needed_by.remove(&target);
            }
        }
        for target in &needs {
            self.needed_by.entry(target.clone()).or_default().insert(name.clone());
        }
        if !needs.is_empty() {
            self.needs.insert(name.clone(), needs);
        }
        self.review_cycles(name)
    }

    fn review_cycles(&mut self, changed: &Name) -> Vec<Name> {
        let broken = self.cycles.iter().filter(|(_, way)| way.contains(changed)).map(|(name, _)| name.clone());
        let mut suspects: BTreeSet<Name> = broken.collect();
        if self.way_back(changed).is_some() {
            suspects.extend(self.reach(changed).into_keys().cloned());
        }
        let mut affected = Vec::new();
        for name in suspects {
            let way = self.way_back(&name);
            let before = match way.clone() {
                Some(way) => self.cycles.insert(name.clone(), way),
                None => self.cycles.remove(&name),
            };
            if before != way {
                affected.push(name);
            }
        }
        affected
    }

    /// All that a Bundle depends on at any remove, each with the Bundle from which it is reached soonest.
    fn reach<'a>(&'a self, start: &'a Name) -> BTreeMap<&'a Name, &'a Name> {
        let mut reached = BTreeMap::new();
        let mut queue = VecDeque::from([start]);
        while reached.len() < MOST_VISITED
            && let Some(from) = queue.pop_front()
        {
            for to in self.needs.get(from).into_iter().flatten() {
                reached.entry(to).or_insert_with(|| {
                    queue.push_back(to);
                    from
                });
            }
        }
        reached
    }

    fn way_back(&self, start: &Name) -> Option<Vec<Name>> {
        self.needed_by.get(start)?;
        let reached = self.reach(start);
        let mut way = vec![start.clone()];
        let mut at = *reached.get(start)?;
        while at != start {
            way.push(at.clone());
            at = reached.get(at)?;
        }
        way.reverse();
        Some(way)
    }

    pub fn dependents(&self, name: &Name) -> Vec<Name> {
        self.needed_by.get(name).into_iter().flatten().cloned().collect()
    }

    /// The way back to a Bundle. It names no Bundle of another namespace but the first, which this one names itself.
    pub fn cycle(&self, name: &Name) -> Vec<String> {
        let way = self.cycles.get(name).into_iter().flatten().enumerate();
        let shown = |(place, (namespace, other)): (usize, &Name)| {
            if place == 0 || *namespace == name.0 {
                format!("{namespace}/{other}")
            } else {
                "a Bundle elsewhere".into()
            }
        };
        way.map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Name {
        text.split_once('/').map(|(namespace, name)| (namespace.into(), name.into())).unwrap()
    }

    #[test]
    fn a_cycle_is_found_for_its_members_alone_and_ends_with_any_of_its_edges() {
        let mut graph = Dependencies::default();
        let mut set = |bundle: &str, needs: &[&str]| {
            let needs: Vec<_> = needs.iter().map(|name| Dependency { name: (*name).into() }).collect();
            let affected = graph.set(&name(bundle), &needs);
            (affected.len(), graph.cycle(&name("x/a")).join(" > "))
        };
        assert_eq!(set("x/outside", &["a"]), (0, String::new()));
        assert_eq!(set("x/a", &["y/b", "base"]), (0, String::new()));
        assert_eq!(set("y/b", &["c"]), (0, String::new()));
        assert_eq!(set("y/c", &["x/a"]), (3, "y/b > a Bundle elsewhere > x/a".into()));
        assert_eq!(set("y/b", &[]), (3, String::new()));
        assert_eq!(set("x/a", &["a"]), (1, "x/a".into()));
    }
}
