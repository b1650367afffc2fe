//! How a step fails, and how a run's body is told to leave.

use recoup_common::LONGEST_LOG;
use recoup_common::text::{Secrets, signature, tail};
use recoup_ledger::{Declined, Error, Log, StepFailed};
use recoup_projector::Refusal;
use recoup_projector::display::without_colours;
use recoup_projector::{self as rules, Detail, FailureKind, Interruption, Signature, Span, StepPath};

/// The history keeps this much of a message. The iteration's log has more.
const LONGEST_MESSAGE: usize = 1500;
const LONGEST_TOKEN: usize = 200;

/// Why an attempt failed. Any error converts into a transient one with `?`, except that a misuse of
/// recoup itself is deterministic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure(Box<Parts>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Parts {
    facts: rules::RecordedFailure,
    /// How the process ended, such as `exit 1`.
    ending: String,
    trace: Option<String>,
}

impl Failure {
    /// A failure of any kind.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        let facts =
            rules::RecordedFailure { kind, message: message.into(), ..rules::RecordedFailure::default() };
        Self::of(facts)
    }

    fn of(facts: rules::RecordedFailure) -> Self {
        Self(Box::new(Parts { facts, ending: String::new(), trace: None }))
    }

    /// It may pass if it is tried again.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    /// A service that it needs is down, busy or out of quota for now. The step waits, and spends no attempt.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    /// It would fail the same way again, so a person is asked at once.
    pub fn deterministic(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Deterministic, message)
    }

    /// What a verifier says against a value. The next iteration is given it.
    pub fn critique(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Critique, message)
    }

    /// The input lacks these named values. A person is asked at once, and cannot just retry.
    pub fn data_gap(missing: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(FailureKind::DataGap, "").missing(missing)
    }

    /// The names that the input lacks.
    pub fn missing(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.facts.missing = names.into_iter().map(Into::into).collect();
        self
    }

    /// What people read.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.0.facts.message = message.into();
        self
    }

    /// The next attempt waits at least this long, and the breaker knows that time may mend it.
    /// [`parse_retry_after`](recoup_common::text::parse_retry_after) reads a `Retry-After` header.
    pub fn retry_after(mut self, wait: impl Into<Span>) -> Self {
        self.0.facts.retry_after = Some(wait.into());
        self
    }

    /// What the breaker compares. The default is the end of the message, less what varies.
    pub fn signature(mut self, signature: impl Into<String>) -> Self {
        self.0.facts.signature = Some(Signature(signature.into()));
        self
    }

    /// A token that differs when the outside has changed, so that the breaker does not trip.
    pub fn state(mut self, token: impl Into<String>) -> Self {
        self.0.facts.state = Some(token.into());
        self
    }

    /// Whether the work landed. Only `false` lets an irreversible step be retried.
    pub fn committed(mut self, committed: bool) -> Self {
        self.0.facts.committed = Some(committed);
        self
    }

    /// How the failing process ended, such as `exit 1`. It goes in the message and the signature.
    pub fn ending(mut self, ending: impl Into<String>) -> Self {
        self.0.ending = ending.into();
        self
    }

    /// Its process was killed. Unless it had reported a cost, all that it reserved counts as spent.
    pub fn killed(mut self) -> Self {
        self.0.facts.detail = Some(Detail::Killed);
        self
    }

    /// Where it came from, such as a traceback. It goes in the log, and not in the signature.
    pub fn trace(mut self, trace: impl Into<String>) -> Self {
        self.0.trace = Some(trace.into());
        self
    }

    /// What it reports so far.
    pub fn facts(&self) -> &rules::RecordedFailure {
        &self.0.facts
    }

    /// The same, of another kind.
    pub fn recast(mut self, kind: FailureKind) -> Self {
        self.0.facts.kind = kind;
        self
    }

    /// As it is recorded: masked, signed and cut to size. What is cut goes to the log.
    pub fn record(self, step: &StepPath, secrets: &Secrets, log: &mut Log) -> rules::RecordedFailure {
        let Parts { mut facts, ending, trace } = *self.0;
        if let Some(trace) = trace {
            log.stderr = tail(&secrets.mask(&trace), LONGEST_LOG).to_owned();
        }
        let text = secrets.mask(&without_colours(&facts.to_string()));
        let text = tail(&text, LONGEST_LOG);
        match facts.kind {
            FailureKind::Critique => log.critique = text.to_owned(),
            _ if log.stderr.is_empty() && ending.is_empty() => log.stderr = text.to_owned(),
            _ => {}
        }
        let token = |token: &str| match secrets.mask(token) {
            long if long.len() > LONGEST_TOKEN => rules::Digest::of([long]).to_string(),
            short => short,
        };
        facts.missing = facts.missing.iter().take(100).filter_map(|name| providable(&token(name))).collect();
        facts.state = facts.state.as_deref().map(token);
        let gap = format!("missing {}", facts.missing.join(", "));
        let said = if text.trim().is_empty() && !facts.missing.is_empty() { &gap } else { text };
        facts.signature = Some(match &facts.signature {
            Some(own) => Signature(token(&own.0)),
            None => signature(step.as_str(), &ending, said),
        });
        if matches!(facts.detail, None | Some(Detail::Killed)) {
            facts.message = shorten(text, &ending);
        }
        facts
    }

    /// As the error of a notification or a compensation is recorded.
    pub fn into_error(self, secrets: &Secrets) -> String {
        shorten(&secrets.mask(&without_colours(&self.0.facts.to_string())), &self.0.ending)
    }

    /// A panic, which is transient.
    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::transient(format!("panicked: {}", text.unwrap_or("with no message")))
    }
}

