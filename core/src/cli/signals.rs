//! Ctrl-C, SIGTERM and a hang-up.

use super::Exit;
use crate::{AsyncLedger, Error, Stop};
use recoup_process::signals::{TERMINATED, is_ignored};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Turns these signals into a stop, for as long as it lives.
pub struct StopOnSignal(Option<(Handle, JoinHandle<()>)>);

impl StopOnSignal {
    /// Only Ctrl-C shows that a person wants the run to stay stopped. SIGTERM and SIGHUP come with a
    /// shutdown, so after them any watcher resumes the run.
    pub fn new(ledger: &AsyncLedger, on_ctrl_c: Stop) -> Result<Self, Error> {
        let mut signals = listen().map_err(|error| Error::Host(error.into()))?;
        let handle = signals.handle();
        let ledger = ledger.clone();
        let mut first = None;
        let hear = move |signal| {
            // The first signal has ended the steps by now. A process that is still here waits for a ledger
            // that does not answer, so a further signal exits at once.
            if first.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(3) {
                std::process::exit(Exit::Interrupted as i32);
            }
            ledger.stop(if signal == SIGINT { on_ctrl_c } else { Stop::Now });
        };
        Ok(Self(Some((handle, std::thread::spawn(move || signals.forever().for_each(hear))))))
    }
}

fn listen() -> std::io::Result<Signals> {
    let signals = Signals::new([SIGINT])?;
    // Under `nohup` a hang-up stays ignored, for the steps too.
    let terminations = if is_ignored(SIGHUP) { &[SIGTERM][..] } else { &[SIGTERM, SIGHUP] };
    for &signal in terminations {
        signals.add_signal(signal)?;
        signal_hook::flag::register(signal, TERMINATED.clone())?;
    }
    Ok(signals)
}

impl Drop for StopOnSignal {
    fn drop(&mut self) {
        if let Some((signals, thread)) = self.0.take() {
            signals.close();
            _ = thread.join();
        }
    }
}
