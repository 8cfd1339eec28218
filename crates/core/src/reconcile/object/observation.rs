//! An object as it was last seen, by the watch or in a reply.

use crate::kubernetes::object::is_older;
use crate::model::compact::CompactSnapshot;
use crate::model::live::Live;
use crate::protocol::message::Presence;

#[derive(Debug, Clone, PartialEq)]
pub enum Observation {
    Unknown,
    Absent { as_of: String },
    Deleted(CompactSnapshot),
    Present(CompactSnapshot),
    Unreadable(String),
}

impl From<Presence> for Observation {
    fn from(presence: Presence) -> Self {
        match presence {
            Presence::Absent { as_of } => Self::Absent { as_of },
            Presence::Present(snapshot) => Self::Present(CompactSnapshot::new(&snapshot)),
            Presence::Deleted(snapshot) => Self::Deleted(CompactSnapshot::new(&snapshot)),
            Presence::Unreadable(error) => Self::Unreadable(error),
        }
    }
}

impl Observation {
    pub fn resource_version(&self) -> Option<&str> {
        match self {
            Self::Deleted(snapshot) | Self::Present(snapshot) => Some(&snapshot.resource_version),
            Self::Absent { as_of } => Some(as_of),
            Self::Unknown | Self::Unreadable(_) => None,
        }
    }

    pub fn is_present(&self) -> bool {
        matches!(self, Self::Present(_))
    }

    /// Whether this tells more than `known`. The watch and the replies to our writes overtake each other.
    pub fn supersedes(&self, known: &Self) -> bool {
        if let (Some(version), Some(known_version)) = (self.resource_version(), known.resource_version()) {
            let repeats_absence = version == known_version && !known.is_present();
            if is_older(version, known_version) || repeats_absence {
                return false;
            }
        }
        self != known
    }

    /// The object, if it is present.
    pub fn parse(&self) -> Result<Option<Live>, String> {
        match self {
            Self::Present(snapshot) => Live::parse(&snapshot.object()).map(Some).map_err(|error| error.to_string()),
            Self::Unreadable(error) => Err(error.clone()),
            Self::Unknown | Self::Absent { .. } | Self::Deleted(_) => Ok(None),
        }
    }
}
