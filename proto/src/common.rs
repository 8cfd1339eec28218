//! The types that several messages share.

use bytes::Bytes;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey, Resource};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::live::Snapshot;

use crate::v1;
use crate::wire::Malformed;

/// Converts both ways between two structs that have the same fields.
macro_rules! same_fields {
    ($name:ident { $($field:ident),* }) => {
        impl From<$name> for v1::$name {
            fn from($name { $($field),* }: $name) -> Self {
                Self { $($field),* }
            }
        }

        impl From<v1::$name> for $name {
            fn from(v1::$name { $($field),* }: v1::$name) -> Self {
                Self { $($field),* }
            }
        }
    };
}
pub(crate) use same_fields;

same_fields!(BundleId { namespace, name, uid });
same_fields!(ObjectKey { group, kind, namespace, name });
same_fields!(Gvk { group, kind, version });

impl From<Resource> for v1::Resource {
    fn from(Resource { gvk, plural, namespaced }: Resource) -> Self {
        Self { gvk: Some(gvk.into()), plural, namespaced }
    }
}

impl TryFrom<v1::Resource> for Resource {
    type Error = Malformed;

    fn try_from(v1::Resource { gvk, plural, namespaced }: v1::Resource) -> Result<Self, Malformed> {
        Ok(Self { gvk: required(gvk, "kind")?.into(), plural, namespaced })
    }
}

impl From<Snapshot> for v1::Snapshot {
    fn from(Snapshot { resource_version, object }: Snapshot) -> Self {
        Self { resource_version, object: object.0 }
    }
}

impl From<v1::Snapshot> for Snapshot {
    fn from(v1::Snapshot { resource_version, object }: v1::Snapshot) -> Self {
        Self { resource_version, object: kept(&object) }
    }
}

/// A copy, since a slice would keep all of its message in memory.
pub(crate) fn kept(bytes: &Bytes) -> Document {
    Document(Bytes::copy_from_slice(bytes))
}

pub(crate) fn required<T>(field: Option<T>, name: &'static str) -> Result<T, Malformed> {
    field.ok_or(Malformed::Missing(name))
}

pub(crate) fn each<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}
