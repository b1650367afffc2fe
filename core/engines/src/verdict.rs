//! Asking a job's verifier, be it a program or a host's function.

use crate::commands::Iteration;
use crate::door::Call;
use crate::job::Job;
use recoup_common::Artifact;
use recoup_host::Failure;
use recoup_ledger::Log;

impl Job {
    /// The verdict on a result. A verifier that is unavailable is asked again, for as long as the rules allow.
    pub(crate) async fn verdict<F: Future<Output = Result<(), Failure>>>(
        &self,
        call: &Call,
        result: &Artifact,
        function: &mut impl FnMut(Call, Artifact) -> F,
        iteration: Option<&Iteration>,
        log: &mut Log,
    ) -> Result<(), Failure> {
        loop {
            let verdict = match iteration.zip(self.verifier.as_ref()) {
                None => function(call.clone(), result.clone()).await,
                Some((iteration, program)) => {
                    if let Some(cost) = iteration.workspace.withdraw_verdict() {
                        call.context.add_cost(cost);
                    }
                    log.critique.clear();
                    let verdict = iteration.verify(program, result, log).await;
                    iteration.workspace.end_processes().await;
                    verdict
                }
            };
            if !call.context.outwait(&verdict).await {
                return verdict;
            }
        }
    }
}
