//! One cluster's life, from a release that is missing to the loss of its only replica.

use crate::lab::Lab;
use crate::{backups, lifecycle, tuning, upgrades};

#[test]
fn cluster_is_created_upgraded_tuned_and_restored() {
    let lab = Lab::with_hub();
    lifecycle::cluster_names_its_missing_release_and_goes_on_when_it_is_created(&lab);
    upgrades::unhealthy_addon_holds_an_upgrade_until_its_image_is_loaded_and_lost_images_come_back(
        &lab,
    );
    tuning::policies_roll_out_as_planned_keep_a_service_available_and_revert_a_canary(&lab);
    backups::destroyed_lone_replica_is_restored_with_no_settings_and_no_pod_stops(&lab);
}
