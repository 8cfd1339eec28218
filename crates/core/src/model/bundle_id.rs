//! The identity of a Bundle, and the partition that it belongs to.

use std::fmt;

use sha2::{Digest, Sha256};

pub const PARTITIONS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BundleId {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl BundleId {
    /// The partition depends on the name and not the uid, so a Bundle that is deleted and made again stays with one differ.
    pub fn partition(&self) -> usize {
        usize::from(Sha256::digest(self.to_string())[0]) % PARTITIONS
    }
}

impl fmt::Display for BundleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
