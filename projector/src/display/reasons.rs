//! Failures and reasons in words. Events hold only the facts, so these can be reworded freely.

use super::{last_line, with_reason};
use crate::types::*;
use std::fmt::{self, Display};

impl Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timeout(limit) => write!(f, "it reached its time limit of {limit}"),
            Self::Stopped => f.write_str("its driver died or was interrupted"),
            Self::OverBudget => f.write_str("it was stopped at the run's cost limit"),
        }
    }
}

impl std::error::Error for Interruption {}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Said(text) => f.write_str(text),
            Self::NotAccepted(critique) => write!(f, "its verifier kept refusing its work: {critique}"),
            Self::Interrupted(why) => why.fmt(f),
            Self::RunEnded => f.write_str("the run ended"),
        }
    }
}

impl Display for RecordedFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            None | Some(Detail::Draft(_) | Detail::Killed) => f.write_str(&self.message),
            Some(Detail::Interrupted(why @ Interruption::Timeout(_))) if self.after_return => {
                write!(f, "{why} (in its verifier)")
            }
            Some(Detail::Interrupted(why)) => why.fmt(f),
            Some(Detail::Engine { engine, reason: Reason::NotAccepted(critique), .. }) => {
                f.write_str(&with_reason(format!("{engine} did not satisfy its verifier"), critique))
            }
            Some(Detail::Engine { engine, ending: Category::Exhausted, reason: Reason::Said(said) })
                if !said.trim().is_empty() =>
            {
                write!(f, "{engine} exhausted: {}", last_line(said))
            }
            Some(Detail::Engine { engine, ending, reason }) => {
                f.write_str(&with_reason(format!("{engine} {ending}"), &reason.to_string()))
            }
        }
    }
}
