//! Gates: what they offer, how they climb, and how people hear of them.
//!
//! From "Gates" in `docs/rules.md`: the tier that a gate opens on (`open_gate`, `next_rung`), which responses
//! it offers (`offers`), when it climbs (`climb`), and how often a notification is tried
//! (`record_notification_result`).

use super::{Decision, RuleResult};
use crate::{About, Cause, Event, Fate, GateState, Refusal, Rung, types::*};

/// How often a notification is tried.
pub const NOTIFICATION_TRIES: u32 = 12;

/// A tier's wait normally starts once its notification has gone out. A broken notifier would then keep the
/// gate from ever reaching the next tier, so the wait also starts after this many failures.
const TRIES_BEFORE_THE_WAIT: u32 = 3;

/// The wait that a notification's backoff doubles from.
const NOTIFICATION_BACKOFF: Span = Span::seconds(1);

/// While other steps are at work, a failure's first notification waits this long for gates that fail alike.
const GATHERING: Span = Span::seconds(5);

/// Work in doubt may have landed, so it is repeated only after `fixed`, by which a person says that it did
/// not.
const OFFERS_IN_DOUBT: [Offer; 3] = [Offer::Confirm, Offer::Fixed, Offer::Reject];

impl GateState {
    /// Until when a driver whose pass is under way holds its notification back, if it does.
    pub fn gathers_until(&self) -> Option<Time> {
        self.likeness.filter(|_| self.notification.tries == 0).map(|_| self.since + GATHERING)
    }

    /// What may be answered now. A gate in doubt that rules 1 opened offered more.
    pub fn on_offer(&self) -> &[Offer] {
        if self.diagnosis == Diagnosis::InDoubt { &OFFERS_IN_DOUBT } else { &self.offers }
    }
}

impl Decision<'_> {
    pub(super) fn open_gate(&mut self, path: &StepPath, diagnosis: Diagnosis, cause: Cause) {
        if self.is_final(path, diagnosis) {
            return self.make_final(path, diagnosis, cause);
        }
        let parks = cause.asks() || matches!(cause, Cause::Breaker | Cause::PassesSpent { .. });
        let rung = if parks { Rung::Parked } else { self.next_rung(path) };
        let gate = self.next_gate();
        let offers = self.offers(path, diagnosis);
        self.emit(Event::GateOpened { gate, step: path.clone(), diagnosis, cause, rung, offers });
    }

    /// The diagnosis decides what may be answered.
    fn offers(&self, path: &StepPath, diagnosis: Diagnosis) -> Vec<Offer> {
        use Offer::*;
        let optional = self.step(path).spec.optional;
        let (mut offers, may_skip) = match diagnosis {
            Diagnosis::InDoubt => return OFFERS_IN_DOUBT.into(),
            Diagnosis::Diverged => return self.offers_when_diverged(path),
            Diagnosis::Transient => (vec![Retry, Provide, Instruct, Fixed], optional),
            // A receive can be told nothing, but a message may have come since.
            Diagnosis::DataGap if self.step(path).spec.kind.topic().is_some() => (vec![Provide, Fixed], true),
            Diagnosis::DataGap => (vec![Provide, Instruct], true),
            Diagnosis::Deterministic | Diagnosis::Timeout => (vec![Provide, Instruct, Fixed], optional),
            Diagnosis::Approval => return self.offers_at_approval(path),
            Diagnosis::OverBudget => (vec![Grant], false),
            Diagnosis::Exception => (vec![Retry, Fixed], false),
        };
        if may_skip {
            offers.push(AcceptGap);
        }
        offers.push(Reject);
        offers
    }

    /// The step's next unused tier. A step that has parked once parks from then on.
    pub(super) fn next_rung(&self, path: &StepPath) -> Rung {
        let step = self.step(path);
        let tier = step.escalations + 1;
        let of = step.allowance.escalations;
        if step.has_parked || tier > of {
            return Rung::Parked;
        }
        let wait = self.state.tier_for(Rung::Tier { tier, of, wait: Span::default() }).wait;
        Rung::Tier { tier, of, wait }
    }

    /// A gate climbs one tier at a time, and only after its notification went out or kept failing, so that
    /// no tier is used up before anyone could hear of it.
    pub(super) fn climb(&mut self, number: u32) -> RuleResult {
        let gate = self.state.gates.get(&number).ok_or(Refusal::CannotClimb)?;
        let due = gate.climb_due().ok_or(Refusal::CannotClimb)?;
        self.check_due(due)?;
        self.emit(Event::GateClimbed { gate: number, rung: self.next_rung(&gate.step) });
        Ok(())
    }

    pub(super) fn start_notification(&mut self, about: About, sender: &Lease) -> RuleResult {
        let open = match about {
            About::Gate(gate) => self.state.gates.get(&gate).is_some_and(|gate| gate.fate == Fate::Open),
            About::End => true,
        };
        let notification =
            self.state.notification(about).filter(|notification| open && notification.sender.is_none());
        let notification = notification.ok_or(Refusal::NoNotificationOwed)?;
        self.check_due(notification.due.ok_or(Refusal::NoNotificationOwed)?)?;
        for (about, tries) in self.sharing(about, None) {
            self.emit(Event::SignalStarted { about, sender: sender.clone(), attempt: tries + 1 });
        }
        Ok(())
    }

    /// A notification and those that go out as one with it, if they have this `sender`. Each comes with its tries.
    fn sharing(&self, about: About, sender: Option<&Lease>) -> Vec<(About, u32)> {
        let others = match about {
            About::Gate(gate) if !self.under_rules_1 => self.state.alike(gate),
            _ => Vec::new(),
        };
        let with_tries = |about| {
            let notification = self.state.notification(about)?;
            (notification.sender.as_ref() == sender).then_some((about, notification.tries))
        };
        std::iter::once(about).chain(others.into_iter().map(About::Gate)).filter_map(with_tries).collect()
    }

    pub(super) fn record_notification_result(
        &mut self,
        about: About,
        sender: &Lease,
        error: Option<&str>,
    ) -> RuleResult {
        let sent = self.sharing(about, Some(sender));
        if sent.first().is_none_or(|(first, _)| *first != about) {
            return Err(Refusal::NoNotificationOwed);
        }
        for (about, tries) in sent {
            match error {
                None => self.emit(Event::SignalSent { about }),
                Some(error) => self.fail_notification(about, tries, error),
            }
        }
        Ok(())
    }

    fn fail_notification(&mut self, about: About, tries: u32, error: &str) {
        let again = (tries < NOTIFICATION_TRIES).then(|| self.notification_backoff(tries));
        self.emit(Event::SignalFailed { about, error: error.to_owned(), again });
        if let About::Gate(number) = about
            && tries == TRIES_BEFORE_THE_WAIT
        {
            let gate = &self.state.gates[&number];
            if gate.notification_due().is_some() && gate.rung != Rung::Parked {
                self.emit(Event::WaitStarted { gate: number });
            }
        }
    }

    /// A run's shorter backoff applies to the first tries only. If it applied to all, one short outage of
    /// the notifier could use them all up.
    fn notification_backoff(&self, tries: u32) -> Span {
        let own = self.state.setup.budget.backoff.min(NOTIFICATION_BACKOFF);
        self.backoff("", if tries < TRIES_BEFORE_THE_WAIT { own } else { NOTIFICATION_BACKOFF }, tries)
    }
}
