//! Reroute records of random jobs.

use recoup_fixtures::{props::path, simulator};
use recoup_projector::story;
use recoup_replay::Record;

#[test]
fn every_random_job_replays_from_its_record() {
    simulator::each_seed(1000, |seed| {
        let (stage, ..) = simulator::random_job(seed);
        let chain = &stage.step("job").chain;
        let Some(record) = Record::of(&stage.state().run, &path("job"), chain) else {
            return assert!(chain.links.is_empty(), "seed {seed} has attempts, and no record");
        };
        let mut file = Vec::new();
        record.write(&mut file).unwrap();
        let replayed = Record::read(file.as_slice()).unwrap().replay();
        assert_eq!(replayed.map(|chain| story::chain(&chain)), Ok(story::chain(chain)), "seed {seed}");
    });
}
