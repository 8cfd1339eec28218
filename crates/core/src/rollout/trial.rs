//! Tries one new declaration by dry runs, with the concessions that applying it would make.
//!
//! An object that the server takes as it is costs one request, and one that is to be recreated two.

use crate::diff::{self, FieldSet};
use crate::kubernetes::api_error::{ApiError, Category};
use crate::kubernetes::object::Document;
use crate::model::declaration::Declaration;
use crate::model::live::Live;
use crate::plan::apply::{Concessions, Plan};
use crate::plan::conflict_search::ConflictSearch;
use crate::plan::reason::{Reason, UnknownField};
use crate::plan::recreate::{self, Refused, Verdict};
use crate::protocol::message::Write;

#[derive(Debug, Clone, Default)]
pub struct Trial {
    /// With which the plan is to be made.
    pub concessions: Concessions,
    request: Request,
}

#[derive(Debug, Clone, Default)]
enum Request {
    #[default]
    Apply,
    Patch(Box<ConflictSearch>),
    /// With the refusal of the update.
    Create(Box<ApiError>),
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub declaration: &'a Declaration,
    pub plan: &'a Plan<'a>,
    pub live: Option<&'a Live>,
    /// The fields of the declaration before.
    pub previous_fields: Option<&'a FieldSet>,
    pub bundle_uid: &'a str,
}

pub enum Next {
    Try(Trial),
    Accepted { changes_object: bool },
    Refused(Reason, Box<ApiError>),
}

impl Trial {
    pub fn write(&self, Subject { plan, live, .. }: Subject) -> Write {
        match (&self.request, live) {
            (Request::Patch(search), Some(live)) => {
                Write::Patch(Document::new(&diff::patch(&live.object, &search.attempt())))
            }
            (Request::Create(_), Some(live)) => Write::Create(Document::new(&recreate::trial(plan, live))),
            _ => Write::Apply(Document::new(&plan.body())),
        }
    }

    pub fn accepted(self, reply: &Live, Subject { plan, live, .. }: Subject) -> Next {
        let changes = |live: &Live| plan.is_tracked || !live.changed_in(reply).is_empty();
        Next::Accepted { changes_object: !matches!(self.request, Request::Apply) || live.is_none_or(changes) }
    }

    pub fn refused(self, error: ApiError, subject: Subject) -> Next {
        let Subject { declaration, plan, live, previous_fields, bundle_uid } = subject;
        let Self { concessions, request } = self;
        let Some(live) = live else { return refusal(error, declaration) };
        let next = |concessions, request| Next::Try(Self { concessions, request });
        let may_be_immutable = error.category == Category::Invalid || error.calls_immutable();
        match request {
            Request::Create(update) if recreate::is_valid(&error, plan, live) => {
                let refused = Refused { declaration, live, bundle_uid, error: &update, is_new_declaration: true };
                match recreate::verdict(refused) {
                    Verdict::Recreate => Next::Accepted { changes_object: true },
                    Verdict::Refuse(reason) => Next::Refused(reason, update),
                }
            }
            Request::Create(_) => refusal(error, declaration),
            // Applying begins by moving the entries of `managedFields` to a version that is served.
            _ if error.is_version_gone() => Next::Accepted { changes_object: true },
            Request::Apply if may_be_immutable && declaration.recreate && declaration.deletable => {
                next(concessions, Request::Create(Box::new(error)))
            }
            Request::Apply
                if matches!(error.category, Category::Invalid | Category::Denied)
                    && let Some(carried) = plan.carry_unchanged(live, &error) =>
            {
                next(carried, Request::Apply)
            }
            Request::Apply if error.category == Category::Invalid => {
                let rewrite = plan.rewrite(live, previous_fields);
                let search = ConflictSearch::new(live, plan, (rewrite.target, rewrite.declared), None, error);
                next(concessions, Request::Patch(Box::new(search)))
            }
            Request::Apply if !may_be_immutable => refusal(error, declaration),
            Request::Apply => give_up_or_create(concessions, error, live, subject),
            Request::Patch(mut search) => {
                if search.refused(&error) {
                    return next(concessions, Request::Patch(search));
                }
                give_up_or_create(concessions, search.error, live, subject)
            }
        }
    }
}

fn give_up_or_create(concessions: Concessions, error: ApiError, live: &Live, subject: Subject) -> Next {
    Next::Try(match subject.plan.give_up_retired(live, subject.previous_fields, &error) {
        Some(concessions) => Trial { concessions, request: Request::Apply },
        None => Trial { concessions, request: Request::Create(Box::new(error)) },
    })
}

fn refusal(error: ApiError, declaration: &Declaration) -> Next {
    Next::Refused(reason_for(&error, declaration), Box::new(error))
}

/// How the refusal of a whole object is worded.
pub fn reason_for(error: &ApiError, declaration: &Declaration) -> Reason {
    let key = &declaration.key;
    let message = error.message.clone();
    match error.category {
        Category::UnknownField => {
            Reason::UnknownField(Box::new(UnknownField { kind: key.kind.clone(), fields: message }))
        }
        Category::NoNamespace => Reason::AwaitingNamespace(key.namespace.clone()),
        Category::Forbidden => Reason::Forbidden(message),
        Category::Unavailable | Category::Conflict => Reason::RequestFailed(message),
        _ if error.is_owner_gone() => Reason::OwnerGone(message),
        _ => Reason::Refused(message),
    }
}
