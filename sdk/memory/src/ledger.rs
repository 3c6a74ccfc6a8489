//! Who holds how much, and who is next.
//!
//! The budget has a shared part, and a part for one large call. A call that does not fit in the first waits its turn
//! for the second, and takes all that it holds along. The call that has the turn never waits, so it ends, and there is
//! no deadlock however many others wait with memory in hand.
//!
//! A call starts in the shared part if it ever can. It may go on to wait for another's work, as fetches of one source
//! do, and must not have the turn that the other needs.

use std::collections::HashMap;
use std::task::Waker;

pub(crate) struct Ledger {
    shared_room: usize,
    large_room: usize,
    calls: HashMap<u64, Call>,
    /// The call that has the part for a large one.
    large: Option<u64>,
    queue: Vec<Request>,
    last_number: u64,
}

struct Call {
    tenant: String,
    held: usize,
}

struct Request {
    ticket: u64,
    call: u64,
    bytes: usize,
    waker: Option<Waker>,
}

impl Ledger {
    pub fn new(shared_room: usize, large_room: usize) -> Self {
        Self { shared_room, large_room, calls: HashMap::new(), large: None, queue: Vec::new(), last_number: 0 }
    }

    pub fn open(&mut self, tenant: &str) -> u64 {
        self.last_number += 1;
        self.calls.insert(self.last_number, Call { tenant: tenant.into(), held: 0 });
        self.last_number
    }

    pub fn remove(&mut self, call: u64) {
        self.give(call, self.calls[&call].held);
        self.calls.remove(&call);
    }

    /// How much more a call may ever ask for.
    pub fn left_for(&self, call: u64) -> usize {
        let asked: usize = self.queue.iter().filter(|it| it.call == call).map(|it| it.bytes).sum();
        self.large_room - self.calls[&call].held - asked
    }

    /// Asks for no more than [`left_for`](Self::left_for), and returns a ticket.
    pub fn ask(&mut self, call: u64, bytes: usize) -> u64 {
        self.last_number += 1;
        self.queue.push(Request { ticket: self.last_number, call, bytes, waker: None });
        self.serve();
        self.last_number
    }

    /// Whether a ticket's bytes are granted. If not, `waker` is told when they are.
    pub fn is_granted(&mut self, ticket: u64, waker: &Waker) -> bool {
        let request = self.queue.iter_mut().find(|it| it.ticket == ticket);
        request.map(|request| request.waker = Some(waker.clone())).is_none()
    }

    /// Takes a request back, whether or not it was granted meanwhile.
    pub fn withdraw(&mut self, call: u64, ticket: u64, bytes: usize) {
        match self.queue.iter().position(|it| it.ticket == ticket) {
            Some(at) => drop(self.queue.remove(at)),
            None => self.give(call, bytes),
        }
    }

    pub fn wake(&mut self, call: u64) {
        self.queue.iter_mut().filter(|it| it.call == call).filter_map(|it| it.waker.take()).for_each(Waker::wake);
    }

    pub fn give(&mut self, call: u64, bytes: usize) {
        self.calls.entry(call).and_modify(|call| call.held -= bytes);
        if let Some(large) = self.large
            && (self.calls[&large].held == 0 || self.fits_shared(large, 0))
        {
            self.large = None;
            // Tenants take turns, however many calls one of them has in the queue.
            let calls = &self.calls;
            self.queue.sort_by_key(|request| calls[&request.call].tenant == calls[&large].tenant);
        }
        self.serve();
    }

    fn serve(&mut self) {
        let mut at = 0;
        while let Some(&Request { call, bytes, .. }) = self.queue.get(at) {
            if self.large == Some(call) || self.fits_shared(call, bytes) {
                self.calls.entry(call).and_modify(|call| call.held += bytes);
                self.queue.remove(at).waker.into_iter().for_each(Waker::wake);
            } else if self.large.is_none() && (self.calls[&call].held > 0 || bytes > self.shared_room / 2) {
                // What it held in the shared part is free now, also for those before it.
                (self.large, at) = (Some(call), 0);
            } else {
                at += 1;
            }
        }
    }

    /// A tenant may hold only as much as it leaves free, and the last quarter is for small calls.
    fn fits_shared(&self, number: u64, more: usize) -> bool {
        let call = &self.calls[&number];
        let held = call.held + more;
        let is_small = held <= self.shared_room / 8;
        let (mut taken, mut tenants) = (held, held);
        for (other_number, other) in self.calls.iter().filter(|(other, _)| **other != number) {
            let is_large = self.large == Some(*other_number);
            if !is_large {
                taken += other.held;
            }
            if other.tenant == call.tenant && !(is_large && is_small) {
                tenants += other.held;
            }
        }
        let least_free = if is_small { tenants } else { tenants.max(self.shared_room / 4) };
        self.shared_room.checked_sub(taken).is_some_and(|free| free >= least_free)
    }
}
