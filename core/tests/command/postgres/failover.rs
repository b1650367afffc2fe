//! A watcher through a real failover.

use super::{ASKS, elsewhere, harness_on};
use crate::harness::wait_until;
use recoup_testkit::postgres::{Server, sql};

#[test]
fn a_watcher_does_not_settle_on_a_standby_while_the_primary_is_away() {
    let Some(primary) = Server::start() else { return };
    let mut harness = harness_on(primary.url(), ASKS);
    harness.run().exits(3);
    let stays = primary.standby();
    let promoted = primary.standby();
    let servers = [&stays, &promoted, &primary].map(|server| format!("127.0.0.1:{}", server.port));
    harness.1 = Some(primary.url().replace(&servers[2], &servers.join(",")));
    let _watcher = elsewhere(&harness, "other", "watch");
    let connections = "select count(*) from pg_stat_activity where application_name = 'recoup'";
    wait_until("it is on the primary", || sql(&primary.url(), connections) == "2");

    sql(&stays.url(), "alter system set log_connections = on");
    stays.run("pg_ctl reload -D data");
    primary.run("pg_ctl stop -D data -m fast");
    wait_until("it has met a standby", || stays.run("cat log").contains("application_name=recoup"));
    assert_eq!(harness.status()["status"], "parked");
    promoted.run("pg_ctl promote -D data");

    harness.recoup("respond demo:1 approve").exits(0);
    wait_until("the watcher completes it", || harness.status()["status"] == "completed");
    wait_until("it has left the standby", || sql(&stays.url(), connections) == "0");
}
