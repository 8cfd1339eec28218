//! Takes the live value of each field that trueup still owns.
//!
//! Whoever changes a field takes it from its owners. So a field that trueup owns is as the server stored it for trueup,
//! whatever admission would make of the declaration today.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::fields::{FieldSet, Keying};
use super::mask::Mask;
use super::owners::{Owner, Owners};
use crate::kubernetes::object::items;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rewriting {
    /// The body of an apply, which must go on naming the same fields, each once.
    Request,
    /// A whole object, such as the reply to a dry run.
    Object,
}

/// Gives `value` the live values of trueup's fields, except of those that `except` reaches.
pub(crate) fn keep_owned(value: &mut Value, live: &Value, owners: &Owners, except: &Mask, rewriting: Rewriting) {
    let ours = owners.union(Owner::is_trueup);
    let others = owners.union(|owner| !owner.is_trueup());
    Place { live, ours: &ours, others: &others, except: except.clone(), rewriting }.rewrite(value);
}

struct Place<'a> {
    live: &'a Value,
    ours: &'a FieldSet,
    others: &'a FieldSet,
    except: Mask<'a>,
    rewriting: Rewriting,
}

impl Place<'_> {
    fn rewrite(&self, value: &mut Value) {
        if self.except.covers() {
            return;
        }
        match (value, &self.ours.keying) {
            (Value::Object(fields), _) => {
                for (name, ours) in &self.ours.fields {
                    let others = self.others.field(name);
                    let inner =
                        Place { live: &self.live[name], ours, others, except: self.except.field(name), ..*self };
                    if ours.has_parts() {
                        if let Some(value) = fields.get_mut(name) {
                            inner.rewrite(value);
                        }
                    } else if inner.except.is_empty() && !others.has_parts() {
                        inner.take_leaf(name, fields);
                    }
                }
            }
            (Value::Array(list), Some(keying)) => self.rewrite_list(list, keying),
            _ => {}
        }
    }

    fn take_leaf(&self, name: &str, fields: &mut Map<String, Value>) {
        match self.rewriting {
            Rewriting::Object if self.live.is_null() => {
                fields.remove(name);
            }
            Rewriting::Object => {
                fields.insert(name.into(), self.live.clone());
            }
            Rewriting::Request => {
                // What is in a map that was declared empty is a default, or somebody else's.
                if let Some(declared) = fields.get_mut(name)
                    && !self.live.is_null()
                    && !declared.as_object().is_some_and(Map::is_empty)
                {
                    *declared = self.live.clone();
                }
            }
        }
    }

    fn rewrite_list(&self, list: &mut Vec<Value>, keying: &Keying) {
        let live: Vec<&Value> = items(self.live).iter().collect();
        let mut copies: HashMap<String, Vec<&Value>> = HashMap::new();
        for item in &live {
            copies.entry(keying.id(item)).or_default().push(item);
        }
        let mut repeated = Vec::new();
        let pairs = keying.pair(list, &live);
        for (index, (item, found)) in list.iter_mut().zip(pairs).enumerate() {
            let Some(found) = found else { continue };
            let id = keying.id(live[found]);
            let except = self.except.item(index, live[found]);
            let inner =
                Place { live: live[found], ours: self.ours.item(&id), others: self.others.item(&id), except, ..*self };
            inner.rewrite(item);
            if !inner.ours.is_empty() && inner.others.is_empty() {
                repeated.extend(copies.remove(&id).into_iter().flatten().skip(1).cloned());
            }
        }
        // Nobody owns the copy of an item that admission has made.
        if self.rewriting == Rewriting::Object {
            list.append(&mut repeated);
        }
    }
}
