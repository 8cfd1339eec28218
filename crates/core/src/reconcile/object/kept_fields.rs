//! Follows the fields that have left a declaration, and that stay because another manager applies them too.
//!
//! Once trueup no longer owns such a field, nothing on the object tells it from one that the other manager has added.

use crate::bundle::{Facts, KeptField};
use crate::diff::Path;
use crate::model::live::Live;

/// For each object. The status has each twice.
const MOST: usize = 10;
const LONGEST_PATH: usize = 300;

pub fn remember(facts: &mut Facts, live: &Live, paths: &[Path]) {
    for path in paths.iter().take(MOST) {
        let owners = live.owners.owning(&live.object, path);
        let Some(holder) = owners.iter().find(|owner| owner.is_controller() && owner.applies) else { continue };
        let kept = KeptField { path: path.pointer(), manager: holder.manager.clone() };
        if facts.kept_fields.len() < MOST && kept.path.len() <= LONGEST_PATH && !facts.kept_fields.contains(&kept) {
            facts.kept_fields.push(kept);
        }
    }
}

/// Forgets those that are gone or declared again, and returns those whose holders are all superseded by now.
pub fn review(facts: &mut Facts, live: &Live) -> Vec<Path> {
    let mut superseded = Vec::new();
    facts.kept_fields.retain(|kept| {
        let path = Path::parse(&kept.path);
        let owners = live.owners.owning(&live.object, &path);
        let stays =
            owners.iter().any(|owner| owner.manager == kept.manager) && !owners.iter().any(|owner| owner.is_trueup());
        if stays && !owners.iter().any(|owner| owner.is_controller() && owner.applies) {
            superseded.push(path);
        }
        stays
    });
    superseded
}
