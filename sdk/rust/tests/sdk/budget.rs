//! The rules by which calls share a memory budget.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use pkgfn_memory::{Account, Budget, Refused, Reservation};

const MIB: usize = 1 << 20;

/// 581 MiB for a large call, and 290 shared.
fn budget() -> Budget {
    Budget::new(1024 * MIB, false)
}

type Asking = Pin<Box<dyn Future<Output = Result<Reservation, Refused>>>>;

/// A call that is driven by hand.
struct Call {
    account: Account,
    held: Vec<Reservation>,
    asking: Option<Asking>,
}

impl Call {
    fn new(budget: &Budget, tenant: &str) -> Self {
        let account = budget.open(tenant, Instant::now() + Duration::from_hours(1), ());
        Self { account, held: Vec::new(), asking: None }
    }

    fn asking(budget: &Budget, tenant: &str, mib: usize) -> Self {
        let mut call = Self::new(budget, tenant);
        call.ask(mib * MIB);
        call
    }

    fn ask(&mut self, bytes: usize) {
        let mut room = Reservation::of(&self.account);
        self.asking = Some(Box::pin(async move { room.add(bytes).await.map(|()| room) }));
        self.waits();
    }

    fn waits(&mut self) -> bool {
        if let Some(asking) = &mut self.asking
            && let Poll::Ready(room) = asking.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            self.asking = None;
            self.held.extend(room);
        }
        self.asking.is_some()
    }

    fn bytes(&self) -> usize {
        self.held.iter().map(Reservation::bytes).sum()
    }
}

#[test]
fn whether_a_call_is_refused_does_not_depend_on_its_neighbours() {
    let budget = budget();
    let too_much = Call::asking(&budget, "a", 582);
    assert!(too_much.account.refusal().unwrap().to_string().contains("581 MiB"));

    let (first, mut second) = (Call::asking(&budget, "a", 581), Call::asking(&budget, "b", 581));
    assert!(second.waits() && second.account.refusal().is_none());
    drop(first);
    assert!(!second.waits());
    assert_eq!(second.bytes(), 581 * MIB);
}

#[test]
fn small_calls_pass_any_number_of_large_ones() {
    let budget = budget();
    let sizes = [500, 140, 70, 60, 50, 40, 300].into_iter().cycle().take(30);
    let _large: Vec<_> = sizes.zip(0..).map(|(mib, at)| Call::asking(&budget, &format!("t{at}"), mib)).collect();
    assert_eq!(Call::asking(&budget, "other", 30).bytes(), 30 * MIB);
}

#[test]
fn a_tenant_leaves_room_and_takes_turns() {
    let budget = budget();
    let mut greedy: Vec<_> = [400; 5].into_iter().chain([10; 50]).map(|mib| Call::asking(&budget, "a", mib)).collect();
    assert_eq!(Call::asking(&budget, "b", 60).bytes(), 60 * MIB);

    let mut later = Call::asking(&budget, "b", 400);
    greedy.remove(0);
    assert!(!later.waits() && greedy[0].waits());
}

#[test]
fn calls_that_have_only_started_never_keep_the_turn_from_one_that_they_wait_for() {
    let budget = budget();
    let mut leader = Call::asking(&budget, "a", 10);
    let _followers: Vec<_> = (0..30).map(|_| Call::asking(&budget, "a", 10)).collect();
    leader.ask(500 * MIB);
    assert_eq!(leader.bytes(), 510 * MIB);
}

#[test]
fn a_large_call_that_shrinks_makes_way() {
    let budget = budget();
    let (mut first, mut second) = (Call::asking(&budget, "a", 500), Call::asking(&budget, "b", 500));
    first.held[0].shrink(50 * MIB);
    assert!(!second.waits());
}

#[test]
fn closing_ends_a_wait_and_a_stray_reservation_holds_only_itself() {
    let budget = budget();
    let mut first = Call::asking(&budget, "a", 1);
    first.account.enter(|| pkgfn_memory::keep(500 * MIB)).unwrap();
    let closed = Call::new(&budget, "b");
    std::thread::scope(|scope| {
        let account = &closed.account;
        let waiter = scope.spawn(|| account.enter(|| pkgfn_memory::keep(500 * MIB)));
        account.close();
        assert!(waiter.join().unwrap().unwrap_err().to_string().contains("cancelled"));
    });

    let _stray = first.held.pop();
    drop(first);
    assert_eq!(Call::asking(&budget, "c", 581).bytes(), 581 * MIB);
}

#[test]
fn calls_that_grow_in_any_order_keep_to_the_budget_and_all_end() {
    for seed in 0..200 {
        let (budget, mut random) = (budget(), fastrand::Rng::with_seed(seed));
        let mut calls: Vec<_> = (0..20).map(|_| Call::new(&budget, &format!("t{}", random.u8(..4)))).collect();
        while !calls.is_empty() {
            let running: Vec<_> = (0..calls.len()).filter(|&at| !calls[at].waits()).collect();
            assert!(calls.iter().map(Call::bytes).sum::<usize>() <= 872 * MIB, "seed {seed}");
            let at = random.choice(running).unwrap_or_else(|| panic!("a deadlock with seed {seed}"));
            match random.u8(..12) {
                0 => drop(calls.remove(at)),
                1 => drop(calls.remove(random.usize(..calls.len()))),
                2 => drop(calls[at].held.pop()),
                3..6 => calls[at].ask(random.usize(..250 * MIB)),
                _ => calls[at].ask(random.usize(..20 * MIB)),
            }
        }
        assert_eq!(Call::asking(&budget, "t0", 581).bytes(), 581 * MIB, "seed {seed}");
    }
}
