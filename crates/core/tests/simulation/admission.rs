//! What admission and validation make of [`Field::Image`].

use trueup_core::kubernetes::api_error::{ApiError, Category, Cause};

use crate::object::{Field, Object};
use crate::simulation::Time;

/// When a webhook pins an image, by appending `@` and the current second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pinning {
    Never,
    AtCreation,
    /// So the same declaration is stored differently over time.
    AtEveryWrite,
}

#[derive(Debug, Clone, Copy)]
pub struct Admission {
    pub pinning: Pinning,
    /// Every declaration then asks for its object to be recreated if need be.
    pub is_image_immutable: bool,
}

/// A value as it was declared.
pub fn unpinned(value: &str) -> &str {
    value.split_once('@').map_or(value, |(declared, _)| declared)
}

impl Admission {
    /// Only an apply restores an object's tracking, and none is accepted over a pinned image that is immutable.
    pub fn lets_tracking_be_restored(self) -> bool {
        !self.is_image_immutable || self.pinning == Pinning::Never
    }

    pub fn admit(self, before: Option<&Object>, mut object: Object, now: Time) -> Result<Object, ApiError> {
        if object.fields.get(&Field::Extra).is_some_and(|extra| extra == crate::rollouts::REFUSED) {
            return Err(ApiError::new(Category::Denied, "data.extra is not allowed"));
        }
        let pins = match self.pinning {
            Pinning::Never => false,
            Pinning::AtCreation => before.is_none(),
            Pinning::AtEveryWrite => true,
        };
        if pins
            && let Some(image) = object.fields.get_mut(&Field::Image)
            && unpinned(image) == image
        {
            *image = format!("{image}@{}", now / 1000);
        }
        if self.is_image_immutable
            && let Some(stored) = before.and_then(|before| before.fields.get(&Field::Image))
            && object.fields.get(&Field::Image) != Some(stored)
        {
            let detail = "field is immutable".into();
            let cause = Cause { field: "data.image".into(), reason: "FieldValueInvalid".into(), detail };
            return Err(ApiError {
                causes: vec![cause],
                ..ApiError::new(Category::Invalid, "data.image is immutable")
            });
        }
        Ok(object)
    }
}
