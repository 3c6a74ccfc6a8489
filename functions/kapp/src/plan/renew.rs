//! `renew-duration`: changes an object from time to time, so that it is updated, replaced or versioned.

use jiff::Timestamp;

use crate::error::{Result, error};
use crate::keys;
use crate::object::Object;
use crate::options::duration;
use crate::record::Passes;

pub fn renew(object: &mut Object, live: Option<&Object>, passes: &Passes) -> Result<()> {
    let Some(period) = object.annotation(keys::RENEW_DURATION) else { return Ok(()) };
    let period = duration(period).map_err(|cause| cause.at(keys::RENEW_DURATION))?;
    let Some(live) = live else { return Ok(()) };
    let stamp = live.annotation(keys::LAST_RENEWED);
    let renewed = stamp.map(str::parse::<Timestamp>).transpose();
    let renewed = renewed.map_err(|_| error!("{} in the cluster is not an RFC 3339 time", keys::LAST_RENEWED))?;

    let now = Timestamp::now();
    let last = renewed.max(live.created());
    let due = last.is_none_or(|last| last.checked_add(period).is_ok_and(|next| next <= now));
    if due && !passes.include(last) {
        object.annotate(keys::LAST_RENEWED, format!("{now:.0}"));
    } else if let Some(stamp) = stamp {
        object.annotate(keys::LAST_RENEWED, stamp);
    }
    Ok(())
}
