//! One hub grows to three, which meet every kind of change, and is alone again.

use super::steps::{files_of, load_busybox, tune};
use super::{failover, keys, upgrades};
use crate::estate::{Estate, STATE};

#[test]
fn hub_grows_to_three_survives_the_loss_of_any_one_and_shrinks_again() {
    let mut estate = Estate::start("windlass", "v1.34.0");
    load_busybox(&estate);
    let hosts_line = estate.on(&estate.hubs[0], "windlass token create");
    let second = estate.add_server("hub2", "windlass");
    let said = estate.lab.fails(
        1,
        &estate.script_on(&second, &hosts_line.replace(" join", " hub join")),
    );
    assert!(said.contains("the token is for a host"), "{said}");
    estate.join(second);
    estate.join(estate.add_server("hub3", "windlass"));
    estate.until_well();
    let files = files_of(&estate, &estate.hubs[0]);
    assert!(
        files.contains("hub/blobs") && files == files_of(&estate, &estate.hubs[2]),
        "{files}"
    );

    failover::console_answers_at_every_hub(&estate);
    failover::refused_logins_are_copied(&estate);
    failover::upgrade_outlives_the_active_hub(&estate);
    let processes = estate.cluster_processes();
    failover::hub_that_is_cut_off_acts_on_nothing(&estate);
    keys::ca_is_rotated(&estate);
    let going = estate.hubs[1].clone();
    upgrades::hubs_follow_in_turn(&estate, &going);

    let purge = estate.script_on(&going, "windlass down --purge --yes");
    assert!(estate.lab.fails(2, &purge).contains("hub leave"));
    estate.on(
        &going,
        &format!("windlass hub leave --yes; test ! -e {STATE}"),
    );
    estate.lab.until(&tune(&estate, 4343));
    assert_eq!(estate.standings(Some(&going)).len(), 2);
    keys::last_hub_is_restored_alone(&estate, &estate.hubs[2]);
    assert_eq!(estate.cluster_processes(), processes);
}
