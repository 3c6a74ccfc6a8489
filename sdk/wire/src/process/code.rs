//! Lets go of the program's code while the process rests.
//!
//! Code is about half of what an idle server holds, and most of it has run only once. The kernel keeps the pages as file
//! cache, which it frees first, and maps each one again when it is next needed.

use std::fs;
use std::ops::Range;

/// Call it only after some seconds with no work, since the next call pays up to a millisecond of page faults.
pub fn release() {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap_or_default();
    for range in unchanged_parts(&maps) {
        // The first takes the pages out of the container's working set, and the second out of the process.
        for advice in [libc::MADV_COLD, libc::MADV_DONTNEED] {
            #[allow(unsafe_code, reason = "no crate offers this advice on memory that it has not mapped itself")]
            // SAFETY: Nothing can write to the range, and no page of it differs from its file. So whatever reads it
            // gets the same bytes as before. The program stays mapped while it runs.
            let _ = unsafe { libc::madvise(range.start as *mut _, range.len(), advice) };
        }
    }
}

/// The program's code, and the constants that lie before it, unless a debugger has written to them. What follows the
/// code may be read-only too, but the loader has changed it, which an emulator's `maps` do not show. `maps` is as
/// proc_pid_smaps(5) describes it.
fn unchanged_parts(maps: &str) -> Vec<Range<usize>> {
    let (mut mappings, mut code) = (Vec::new(), None);
    for line in maps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Anonymous:" | "Swap:", size, _] if size != "0" => {
                mappings.last_mut().into_iter().for_each(|(_, _, is_unchanged)| *is_unchanged = false);
            }
            [range, access, _, device, inode, ..] if !range.ends_with(':') => {
                let address = |text| usize::from_str_radix(text, 16).unwrap_or_default();
                let range = range.split_once('-').map_or(0..0, |(start, end)| address(start)..address(end));
                if range.contains(&(release as fn() as usize)) && inode != "0" {
                    code = Some(((device, inode), range.end));
                }
                mappings.push((range, (device, inode), matches!(access, "r--p" | "r-xp")));
            }
            _ => {}
        }
    }
    let Some((own_file, end)) = code else { return Vec::new() };
    mappings.retain(|(range, file, is_unchanged)| *is_unchanged && *file == own_file && range.end <= end);
    mappings.into_iter().map(|(range, ..)| range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_file_can_give_again_is_released() {
        static RELOCATED: &[&str] = &["constant"];
        let (table, heap) = (std::hint::black_box(RELOCATED), Box::new(7));
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let addresses = [release as fn() as usize, table.as_ptr().addr(), (&raw const *heap).addr()];
        for maps in [maps.replace("Anonymous:", "Other:"), maps.clone()] {
            let parts = unchanged_parts(&maps);
            assert_eq!(addresses.map(|at| parts.iter().any(|part| part.contains(&at))), [true, false, false]);
        }
        assert!(unchanged_parts(&maps.replace("Rss:", "Anonymous: 4 kB\nRss:")).is_empty());
        release();
        assert_eq!((table, *heap), (&["constant"][..], 7));
    }
}
