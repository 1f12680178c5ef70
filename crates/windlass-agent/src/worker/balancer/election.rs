//! Which worker holds which address, after the manner of VRRP. It has no socket and no clock of its own.
//!
//! Only holders speak. When an address has not been heard of for [`TAKEOVER`], or its holder resigns or is found to be
//! gone, every fit worker claims it, and takes it unless it hears a better claim. Of two who want one address the fitter
//! wins, then the one that holds it, then the one with the higher lot. So an address moves only for a reason.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::Instant;
use windlass_api::MachineId;
use windlass_pki::keys::sha256;

use super::advert::{Fitness, Say, Word, octets};
use crate::announcer::segment::{DOUBT, RENEWAL, TAKEOVER};

/// How long a claim is open to objection.
const CLAIM: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Claiming { until: Instant },
    Holding,
}

/// An address that is another worker's.
struct Taken {
    by: MachineId,
    until: Instant,
    /// When to ask whether that worker is gone. Nothing once that has been asked.
    doubt: Option<Instant>,
}

pub(super) struct Election {
    own: MachineId,
    fitness: BTreeMap<IpAddr, Fitness>,
    roles: BTreeMap<IpAddr, Role>,
    /// Each address that has been heard of.
    taken: BTreeMap<IpAddr, Taken>,
    /// Until when any other address counts as another's, because this worker has not been listening for long enough.
    deaf_until: Instant,
    has_carrier: bool,
    resigned: BTreeSet<IpAddr>,
    contested: BTreeSet<IpAddr>,
    /// When to speak again, if there is anything to say.
    next_advert: Instant,
    last_step: Instant,
}

/// Spreads addresses evenly over the workers.
fn lot(worker: MachineId, address: IpAddr) -> windlass_api::Digest {
    sha256(&[worker.0.0.as_bytes().as_slice(), &octets(address)].concat())
}

impl Role {
    fn word(self) -> Word {
        match self {
            Self::Holding => Word::Holds,
            Self::Claiming { .. } => Word::Claims,
        }
    }
}

impl Election {
    /// `held` are the addresses that an earlier run of the agent has left on the link.
    pub fn new(own: MachineId, held: &BTreeSet<IpAddr>, now: Instant) -> Self {
        let roles = held.iter().map(|address| (*address, Role::Holding));
        Self {
            own,
            fitness: BTreeMap::new(),
            roles: roles.collect(),
            taken: BTreeMap::new(),
            deaf_until: now + TAKEOVER,
            has_carrier: true,
            resigned: BTreeSet::new(),
            contested: BTreeSet::new(),
            next_advert: now,
            last_step: now,
        }
    }

    pub fn holds(&self, address: IpAddr) -> bool {
        self.roles.get(&address) == Some(&Role::Holding)
    }

    /// The addresses of this worker's that another has held too, since this was last asked.
    pub fn take_contested(&mut self) -> BTreeSet<IpAddr> {
        std::mem::take(&mut self.contested)
    }

    fn fitness_for(&self, address: IpAddr) -> Fitness {
        match self.fitness.get(&address) {
            Some(fitness) if self.has_carrier => *fitness,
            _ => Fitness::Unfit,
        }
    }

    fn free_at(&self, address: IpAddr) -> Instant {
        self.taken
            .get(&address)
            .map_or(self.deaf_until, |it| it.until)
    }

    /// The holders that have fallen silent since this was last asked.
    pub fn take_doubted(&mut self, now: Instant) -> BTreeSet<MachineId> {
        let doubted = |taken: &mut Taken| {
            let due = taken.doubt.take_if(|doubt| *doubt <= now);
            (due.is_some() && now < taken.until).then_some(taken.by)
        };
        self.taken.values_mut().filter_map(doubted).collect()
    }

    /// Frees the addresses of a doubted holder whose host does not answer, unless it has spoken since.
    pub fn note_gone(&mut self, holder: MachineId, now: Instant) {
        for taken in self.taken.values_mut() {
            if taken.by == holder && taken.doubt.is_none() {
                taken.until = taken.until.min(now);
            }
        }
    }

