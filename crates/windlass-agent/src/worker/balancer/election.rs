//! Which worker holds which address, after the manner of VRRP. It has no socket and no clock of its own.
//!
//! Only holders speak. When an address has not been heard of for [`TAKEOVER`], or its holder resigns, every fit worker
//! claims it, and takes it unless it hears a better claim. Of two who want one address the fitter wins, then the one
//! that holds it, then the one with the higher lot. So an address moves only for a reason.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::time::Instant;
use windlass_api::Uid;
use windlass_system::keys::sha256;

use super::advert::{Fitness, Say, Word};
use crate::floating::{RENEWAL, TAKEOVER};

/// How long a claim is open to objection.
const CLAIM: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Claiming { until: Instant },
    Holding,
}

pub(super) struct Election {
    own: Uid,
    fitness: BTreeMap<Ipv4Addr, Fitness>,
    roles: BTreeMap<Ipv4Addr, Role>,
    /// Until when each address that has been heard of counts as another's.
    taken_until: BTreeMap<Ipv4Addr, Instant>,
    /// Until when any other address does, because this worker has not been listening for long enough.
    deaf_until: Instant,
    has_carrier: bool,
    resigned: BTreeSet<Ipv4Addr>,
    contested: BTreeSet<Ipv4Addr>,
    /// When to speak again, if there is anything to say.
    next_advert: Instant,
    last_step: Instant,
}

/// Spreads addresses evenly over the workers.
fn lot(worker: Uid, address: Ipv4Addr) -> windlass_api::Digest {
    sha256(&[worker.0.as_bytes().as_slice(), &address.octets()].concat())
}

impl Role {
    fn word(self) -> Word {
        if self == Self::Holding {
            Word::Holds
        } else {
            Word::Claims
        }
    }
}

impl Election {
    /// `held` are the addresses that an earlier run of the agent has left on the link.
    pub fn new(own: Uid, held: &BTreeSet<Ipv4Addr>, now: Instant) -> Self {
        let roles = held
            .iter()
            .map(|address| (*address, Role::Holding))
            .collect();
        let (fitness, taken_until, resigned, contested) = Default::default();
        let deaf_until = now + TAKEOVER;
        Self {
            own,
            fitness,
            roles,
            taken_until,
            deaf_until,
            has_carrier: true,
            resigned,
            contested,
            next_advert: now,
            last_step: now,
        }
    }

    pub fn holds(&self, address: Ipv4Addr) -> bool {
        self.roles.get(&address) == Some(&Role::Holding)
    }

    /// The addresses of this worker's that another has held too, since this was last asked.
    pub fn take_contested(&mut self) -> BTreeSet<Ipv4Addr> {
        std::mem::take(&mut self.contested)
    }

    fn fitness_for(&self, address: Ipv4Addr) -> Fitness {
        self.fitness
            .get(&address)
            .copied()
            .filter(|_| self.has_carrier)
            .unwrap_or(Fitness::Unfit)
    }

    fn free_at(&self, address: Ipv4Addr) -> Instant {
        self.taken_until
            .get(&address)
            .copied()
            .unwrap_or(self.deaf_until)
    }

    fn give_up(
        &mut self,
        address: Ipv4Addr,
        is_worth_saying: impl FnOnce(Role) -> bool,
        now: Instant,
    ) {
        if self.roles.remove(&address).is_some_and(is_worth_saying) {
            self.resigned.insert(address);
            self.next_advert = now;
        }
    }

    pub fn hear(&mut self, sender: Uid, says: &[Say], now: Instant) {
        for &Say {
            address,
            word,
            fitness,
        } in says
        {
            let own = self.fitness_for(address);
            let role = self.roles.get(&address).copied();
            let outranks = |role: &Role| {
                (own, role.word(), lot(self.own, address)) > (fitness, word, lot(sender, address))
            };
            match role.filter(|role| word == Word::Resigns || outranks(role)) {
                Some(_) => {
                    self.contested
                        .extend((word != Word::Claims).then_some(address));
                    self.next_advert = now;
                }
                None => {
                    self.give_up(address, |role| role == Role::Holding, now);
                    let is_open = word == Word::Resigns || own > fitness;
                    self.taken_until
                        .insert(address, if is_open { now } else { now + TAKEOVER });
                }
            }
        }
    }

    /// Takes the addresses that there are now, each with this worker's fitness for it, and returns what to say.
    pub fn step(
        &mut self,
        fitness: &BTreeMap<Ipv4Addr, Fitness>,
        has_carrier: bool,
        now: Instant,
    ) -> Vec<Say> {
        if *fitness != self.fitness {
            (self.fitness, self.next_advert) = (fitness.clone(), now);
        }
        if !(std::mem::replace(&mut self.has_carrier, has_carrier) && has_carrier) {
            (self.taken_until, self.deaf_until) = (BTreeMap::new(), now + TAKEOVER);
        }
        self.last_step = now;
        self.taken_until
            .retain(|address, until| *until > now || fitness.contains_key(address));
        for address in BTreeSet::from_iter(self.roles.keys().chain(fitness.keys()).copied()) {
            let role = match self.roles.get(&address) {
                _ if self.fitness_for(address) == Fitness::Unfit => {
                    self.give_up(address, |_| fitness.contains_key(&address), now);
                    continue;
                }
                None if now >= self.free_at(address) => Role::Claiming { until: now + CLAIM },
                Some(Role::Claiming { until }) if now >= *until => Role::Holding,
                _ => continue,
            };
            self.roles.insert(address, role);
            self.next_advert = now;
        }
        if now < self.next_advert {
            return Vec::new();
        }
        self.next_advert = now + RENEWAL;
        let resigned = std::mem::take(&mut self.resigned)
            .into_iter()
            .map(|address| (address, Word::Resigns));
        let words = resigned.chain(
            self.roles
                .iter()
                .map(|(address, role)| (*address, role.word())),
        );
        words
            .map(|(address, word)| Say {
                address,
                word,
                fitness: self.fitness_for(address),
            })
            .collect()
    }