/// A missing value's name in a form that `provide` takes, or the gap could never be filled.
fn providable(name: &str) -> Option<String> {
    let fits = |c: char| rules::check_name(&format!("_{c}")).is_ok();
    let words = name.split(|c| !fits(c)).skip_while(|word| word.trim_matches(['.', '-']).is_empty());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    Some(name.trim_start_matches(['.', '-']).to_owned()).filter(|name| !name.is_empty())
}

fn shorten(message: &str, ending: &str) -> String {
    let mark = if message.len() > LONGEST_MESSAGE { "… " } else { "" };
    let text = format!("{mark}{}", tail(message, LONGEST_MESSAGE).trim());
    match (text.as_str(), ending) {
        (text, "") | ("", text) => text.to_owned(),
        (text, ending) => format!("{text} ({ending})"),
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        if let Some(interruption) = error.downcast_ref::<Interruption>() {
            return Self::of((*interruption).into());
        }
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        let message = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
        if error.downcast_ref().is_some_and(Error::is_misuse) {
            Self::deterministic(message)
        } else {
            Self::transient(message)
        }
    }
}

/// Why a step gave no artifact. Pass it up with `?`: whoever drives the run knows what to do.
///
/// Any error converts into one with `?`. The run then stops, and can be resumed.
#[derive(Debug)]
pub enum Halt {
    /// The step waits for a person, a message or a later time.
    Waiting,
    /// The sub-workflow's generation has failed.
    GenerationOver,
    /// The run has ended or was rejected, or this process is stopping.
    Leaving,
    /// Something outside any step went wrong.
    Error(Error),
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into().downcast().map_or_else(Error::Host, |own| *own))
    }
}

impl Halt {
    /// Catches the final failure of a step that does not escalate. Any other halt is given back, to pass up.
    pub fn into_failed(self) -> Result<StepFailed, Self> {
        match self {
            Self::Error(Error::StepFailed(failed)) => Ok(*failed),
            other => Err(other),
        }
    }

    /// Catches the decline of an approval. Any other halt is given back, to pass up.
    pub fn into_declined(self) -> Result<Declined, Self> {
        match self {
            Self::Error(Error::Declined(declined)) => Ok(*declined),
            other => Err(other),
        }
    }
}

/// The refusals that are part of a run's ordinary course.
pub fn halt(error: Error) -> Halt {
    match error {
        Error::Refused(Refusal::AtGate(_)) => Halt::Waiting,
        Error::Refused(Refusal::GenerationOver(_)) => Halt::GenerationOver,
        Error::Refused(Refusal::Ended(_)) => Halt::Leaving,
        error => Halt::Error(error),
    }
}

pub fn left_behind(step: &StepPath) -> Error {
    Error::Invalid(format!(
        "the host finished, but the step {step} has started and not completed; \
         pass each step's halt up and drop no step that runs, or if that step was removed, put it back or cancel the run"
    ))
}

/// An ending that overtakes a command is no error: the driver's next look sees it.
pub fn unless_ended<T>(result: Result<T, Error>) -> Result<(), Error> {
    match result {
        Ok(_) | Err(Error::Refused(Refusal::Ended(_))) => Ok(()),
        Err(error) => Err(error),
    }
}