    fn give_up(&mut self, address: IpAddr, is_worth_saying: bool, now: Instant) {
        if self.roles.remove(&address).is_some() && is_worth_saying {
            self.resigned.insert(address);
            self.next_advert = now;
        }
    }

    pub fn hear(&mut self, sender: MachineId, says: &[Say], now: Instant) {
        for say in says {
            let address = say.address;
            let own = self.fitness_for(address);
            let rival = || (say.fitness, say.word, lot(sender, address));
            let outranks = |role: &Role| (own, role.word(), lot(self.own, address)) > rival();
            let role = self.roles.get(&address);
            if role.is_some_and(|role| say.word == Word::Resigns || outranks(role)) {
                if say.word != Word::Claims {
                    self.contested.insert(address);
                }
                self.next_advert = now;
                continue;
            }
            self.give_up(address, self.holds(address), now);
            let is_open = say.word == Word::Resigns || own > say.fitness;
            let until = if is_open { now } else { now + TAKEOVER };
            let (by, doubt) = (sender, Some(now + DOUBT));
            self.taken.insert(address, Taken { by, until, doubt });
        }
    }

    /// Takes the addresses that there are now, each with this worker's fitness for it, and returns what to say.
    pub fn step(
        &mut self,
        fitness: &BTreeMap<IpAddr, Fitness>,
        has_carrier: bool,
        now: Instant,
    ) -> Vec<Say> {
        if *fitness != self.fitness {
            self.fitness = fitness.clone();
            self.next_advert = now;
        }
        let has_been_listening = self.has_carrier && has_carrier;
        self.has_carrier = has_carrier;
        if !has_been_listening {
            self.taken.clear();
            self.deaf_until = now + TAKEOVER;
        }
        self.last_step = now;
        self.taken
            .retain(|address, taken| taken.until > now || fitness.contains_key(address));
        let addresses: BTreeSet<_> = self.roles.keys().chain(fitness.keys()).copied().collect();
        for address in addresses {
            if self.fitness_for(address) == Fitness::Unfit {
                self.give_up(address, fitness.contains_key(&address), now);
                continue;
            }
            let role = match self.roles.get(&address) {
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
        let resigned = std::mem::take(&mut self.resigned);
        let say = |address, word| Say {
            address,
            word,
            fitness: self.fitness_for(address),
        };
        let resignations = resigned.iter().map(|address| say(*address, Word::Resigns));
        let roles = self.roles.iter();
        let roles = roles.map(|(address, role)| say(*address, role.word()));
        resignations.chain(roles).collect()
    }

    /// When to take the next step, unless something happens before. With no addresses there is none to take.
    pub fn wake(&self) -> Option<Instant> {
        let due = |address: &IpAddr| match self.roles.get(address) {
            Some(Role::Claiming { until }) => *until,
            None if self.fitness_for(*address) != Fitness::Unfit => self.free_at(*address),
            _ => self.next_advert,
        };
        // The pause gathers a burst of claims into one answer.
        let earliest = self.last_step + Duration::from_millis(10);
        let first = self.fitness.keys().map(due).min()?;
        let doubts = self.taken.values().filter_map(|taken| taken.doubt);
        Some(
            doubts
                .fold(first.min(self.next_advert), Instant::min)
                .max(earliest),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Worker {
        election: Election,
        fitness: Fitness,
        /// Which side of a partition it is on.
        side: u8,
    }

    struct Segment {
        now: Instant,
        workers: [Worker; 3],
    }

    fn addresses() -> impl Iterator<Item = IpAddr> {
        (1..=30).map(|last| IpAddr::from([10, 0, 0, last]))
    }

    impl Segment {
        fn settled() -> Self {
            let now = Instant::now();
            let id = |number| windlass_api::Uid(uuid::Uuid::from_u128(number)).into();
            let workers = [0, 1, 2].map(|number| Worker {
                election: Election::new(id(number), &BTreeSet::new(), now),
                fitness: Fitness::Fit,
                side: 0,
            });
            let mut segment = Self { now, workers };
            segment.run(5000, 1);
            segment
        }

        /// How many addresses each worker holds after that time, during which none has more than `most` holders.
        fn run(&mut self, milliseconds: u64, most: usize) -> [usize; 3] {
            for _ in 0..milliseconds / 10 {
                self.now += Duration::from_millis(10);
                self.tick();
                for address in addresses() {
                    let holders = self
                        .workers
                        .iter()
                        .filter(|worker| worker.election.holds(address));
                    assert!(holders.count() <= most);
                }
            }
            let elections = self.workers.each_ref().map(|worker| &worker.election);
            elections.map(|election| addresses().filter(|held| election.holds(*held)).count())
        }

        fn tick(&mut self) {
            let now = self.now;
            let mut adverts = Vec::new();
            for worker in &mut self.workers {
                let fitness = addresses()
                    .map(|address| (address, worker.fitness))
                    .collect();
                let election = &mut worker.election;
                if election.wake().is_some_and(|wake| wake <= now) || fitness != election.fitness {
                    let says = election.step(&fitness, true, now);
                    adverts.push((election.own, worker.side, says));
                }
            }
            for (sender, side, says) in adverts {
                for worker in &mut self.workers {
                    if worker.election.own != sender && worker.side == side {
                        worker.election.hear(sender, &says, now);
                    }
                }
            }
        }
    }

    #[test]
    fn addresses_are_spread_and_stay_where_they_are() {
        let mut segment = Segment::settled();
        let shares = segment.run(0, 1);
        assert_eq!(shares.iter().sum::<usize>(), 30);
        assert!(!shares.contains(&0), "{shares:?}");
        assert_eq!(segment.run(20_000, 1), shares);
    }

    #[test]
    fn worker_that_steps_aside_is_relieved_at_once_and_gets_nothing_back() {
        for fitness in [Fitness::Reluctant, Fitness::Unfit] {
            let mut segment = Segment::settled();
            segment.workers[0].fitness = fitness;
            let shares = segment.run(300, 1);
            assert_eq!((shares[0], shares[1] + shares[2]), (0, 30));
            segment.workers[0].fitness = Fitness::Fit;
            assert_eq!(segment.run(10_000, 1), shares);
        }
    }

    #[test]
    fn reluctant_worker_holds_on_when_no_other_can() {
        let mut segment = Segment::settled();
        segment.workers[0].fitness = Fitness::Reluctant;
        segment.workers[1].fitness = Fitness::Unfit;
        segment.workers[2].fitness = Fitness::Unfit;
        assert_eq!(segment.run(300, 1), [30, 0, 0]);
    }

    #[test]
    fn holder_that_is_gone_is_relieved_early_unless_it_speaks_again() {
        for (speaks_again, taken_over) in [(false, true), (true, false)] {
            let mut segment = Segment::settled();
            let before = segment.run(0, 1);
            let holder = segment.workers[0].election.own;
            segment.workers[0].side = 1;
            let doubted = |segment: &mut Segment| {
                let [_, rivals @ ..] = &mut segment.workers;
                rivals
                    .each_mut()
                    .map(|it| it.election.take_doubted(segment.now))
            };
            segment.run(700, 1);
            assert_eq!(doubted(&mut segment), [[].into(), [].into()]);
            segment.run(500, 1);
            assert_eq!(doubted(&mut segment), [[holder].into(), [holder].into()]);
            segment.workers[0].side = u8::from(!speaks_again);
            segment.run(800, 1);
            for rival in &mut segment.workers[1..] {
                rival.election.note_gone(holder, segment.now);
            }
            let after = segment.run(300, 2);
            assert_eq!(after[1] + after[2] == 30, taken_over);
            assert_eq!(after == before, !taken_over);
        }
    }

    #[test]
    fn partition_is_waited_out_and_heals_within_one_renewal() {
        let mut segment = Segment::settled();
        let before = segment.run(0, 1);
        segment.workers[0].side = 1;
        assert_eq!(segment.run(3800, 1), before);
        let apart = segment.run(700, 2);
        assert_eq!((apart[0], apart[1] + apart[2]), (30, 30));
        segment.workers[0].side = 0;
        segment.run(420, 2);
        assert_eq!(segment.run(10_000, 1).iter().sum::<usize>(), 30);
    }
}
