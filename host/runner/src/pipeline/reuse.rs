//! Gives a template step's last result again, if nothing that it depends on has changed.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use pkgfn_sdk::{Event, Query, Rendered, Result};
use pkgfn_wire::{Done, Host, Input, Method, Output, WAITING_FOR_MEMORY};
use serde_json::Value;

use super::StepHost;
use crate::reuse::digest::Digester;
use crate::reuse::kept::{Kept, Packed, Transcript};

/// A step that says more is not kept.
const MOST_LOGS: usize = 1000;

impl StepHost<'_> {
    /// Calls a template step, unless its result is known.
    pub(super) async fn render(&self, input: Input) -> Result<Rendered> {
        let (client, timeout) = (&self.ready.function.client, self.ready.planned.timeout);
        let Some(slot) = self.pipeline.reuse.map(|reuse| reuse.next_slot()) else {
            return client.call(Method::Template, input, timeout, self).await;
        };
        let (digester, mut request) = (&slot.cache.digester, None);
        if let Some(kept) = slot.get() {
            request = digester.request(&input);
            if request == Some(kept.request)
                && tokio::time::timeout(timeout, self.still_holds(&kept, digester)).await == Ok(true)
                && let Some(rendered) = kept.result.unpack()
            {
                slot.cache.hits.inc();
                kept.transcript.logs.iter().for_each(|log| self.event(Event::Log(log.clone())));
                return Ok(rendered);
            }
            slot.clear();
        }
        slot.cache.misses.inc();

        let recorder = Recorder { host: self, digester, transcript: Mutex::default() };
        let output: Output = client.call(Method::Template, input.clone(), timeout, &recorder).await?;
        let instance = match &output.done {
            Done::Templated(done) if done.reusable => done.instance.clone(),
            _ => String::new(),
        };
        let (rendered, transcript) = (Rendered::from(output), recorder.transcript.into_inner());
        if !instance.is_empty()
            && transcript.logs.len() <= MOST_LOGS
            && let Some(request) = request.or_else(|| digester.request(&input))
            && let Some(result) = Packed::new(&rendered)
        {
            slot.put(Kept { request, instance, transcript, result });
        }
        Ok(rendered)
    }

    /// Whether the server that gave a result still serves the function, and the objects that it saw are as they were.
    async fn still_holds(&self, kept: &Kept, digester: &Digester) -> bool {
        let ready = self.ready;
        if kept.instance != ready.instance
            && !ready.function.client.has_instance(&kept.instance, &ready.planned.options).await
        {
            return false;
        }
        // Each query is one that the function would make again, since all the answers before it are the same.
        for (query, answer) in &kept.transcript.queries {
            if !self.observe(query).await.is_ok_and(|objects| digester.objects(&objects) == *answer) {
                return false;
            }
        }
        true
    }
}

/// Notes what passes between a function and the host.
struct Recorder<'a> {
    host: &'a dyn Host,
    digester: &'a Digester,
    transcript: Mutex<Transcript>,
}

impl Host for Recorder<'_> {
    fn event(&self, event: Event) {
        if let Event::Log(log) = &event {
            let logs = &mut self.transcript.lock().logs;
            if logs.len() <= MOST_LOGS && log.message != WAITING_FOR_MEMORY {
                logs.push(log.clone());
            }
        }
        self.host.event(event);
    }

    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            let objects = self.host.observe(query).await?;
            self.transcript.lock().queries.push((query.clone(), self.digester.objects(&objects)));
            Ok(objects)
        })
    }

    fn most_rounds(&self) -> usize {
        self.host.most_rounds()
    }
}
