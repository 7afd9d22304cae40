//! Fails every call of every step of a workload, once and for good.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use furldb::Error;

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::workload::{self, Driver, Model, Step, recover, view};

/// Takes `steps[0]` on `disk` with its call number `call` failing, and then recovers as a service would and takes
/// `steps[1]`. Returns false if the step makes no such call.
fn fail(disk: SimulatedDisk, steps: &[Step], models: &[Model], call: usize, for_good: bool) -> bool {
    let (now, place) = (models[1].now, format!("call {call} of {:?}", steps[0]));
    let (views, mut driver) = ([models[0].view(now), models[1].view(now)], Driver::new(disk.clone(), models[0].now));
    if !matches!(steps[0], Step::Reopen | Step::Declare("events")) {
        // What has been read stays readable, whatever becomes of the disk.
        view(&driver.database().unwrap(), models[0].now).unwrap();
        driver.database().unwrap().stats().unwrap();
    }
    let calls = Arc::new(Mutex::new(Vec::new()));
    let made = calls.clone();
    disk.set_hook(move |_, kind, _| {
        let mut made = made.lock().unwrap();
        made.push(kind);
        if made.len() == call + 1 || (for_good && made.len() > call) { Fate::Fail } else { Fate::Proceed }
    });
    let outcome = driver.take(&steps[0], &models[0]);
    let Some(&failed) = calls.lock().unwrap().get(call) else { return false };
    assert!(matches!(outcome, Ok(()) | Err(Error::Io { .. } | Error::Poisoned(_))), "{place}: {outcome:?}");
    assert!(outcome.is_err() || !matches!(failed, Call::Sync | Call::SyncFolder), "{place}: a failed sync was hidden");
    let is_done = usize::from(outcome.is_ok());
    if driver.is_open() {
        assert_eq!(view(&driver.database().unwrap(), now).unwrap(), views[is_done], "{place}");
    }
    disk.clear_hook();
    let mut random = Rng::with_seed(call as u64);
    recover(&disk.after_power_cut(&mut random), &views[is_done..], now).expect(&place);

    if driver.is_open() {
        let refusal = driver.database().unwrap().confirm_clock();
        assert!(matches!(refusal, Ok(()) | Err(Error::Poisoned(_))), "{place}: {refusal:?}");
        assert!(refusal.is_err() || !matches!(failed, Call::Sync | Call::SyncFolder), "{place}: writes go on");
        if refusal.is_err() {
            let _ = driver.close();
        }
    }
    if view(&driver.database().expect(&place), now).unwrap() != views[1] {
        driver.take(&steps[0], &models[0]).expect(&place);
    }
    driver.take(&steps[1], &models[1]).expect(&place);
    recover(&disk.after_power_cut(&mut random), &[models[2].view(models[2].now)], models[2].now).expect(&place);
    true
}

fn fail_every_call(seed: u64, for_good: bool) {
    let steps = workload::steps(seed, 1);
    let (models, mut failures) = (workload::models(&steps), 0);
    let mut driver = Driver::new(SimulatedDisk::default(), models[0].now);
    for at in 0..steps.len() - 1 {
        let fails = |&call: &usize| fail(driver.disk.after_kill(), &steps[at..], &models[at..], call, for_good);
        failures += (0..).take_while(fails).count();
        driver.take(&steps[at], &models[at]).unwrap();
    }
    assert!(failures > 100, "{failures}");
}

#[test]
fn a_call_that_fails_once_loses_nothing() {
    fail_every_call(2, false);
}

#[test]
fn a_disk_that_fails_for_good_loses_nothing_and_reads_go_on() {
    fail_every_call(3, true);
}
