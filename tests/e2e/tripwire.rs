//! A TCP proxy that stops at a chosen byte, so that a test can break something at a repeatable point.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Default)]
struct State {
    passed: usize,
    limit: Option<usize>,
    is_tripped: bool,
    /// Connections from before the last release are cut.
    epoch: usize,
}

pub struct Tripwire {
    pub address: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Tripwire {
    pub fn before(upstream: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { address: listener.local_addr().unwrap().to_string(), shared: Arc::default() };
        let (shared, upstream) = (wire.shared.clone(), upstream.to_owned());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&upstream) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    thread::spawn(move || copy(from, to, &shared));
                }
            }
        });
        wire
    }

    /// The bytes since the last call, in both directions.
    pub fn take_count(&self) -> usize {
        std::mem::take(&mut self.shared.0.lock().unwrap().passed)
    }

    /// Holds all traffic after this many more bytes.
    pub fn arm(&self, bytes: usize) {
        let mut state = self.shared.0.lock().unwrap();
        (state.passed, state.limit) = (0, Some(bytes));
    }

    pub fn is_tripped(&self) -> bool {
        self.shared.0.lock().unwrap().is_tripped
    }

    /// Lets the held traffic go on, or cuts its connections.
    pub fn release(&self, cut: bool) {
        let mut state = self.shared.0.lock().unwrap();
        (state.limit, state.is_tripped, state.epoch) = (None, false, state.epoch + usize::from(cut));
        self.shared.1.notify_all();
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, (state, released): &(Mutex<State>, Condvar)) {
    let (epoch, mut buffer) = (state.lock().unwrap().epoch, [0; 64]);
    to.set_nodelay(true).ok();
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let mut state = state.lock().unwrap();
        state.passed += count;
        state.is_tripped |= state.limit.is_some_and(|limit| state.passed > limit);
        let is_cut = released.wait_while(state, |state| state.is_tripped).unwrap().epoch != epoch;
        if is_cut || to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    for stream in [from, to] {
        stream.shutdown(Shutdown::Both).ok();
    }
}
