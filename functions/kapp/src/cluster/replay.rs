//! Notes a call's reads, and makes those of an earlier call again.

use futures::{StreamExt, stream};

use super::reads::{Read, digest};
use super::transport::{Api, Request};

impl Api {
    /// Notes each request from now on, until one is more than a read.
    pub fn note_reads(&self) {
        self.reads.lock().noted = Some(Vec::new());
    }

    /// Ends the noting. The result is `None` if anything but those reads has had a part in the call's course.
    pub fn take_reads(&self) -> Option<Vec<Read>> {
        self.reads.lock().noted.take()
    }

    pub fn reads_so_far(&self) -> usize {
        self.reads.lock().noted.as_ref().map_or(0, Vec::len)
    }

    /// Says that the call goes by something that its reads do not show, such as the time.
    pub fn distrust_reads(&self) {
        self.take_reads();
    }

    /// Whether the cluster gives the same answers. It keeps them, so that a call that goes on need not ask twice.
    pub async fn read_again(&self, reads: &[Read], concurrency: usize) -> bool {
        let mut answers = Vec::new();
        for Read { uri, is_list, answer: expected } in reads {
            answers.push(async move {
                let Ok(request) = http::Request::get(&**uri).body(Vec::new()) else { return false };
                // The call itself tries again where that is worth it.
                let answer = self.send_until_answered(&Request { attempts: 1, ..request.into() }).await;
                let Some(found) = digest(*is_list, &answer) else { return false };
                self.reads.lock().keep(uri, answer);
                found == *expected
            });
        }
        // Each is read to its end, since a request that is dropped takes its connection along.
        stream::iter(answers).buffer_unordered(concurrency).fold(true, |all, same| async move { all && same }).await
    }
}
