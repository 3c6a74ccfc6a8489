//! The room that an OS thread's values have in the memory of the server that it works for.

use std::cell::RefCell;

use pkgfn_memory::{Refused, Reservation};

use super::{METER, exceeded};
use crate::{Error, Result};

thread_local! {
    static ROOM: RefCell<Option<Reservation>> = const { RefCell::new(None) };
}

/// The count of live bytes leaves out the allocator's rounding, and buffers that are being filled.
fn with_slack(live: isize) -> usize {
    let live = live.max(0).unsigned_abs();
    live + live / 2
}

/// Waits until there is room for `live` bytes, and returns how many there is room for.
pub(super) fn cover(live: isize) -> Result<isize> {
    ROOM.with_borrow_mut(|room| {
        let room = room.get_or_insert_with(Reservation::current);
        room.cover_blocking(with_slack(live)).map_err(refusal)?;
        Ok(isize::try_from(room.bytes() / 3 * 2).unwrap_or(isize::MAX).max(live))
    })
}

/// Between runs, gives back the room that this OS thread's live values do not need.
pub fn release_room() {
    let live = METER.with(|meter| meter.live.get());
    ROOM.with_borrow_mut(|room| room.iter_mut().for_each(|room| room.shrink(with_slack(live))));
}

/// Takes room in the server's memory for something that is no value and lasts to the end of the call, such as code.
pub fn keep(bytes: usize) -> Result<()> {
    pkgfn_memory::keep(bytes).map_err(refusal)
}

fn refusal(refused: Refused) -> Error {
    exceeded(refused.to_string())
}
