//! Golden bytes: each variant of each stored enum, as it is stored and as it is exported.

mod sample;

use recoup_projector::format::{decode, encode, v1};
use recoup_projector::reroute::{Choice, Paid, StopReason, Tree, Unfit};
use recoup_projector::*;
use serde::{Serialize, de::DeserializeOwned};

/// A line for each variant: its name, its bytes in hex, and its JSON.
fn lines<T: Serialize + DeserializeOwned>() -> Vec<String> {
    // The golden files are frozen, so they list each type under the name that it had when released.
    let name = match std::any::type_name::<T>().rsplit(':').next().unwrap() {
        "StopReason" => "Stop",
        "PaidBy" => "Warrant",
        name => name,
    };
    let line = |(variant, value): (&str, T)| {
        let bytes = encode(&value);
        let json = serde_json::to_string(&value).unwrap();
        assert_eq!(encode(&decode::<T>(&bytes).unwrap()), bytes, "{name} {variant} does not read back");
        assert_eq!(encode(&serde_json::from_str::<T>(&json).unwrap()), bytes, "{json} does not read back");
        format!("{name} {variant} {} {json}", hex(&bytes))
    };
    sample::variants().into_iter().map(line).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The enums that both formats store. Every stored struct lies inside some variant.
fn shared() -> Vec<String> {
    let lines = [
        lines::<About>(),
        lines::<Category>(),
        lines::<Cause>(),
        lines::<Choice>(),
        lines::<Completion>(),
        lines::<Departure>(),
        lines::<Diagnosis>(),
        lines::<FailureKind>(),
        lines::<Kind>(),
        lines::<Offer>(),
        lines::<Paid>(),
        lines::<Rung>(),
        lines::<StopReason>(),
        lines::<Tree>(),
        lines::<Unfit>(),
        lines::<PaidBy>(),
    ];
    lines.concat()
}

#[test]
fn every_variant_of_format_1_is_stored_as_its_release_stored_it() {
    let frozen =
        [lines::<v1::Command>(), lines::<v1::Event>(), lines::<v1::Response>(), lines::<v1::Ending>()]
            .concat();
    let released: Vec<_> = include_str!("../../../fixtures/formats/1/variants.txt").lines().collect();
    let (own, common) = released.split_at(frozen.len());
    assert_eq!(frozen, own);
    let shared = shared();
    for line in common {
        assert!(shared.iter().any(|present| present == line), "format 1 has changed at {line}");
    }
}

#[test]
fn every_variant_of_format_2_has_its_bytes() {
    let commit = Commit::new(Time(3), Command::Expire, vec![Event::Ended { ending: Ending::TimedOut }]);
    let lines = [
        vec![format!("Commit {}", hex(&commit.bytes()))],
        lines::<Command>(),
        lines::<Event>(),
        lines::<Response>(),
        lines::<Ending>(),
        lines::<Detail>(),
        lines::<Interruption>(),
        lines::<Reason>(),
        lines::<Suspicion>(),
        lines::<Admission>(),
        lines::<Bar>(),
        lines::<Need>(),
        lines::<Period>(),
        lines::<Upshot>(),
        lines::<Proof>(),
        lines::<Reopening>(),
        lines::<PoolNews>(),
        lines::<pools::PoolCommand>(),
        lines::<pools::PoolEvent>(),
        shared(),
    ];
    let lines = lines.concat();
    let frozen: Vec<_> = include_str!("../../../fixtures/formats/2/variants.txt").lines().collect();
    for line in &frozen {
        assert!(lines.iter().any(|present| present == line), "format 2 has changed at {line}");
    }
    let new: Vec<_> = lines.iter().filter(|line| !frozen.contains(&line.as_str())).cloned().collect();
    assert!(new.is_empty(), "add these lines to variants.txt:\n{}", new.join("\n"));
}
