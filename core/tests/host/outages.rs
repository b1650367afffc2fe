//! Steps and verifiers that meet an outage.

use recoup::testing::Rig;
use recoup::{Budget, Failure, Outcome};

#[test]
fn work_and_its_verifier_each_wait_out_an_outage() {
    let rig = Rig::new();
    let mut attempts = Vec::new();
    let mut judged = Vec::new();
    let outcome = rig.ledger().drive("demo", Budget::default(), |run| {
        let judge = |draft: &usize| {
            judged.push(*draft);
            if judged.len() < 3 { Err(Failure::unavailable("HTTP 529")) } else { Ok(()) }
        };
        run.step("write").waits(3).judge(judge).call(|cx| {
            attempts.push(cx.attempt());
            if attempts.len() < 2 { Err(Failure::unavailable("HTTP 503")) } else { Ok(attempts.len()) }
        })
    });
    assert!(matches!(outcome, Ok(Outcome::Completed(2))));
    assert_eq!((attempts, judged), (vec![1, 1], vec![2, 2, 2]));
}
