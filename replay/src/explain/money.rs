//! The facts behind reservations, stops for cost, and what pools have said.

use super::basis::Reader;
use recoup_projector::{Bar, Event, Label, Need, StepPath, display};

impl Reader<'_> {
    /// `None` means that the event is about something else.
    pub fn read_money(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::Reserved { step, need, pools, .. } => {
                self.need(step, *need);
                self.cost();
                if self.state.reserved().0 > 0 {
                    self.basis.fact(format!("reserved for running work: {}", self.state.reserved()), &[]);
                }
                if !pools.is_empty() {
                    self.basis.fact(format!("it has a place in {}", display::list(pools)), &[self.seq]);
                }
            }
            Event::Forfeited { step, .. } => {
                self.basis.fact("it was cut off before it reported a cost", &[self.seq]);
                self.need(step, self.step(step)?.reservation.as_ref()?.need);
                self.basis.unless("a cost that it reported while it ran");
            }
            Event::Overspent { .. } | Event::StoppedForCost { .. } => {
                self.cost();
                self.basis.unless("a higher cost limit, or an irreversible step");
            }
            Event::PoolAwaited { pool, bar, .. } => self.barred(pool, *bar),
            Event::PoolKept { pool, kept, .. } => {
                self.basis.fact(format!("{pool} said that it has {kept}"), &[self.seq])
            }
            _ => return None,
        }
        Some(())
    }

    pub fn need(&mut self, path: &StepPath, need: Need) {
        match need {
            Need::Declared(cost) => {
                self.basis.fact(format!("it declares a cost of {cost}"), &self.sources.step(path).declared)
            }
            Need::Estimated(cost) => self.basis.fact(
                format!("it declares no cost, and the most that steps like it have cost is {cost}"),
                &self.sources.charges,
            ),
            Need::Unknown => self.basis.fact("it declares no cost, and no step like it has run", &[]),
        }
    }

    pub fn barred(&mut self, pool: &Label, bar: Bar) {
        self.basis.fact(display::barred(pool, bar), &[self.seq]);
        self.basis.unless(match bar {
            Bar::Busy => format!("room in {pool}"),
            Bar::Spent { .. } | Bar::TooLarge { .. } => {
                format!("a higher limit, from `recoup pool set {pool} --cost`")
            }
            Bar::Closed { .. } => format!("`recoup pool open {pool}`"),
        });
    }
}