    /// When to take the next step, unless something happens before. With no addresses there is none to take.
    pub fn wake(&self) -> Option<Instant> {
        let due = |address: &Ipv4Addr| match self.roles.get(address) {
            Some(Role::Claiming { until }) => *until,
            None if self.fitness_for(*address) != Fitness::Unfit => self.free_at(*address),
            _ => self.next_advert,
        };
        // The pause gathers a burst of claims into one answer.
        let earliest = self.last_step + Duration::from_millis(10);
        self.fitness
            .keys()
            .map(due)
            .min()
            .map(|due| due.min(self.next_advert).max(earliest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulated workers, each on one side of a partition.
    struct Segment {
        now: Instant,
        workers: Vec<(Election, Fitness, u8)>,
    }

    fn addresses() -> impl Iterator<Item = Ipv4Addr> {
        (1..=30).map(|last| Ipv4Addr::new(10, 0, 0, last))
    }

    impl Segment {
        fn settled() -> Self {
            let now = Instant::now();
            let worker = |n| {
                (
                    Election::new(Uid(uuid::Uuid::from_u128(n)), &BTreeSet::new(), now),
                    Fitness::Fit,
                    0,
                )
            };
            let mut segment = Self {
                now,
                workers: (0..3).map(worker).collect(),
            };
            segment.run(5000, 1);
            segment
        }

        /// How many addresses each worker holds after that time, during which none has more than `most` holders.
        fn run(&mut self, milliseconds: u64, most: usize) -> [usize; 3] {
            for _ in 0..milliseconds / 10 {
                self.now += Duration::from_millis(10);
                let now = self.now;
                let step = |(election, fitness, side): &mut (Election, Fitness, u8)| {
                    let fitness = addresses().map(|address| (address, *fitness)).collect();
                    let is_due = election.wake().is_some_and(|wake| wake <= now)
                        || fitness != election.fitness;
                    is_due.then(|| (election.own, *side, election.step(&fitness, true, now)))
                };
                for (sender, side, says) in Vec::from_iter(self.workers.iter_mut().filter_map(step))
                {
                    let hearers = self
                        .workers
                        .iter_mut()
                        .filter(|it| it.0.own != sender && it.2 == side);
                    hearers.for_each(|(election, ..)| election.hear(sender, &says, now));
                }
                assert!(addresses().all(|it| {
                    self.workers
                        .iter()
                        .filter(|worker| worker.0.holds(it))
                        .count()
                        <= most
                }));
            }
            [0, 1, 2].map(|index| {
                addresses()
                    .filter(|address| self.workers[index].0.holds(*address))
                    .count()
            })
        }
    }

    #[test]
    fn addresses_are_spread_and_stay_where_they_are() {
        let mut segment = Segment::settled();
        let shares = segment.run(0, 1);
        assert!(
            shares.iter().sum::<usize>() == 30 && shares.iter().all(|share| *share > 0),
            "{shares:?}"
        );
        assert_eq!(segment.run(20_000, 1), shares);
    }

    #[test]
    fn worker_that_steps_aside_is_relieved_at_once_and_gets_nothing_back() {
        for fitness in [Fitness::Reluctant, Fitness::Unfit] {
            let mut segment = Segment::settled();
            segment.workers[0].1 = fitness;
            let shares = segment.run(300, 1);
            assert_eq!((shares[0], shares[1] + shares[2]), (0, 30));
            segment.workers[0].1 = Fitness::Fit;
            assert_eq!(segment.run(10_000, 1), shares);
        }
    }

    #[test]
    fn reluctant_worker_holds_on_when_no_other_can() {
        let mut segment = Segment::settled();
        segment
            .workers
            .iter_mut()
            .zip([Fitness::Reluctant, Fitness::Unfit, Fitness::Unfit])
            .for_each(|(it, fitness)| it.1 = fitness);
        assert_eq!(segment.run(300, 1), [30, 0, 0]);
    }

    #[test]
    fn partition_is_waited_out_and_heals_within_one_renewal() {
        let mut segment = Segment::settled();
        let before = segment.run(0, 1);
        segment.workers[0].2 = 1;
        assert_eq!(segment.run(3800, 1), before);
        let apart = segment.run(700, 2);
        assert_eq!((apart[0], apart[1] + apart[2]), (30, 30));
        segment.workers[0].2 = 0;
        segment.run(420, 2);
        assert_eq!(segment.run(10_000, 1).iter().sum::<usize>(), 30);
    }
}
