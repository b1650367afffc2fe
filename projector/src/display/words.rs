//! The words for rungs, completions, endings and responses.

use super::{gist, list};
use crate::{Completion, Ending, Rung, types::*};
use std::fmt::{self, Display};

impl Display for Rung {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tier { tier, of, .. } => write!(f, "tier {tier}/{of}"),
            Self::Parked => f.write_str("parked"),
        }
    }
}

impl Display for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ran | Self::Waited => "completed",
            Self::Gap => "skipped, since a person accepted the gap",
            Self::Confirmed => "completed, as confirmed",
            Self::Approved => "approved",
            Self::Reused => "completed, since another step had done the same work",
            Self::Unheard => "completed with no message, since its timeout passed",
            Self::Skipped => "skipped, since its `when` is false",
            Self::GaveUp => "left as a gap",
            Self::Declined => "declined",
            Self::Withheld => "not run, since something that it needs was declined",
            Self::Answered => "answered",
            Self::Kept => "completed, since its earlier work stands",
        })
    }
}

impl Display for Reopening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Round => "it has sent its work back",
            Self::Unfinished => "the earlier run did not finish it",
            Self::Named => "the rerun starts from it",
            Self::Depends => "it depends on the step that the rerun starts from",
            Self::Undone => "its work was undone",
            Self::HalfUndone => "its compensation did not finish",
            Self::Rejected => "the earlier run was rejected",
            Self::Restarted => "its sub-workflow has started over",
            Self::OtherInputs => "it is now given other inputs",
        })
    }
}

impl Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed { .. } => f.write_str("completed"),
            Self::Rejected { by } => write!(f, "rejected by {}", gist(by)),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled { by: None } => f.write_str("cancelled by an operator"),
            Self::Cancelled { by: Some(by) } => write!(f, "cancelled by {}", gist(by)),
            Self::Failed => f.write_str("failed"),
        }
    }
}

/// Shows the names of provided data, never its values.
impl Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| format!("\"{}\"", gist(&text.replace('\n', " ")));
        let names = list(&self.data().iter().map(|datum| &datum.name).collect::<Vec<_>>());
        write!(f, "{}", self.offer())?;
        match self {
            Self::Provide(_) | Self::Fill { .. } => write!(f, " {names}"),
            Self::Instruct(text) => write!(f, " {}", quoted(text)),
            Self::Fixed { text, data, instruction } => {
                write!(f, " {}", quoted(text))?;
                if !data.is_empty() {
                    write!(f, " with {names}")?;
                }
                if let Some(text) = instruction {
                    write!(f, " and the instruction {}", quoted(text))?;
                }
                Ok(())
            }
            Self::Grant(limit) => write!(f, " {limit}"),
            Self::Retry
            | Self::AcceptGap
            | Self::Confirm(_)
            | Self::Approve
            | Self::Reject
            | Self::Decline => Ok(()),
        }
    }
}

impl Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The word comes before the name, where no claim can put it.
        let how = match self.proof {
            Proof::Claim => "by",
            Proof::Token => "checked as",
            Proof::Link => "through",
        };
        write!(f, "{}, {how} {}", self.response, gist(&self.by))?;
        if let Some(note) = &self.note {
            write!(f, " ({})", gist(&note.replace('\n', " ")))?;
        }
        Ok(())
    }
}
