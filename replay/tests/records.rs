//! Reroute records of random jobs.

use recoup_projector::{Chain, Interruption, Reason, display};
use recoup_replay::{Account, ActivityStatus, Record};
use recoup_testkit::{builders::path, simulator};

#[test]
fn every_random_job_replays_from_its_record() {
    simulator::each_seed(1000, |seed| {
        let (scenario, ..) = simulator::random_job(seed);
        let chain = &scenario.step("job").chain;
        let Some(record) = Record::of(&scenario.state().run, &path("job"), chain) else {
            return assert!(chain.links.is_empty(), "seed {seed} has attempts, and no record");
        };
        let mut file = Vec::new();
        record.write(&mut file).unwrap();
        let replayed = Record::read(file.as_slice()).unwrap().replay();
        assert_eq!(
            replayed.map(|chain| display::chain(&chain, None)),
            Ok(display::chain(chain, None)),
            "seed {seed}"
        );
    });
}

#[test]
fn a_record_knows_a_lost_attempt_by_its_facts_and_not_by_its_words() {
    let was_lost = Reason::Interrupted(Interruption::Stopped);
    let mut jobs = (0..100).map(|seed| simulator::random_job(seed).0);
    let scenario =
        jobs.find(|it| it.step("job").chain.links.first().is_some_and(|it| it.reason == was_lost)).unwrap();
    let status = |chain: &Chain| {
        let mut file = Vec::new();
        Record::of(&scenario.state().run, &path("job"), chain).unwrap().write(&mut file).unwrap();
        Account::of_record(&Record::read(file.as_slice()).unwrap()).activities[0].status
    };
    let mut chain = scenario.step("job").chain.clone();
    assert_eq!(status(&chain), ActivityStatus::Lost);
    chain.links[0].reason = Reason::Said(was_lost.to_string());
    assert_eq!(status(&chain), ActivityStatus::Failed);
}
