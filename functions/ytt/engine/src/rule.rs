//! Templates that are compiled once and run many times, such as kapp's rebase and wait rules.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pkgfn_memory::Account;
use serde_json::Value as Json;

use crate::engine::Engine;
use crate::layers::{Layer, Layers};
use crate::stack::Stack;
use crate::tree::{FileName, Item, Node};
use crate::{Error, File, Limits, Options, TIME_LIMIT};

/// Most runs have ended by then.
const SOON: Duration = Duration::from_millis(5);

struct Call {
    documents: Vec<Json>,
    values: Json,
    reply: mpsc::Sender<Result<Vec<Json>, Error>>,
}

/// A set of templates with a thread of its own, which ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Rule {
    calls: mpsc::Sender<Call>,
}

impl Rule {
    /// Takes the files. Each is compiled at the first run, which reports any mistake in it. Setting `cancel` makes
    /// the current run fail soon, and every later one.
    pub fn new(files: Vec<File>, cancel: Arc<AtomicBool>) -> Result<Self, Error> {
        let (calls, inbox) = mpsc::channel::<Call>();
        let limits = Limits { time: Some(TIME_LIMIT), ..Limits::default() };
        Stack::first(&limits).spawn(move || {
            let mut engine = Engine::new(files, Options { limits, ..Options::default() });
            for call in inbox {
                let result =
                    engine.as_mut().map_err(|error| error.clone()).and_then(|engine| answer(engine, &call, &cancel));
                pkgfn_starlark::limits::release_room();
                let _ = call.reply.send(result);
            }
        })?;
        Ok(Self { calls })
    }

    /// Renders the templates after `documents`, with `values` as a plain values file, and waits for the output.
    pub fn run(&self, documents: Vec<Json>, values: Json) -> Result<Vec<Json>, Error> {
        let (reply, result) = mpsc::channel();
        self.calls.send(Call { documents, values, reply }).map_err(Error::internal)?;
        let mut answer = result.recv_timeout(SOON).ok();
        // The rule may be waiting for memory, which a call behind this one on the same thread is to free.
        if let Some(account) = Account::current().filter(|_| answer.is_none()) {
            account.block(&mut || answer = result.recv().ok());
        }
        answer.map_or_else(|| result.recv(), Ok).map_err(Error::internal)?
    }
}

fn answer(engine: &mut Engine, call: &Call, cancel: &Arc<AtomicBool>) -> Result<Vec<Json>, Error> {
    engine.run(Some(cancel), &|thread, library| {
        let document = |name, json| {
            let position = FileName::new(name).at(1);
            Node::from_json(json, &position).map(|node| Item::unkeyed(node, position))
        };
        let mut given = Layers::default();
        if !call.values.is_null() {
            given.values.push(Layer::direct(document("values", &call.values)?, true));
        }
        let first = call.documents.iter().map(|json| document("resource", json)).collect::<Result<Vec<_>, _>>()?;
        let configured = library.configure(thread, given)?;
        let documents = library.evaluate(thread, configured, first)?.documents;
        let mut bytes = 0;
        documents.iter().filter(|it| !it.value.is_blank()).map(|it| it.value.to_json(&mut bytes)).collect()
    })
}
