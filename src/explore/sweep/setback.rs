//! Confines an error or a panic to the point that met it, so that the rest of the sweep goes on. A point is one of the
//! configs that a sweep tries.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;

use super::{Point, Status};
use crate::error::Failure;

/// Why some work on a point gave no result.
#[derive(Clone, Debug)]
pub(super) struct Setback {
    pub status: Status,
    pub reason: String,
    /// An outside tool was missing or broke.
    pub is_of_tool: bool,
}

impl Setback {
    /// Gives the point this status and reason, unless it has failed already.
    pub fn mark(&self, point: &mut Point) {
        if point.status != Status::Failed {
            point.status = self.status;
            point.reason = self.reason.clone();
        }
    }
}

/// Runs `work`. An error that blames the input makes the point invalid. A failed check, a broken tool or a panic makes
/// it failed.
pub(super) fn isolated<R>(work: impl FnOnce() -> Result<R>) -> Result<R, Setback> {
    // Points share only caches, which gain whole entries or none.
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => Ok(result),
        Ok(Err(error)) => {
            let failure = error.downcast_ref::<Failure>();
            let is_refusal = matches!(failure, None | Some(Failure::Input(_)));
            Err(Setback {
                status: if is_refusal { Status::Invalid } else { Status::Failed },
                reason: format!("{error:#}"),
                is_of_tool: matches!(failure, Some(Failure::Tool(_))),
            })
        }
        Err(panic) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let reason = format!("tapegrad met a bug of its own: {}", message.unwrap_or("a panic"));
            Err(Setback { status: Status::Failed, reason, is_of_tool: false })
        }
    }
}
