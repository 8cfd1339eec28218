//! The numbers in the summary of a preview.

use std::fmt;

use trueup_client::preview::Previewed;

use super::Sort;

pub struct Counts([usize; Sort::Other as usize + 1]);

impl Counts {
    pub fn of(objects: &[Previewed]) -> Self {
        let mut counts = Self(Default::default());
        for object in objects {
            counts.0[Sort::of(object) as usize] += 1;
        }
        counts
    }

    fn sum(&self, sorts: &[Sort]) -> usize {
        sorts.iter().map(|sort| self.0[*sort as usize]).sum()
    }

    pub fn differs(&self) -> bool {
        self.0.iter().sum::<usize>() > self.sum(&[Sort::Keep, Sort::Other])
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let create = self.sum(&[Sort::Create, Sort::Recreate]);
        let change = self.sum(&[Sort::Change, Sort::Restart]);
        let delete = self.sum(&[Sort::Delete, Sort::Recreate]);
        write!(f, "{create} to create, {change} to change, {delete} to delete")?;
        let others = [
            (Sort::HandOver, "to hand over"),
            (Sort::HeldBack, "held back"),
            (Sort::Blocked, "that cannot be applied"),
            (Sort::Restart, "to restart"),
            (Sort::Hook, "to run"),
        ];
        for (sort, words) in others {
            match self.sum(&[sort]) {
                0 => {}
                count => write!(f, ", {count} {words}")?,
            }
        }
        Ok(())
    }
}
