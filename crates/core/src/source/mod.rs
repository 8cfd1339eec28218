//! What a source declares, and when that becomes a revision.
//!
//! The renderer gives [`select`] a commit or an archive as a [`tree::Tree`], and runs a tool on the files that it names.
//! The fetcher
//! has the objects completed by [`complete`], asks [`order`] whether other Bundles must go first, and stores the result
//! with a [`record::Record`]. From that, [`state`] tells the other services how the source stands.

pub mod allowed;
pub mod chart;
pub mod complete;
pub mod credentials;
mod folder;
mod kustomization;
pub mod mentions;
pub mod oci;
pub mod order;
pub mod range;
pub mod record;
pub mod reference;
pub mod remote_base;
pub mod renderer_api;
pub mod schemas;
pub mod scrub;
pub mod select;
pub mod signers;
pub mod sops;
pub mod source_url;
pub mod state;
pub mod tree;
pub mod upstream;
pub mod variables;

use serde::{Deserialize, Serialize};

use crate::bundle::SourceReason;
use crate::text::line;

/// Why a source gives nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Problem {
    pub reason: SourceReason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: SourceReason, message: impl AsRef<str>) -> Self {
        Self { reason, message: line(message.as_ref(), 1500) }
    }

    pub fn unreachable(message: impl AsRef<str>) -> Self {
        Self::new(SourceReason::Unreachable, message)
    }

    pub fn unauthorized(message: impl AsRef<str>) -> Self {
        Self::new(SourceReason::Unauthorized, message)
    }

    pub fn not_found(message: impl AsRef<str>) -> Self {
        Self::new(SourceReason::NotFound, message)
    }

    pub fn render_failed(message: impl AsRef<str>) -> Self {
        Self::new(SourceReason::RenderFailed, message)
    }

    /// A file cannot be read as YAML or JSON.
    pub fn in_file(file: impl std::fmt::Display, error: &crate::manifest::Error) -> Self {
        Self::render_failed(format!("{file}:{}: {}", error.line, error.cause))
    }

    /// The same problem, with the place where it was met.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.reason, format!("{place}: {}", self.message))
    }
}
