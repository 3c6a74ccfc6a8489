//! The threads that templates run on.
//!
//! Few templates recurse deeply, and a stack for one that does would take much of a server's memory. So a render starts
//! on a small stack, and starts again on a larger one if that runs out.

use std::thread::{self, Builder};

use pkgfn_memory::{Account, Reservation};
use pkgfn_starlark::{Limits, STACK_SIZE, limits};

use crate::Error;

/// The size of a stack, and how much of it calls may use. The rest is for walks over trees, which nesting bounds.
#[derive(Clone, Copy)]
pub struct Stack {
    size: usize,
    pub usable: usize,
}

const STACKS: [Stack; 3] = [
    Stack { size: 8 << 20, usable: 2 << 20 },
    Stack { size: 32 << 20, usable: 16 << 20 },
    Stack { size: STACK_SIZE, usable: STACK_SIZE - (16 << 20) },
];

impl Stack {
    pub fn first(limits: &Limits) -> Self {
        STACKS[usize::from(limits.nesting > Limits::default().nesting)]
    }

    pub fn larger(self) -> Option<Self> {
        STACKS.into_iter().find(|stack| stack.size > self.size)
    }

    /// Starts a thread that works for the same call as this one.
    pub fn spawn(self, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
        let (builder, work) = self.prepare(work)?;
        builder.spawn(work).map(drop).map_err(cannot_start)
    }

    /// The same, and waits for it.
    pub fn run<T: Send>(self, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        let (builder, work) = self.prepare(work)?;
        thread::scope(|scope| {
            builder.spawn_scoped(scope, work).map_err(cannot_start)?.join().map_err(|_| Error::panic())
        })
    }

    fn prepare<T>(self, work: impl FnOnce() -> T + Send) -> Result<(Builder, impl FnOnce() -> T + Send), Error> {
        let (account, mut room) = (Account::current(), Reservation::current());
        room.add_stack(self.size, self.usable).map_err(|refused| limits::exceeded(refused.to_string()))?;
        let work = move || {
            let _room = room;
            let result = match account {
                Some(account) => account.enter(work),
                None => work(),
            };
            limits::release_room();
            result
        };
        Ok((Builder::new().name("ytt".into()).stack_size(self.size), work))
    }
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::internal(format_args!("cannot start a thread: {error}"))
}
