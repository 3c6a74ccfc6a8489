//! Taking memory from a call's account, and waiting for it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;
use std::{fmt, mem};

use crate::account::Holder;
use crate::{Account, Refused};

/// The least that [`Reservation::cover`] takes ahead.
const LEAST_AHEAD: usize = 256 << 10;

/// Room in a server's memory, which is given back when this is dropped.
#[must_use = "the room is given back when this is dropped"]
pub struct Reservation {
    holder: Option<Arc<Holder>>,
    bytes: usize,
}

/// Counts `bytes` until the thread's call ends. It blocks until there is room.
pub fn keep(bytes: usize) -> Result<(), Refused> {
    let mut reservation = Reservation::current();
    reservation.add_blocking(bytes).map(|()| reservation.keep())
}

impl Reservation {
    /// An empty one in an account.
    pub fn of(account: &Account) -> Self {
        Self { holder: Some(account.holder().clone()), bytes: 0 }
    }

    /// An empty one in the thread's account. Outside a call, it gets whatever it asks for.
    pub fn current() -> Self {
        Account::current().map_or(Self { holder: None, bytes: 0 }, |account| Self::of(&account))
    }

    /// How much it has.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more, once there is room.
    pub async fn add(&mut self, bytes: usize) -> Result<(), Refused> {
        self.take(bytes, 0).await
    }

    /// Like [`add`](Self::add), but blocks the thread.
    pub fn add_blocking(&mut self, bytes: usize) -> Result<(), Refused> {
        self.take_blocking(bytes, 0)
    }

    /// Takes room for a thread's stack of `size` bytes, of which no more than `used` are touched.
    pub fn add_stack(&mut self, size: usize, used: usize) -> Result<(), Refused> {
        self.add_blocking(if self.holder.as_ref().is_some_and(|it| it.budget.counts_mappings) { size } else { used })
    }

    /// Grows to at least `total`. It takes some more ahead, so that a loop can call this at every turn.
    pub async fn cover(&mut self, total: usize) -> Result<(), Refused> {
        if total <= self.bytes { Ok(()) } else { self.take(total - self.bytes, LEAST_AHEAD.max(total / 8)).await }
    }

    /// Like [`cover`](Self::cover), but blocks the thread.
    #[inline]
    pub fn cover_blocking(&mut self, total: usize) -> Result<(), Refused> {
        if total <= self.bytes { Ok(()) } else { self.take_blocking(total - self.bytes, LEAST_AHEAD.max(total / 8)) }
    }

    /// Gives back what it has over `total`.
    pub fn shrink(&mut self, total: usize) {
        let surplus = self.bytes.saturating_sub(total);
        self.bytes -= surplus;
        self.holder.iter().for_each(|holder| holder.give(surplus));
    }

    /// Leaves the room to the call, until that ends.
    pub fn keep(mut self) {
        if let Some(holder) = &self.holder {
            holder.kept.fetch_add(mem::take(&mut self.bytes), Ordering::Relaxed);
        }
    }

    async fn take(&mut self, bytes: usize, ahead: usize) -> Result<(), Refused> {
        let taken = match &self.holder {
            Some(holder) => Grant::ask(holder, bytes, ahead)?.await?,
            None => bytes.saturating_add(ahead),
        };
        self.bytes = self.bytes.saturating_add(taken);
        Ok(())
    }

    #[cold]
    fn take_blocking(&mut self, bytes: usize, ahead: usize) -> Result<(), Refused> {
        let holder = self.holder.clone();
        let mut taking = pin!(self.take(bytes, ahead));
        let mut state = taking.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if let (Poll::Pending, Some(holder)) = (&state, holder) {
            holder.watcher.block(&mut || {
                let waker = Waker::from(Arc::new(Unpark(thread::current())));
                loop {
                    state = taking.as_mut().poll(&mut Context::from_waker(&waker));
                    match holder.deadline.checked_duration_since(Instant::now()) {
                        _ if state.is_ready() => break,
                        Some(left) => thread::park_timeout(left),
                        None => break state = Poll::Ready(Err(holder.refuse(OUT_OF_TIME.into()))),
                    }
                }
            });
        }
        if let Poll::Ready(result) = state { result } else { Err(Refused(OUT_OF_TIME.into())) }
    }
}

const OUT_OF_TIME: &str = "the step ran out of time while it waited for the server's memory";

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(0);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes", self.bytes)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A request in the ledger, which is withdrawn if this is dropped before it has given its bytes.
struct Grant<'a> {
    holder: &'a Holder,
    ticket: Option<u64>,
    bytes: usize,
}

impl<'a> Grant<'a> {
    fn ask(holder: &'a Holder, bytes: usize, ahead: usize) -> Result<Self, Refused> {
        holder.check()?;
        let mut ledger = holder.budget.ledger();
        let spare = ledger.left_for(holder.number).checked_sub(bytes).ok_or_else(|| holder.too_much())?;
        // What is only taken ahead must not get the call's other reservations refused.
        let bytes = bytes + ahead.min(spare / 8);
        Ok(Self { holder, ticket: Some(ledger.ask(holder.number, bytes)), bytes })
    }
}

impl Future for Grant<'_> {
    type Output = Result<usize, Refused>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let holder = self.holder;
        if self.ticket.is_some_and(|ticket| holder.budget.ledger().is_granted(ticket, context.waker())) {
            self.ticket = None;
            return Poll::Ready(Ok(self.bytes));
        }
        holder.check()?;
        holder.watcher.waits();
        Poll::Pending
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.holder.budget.ledger().withdraw(self.holder.number, ticket, self.bytes);
        }
    }
}
