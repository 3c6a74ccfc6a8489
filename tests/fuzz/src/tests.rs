//! Each property, on seeded mutations of its first inputs.

use fastrand::Rng;

use super::*;

fn holds(seeds: Vec<Vec<u8>>, rounds: u64, mutate: fn(&mut Rng, &mut Vec<u8>), check: fn(&[u8]) -> bool) {
    let passes = |input: &[u8]| {
        std::panic::catch_unwind(|| check(input)).unwrap_or_else(|_| panic!("for b\"{}\"", input.escape_ascii()))
    };
    assert!(seeds.iter().filter(|seed| passes(seed)).count() >= seeds.len() / 3, "too few seeds are accepted");
    let mut accepted = 0;
    for seed in 0..rounds {
        let mut random = Rng::with_seed(seed);
        let mut input = random.choice(&seeds).unwrap().clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut random, &mut input));
        accepted += u64::from(passes(&input));
    }
    assert!(accepted > rounds / 50, "only {accepted} mutations were accepted, so they test little");
}

fn mutate_bytes(random: &mut Rng, input: &mut Vec<u8>) {
    let (at, other) = (random.usize(..=input.len()), random.usize(..=input.len()));
    let (end, piece) = (input.len().min(at + 1), input[other..input.len().min(other + 8)].to_vec());
    match random.u8(..8) {
        0 => input.truncate(at),
        1 => drop(input.drain(at..end)),
        2 | 3 => drop(input.splice(at..at, piece)),
        _ => drop(input.splice(at..end, [random.u8(..)])),
    }
}

/// Most changes to a tar only break a checksum, so this mends each header's.
fn mutate_archive(random: &mut Rng, input: &mut Vec<u8>) {
    const CHECKSUM: std::ops::Range<usize> = 148..156;
    mutate_bytes(random, input);
    for header in input.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        if random.u8(..4) == 0 {
            // The start of the name, the size, the type, and the start of a link's target.
            let at = random.choice([0, 1, 2, 133, 134, 156, 157, 158, 159]).unwrap();
            header[at] = *random.choice(b"./\0\\ab01257LKxgS").unwrap();
        }
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:07o}\0").as_bytes());
    }
}

fn mutate_command(random: &mut Rng, input: &mut Vec<u8>) {
    const NOISE: [&str; 13] =
        ["", "-", "--", "-f", "=", "-f=", "--é=ü", "\0", "..", "delete", "inspect", "--yes=2", "-\u{301}"];
    let text = String::from_utf8_lossy(input).into_owned();
    let mut words: Vec<_> = text.split(' ').map(str::to_owned).collect();
    let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
    let path = random.choice(bridge::PATHS).unwrap().0;
    match random.u8(..8) {
        0 => drop(words.remove(at)),
        1 => words.swap(at, other),
        2 => words.insert(at, random.choice(NOISE).unwrap().into()),
        3 => words.insert(at, path.into()),
        _ => {
            let Some(word) = words[at..].iter_mut().find(|word| word.contains('$')) else { return };
            let start = word.find('$').unwrap();
            word.replace_range(start..start + 2, path);
        }
    }
    *input = words.join(" ").into_bytes();
}

#[test]
fn archives() {
    holds(archive::seeds(), 5000, mutate_archive, archive::check);
}

#[test]
fn bridge_commands() {
    holds(bridge::seeds(), 3000, mutate_command, bridge::check);
}

#[test]
fn starlark_programs() {
    holds(starlark::seeds(), 2000, mutate_bytes, starlark::check);
}

#[test]
fn templates() {
    holds(template::seeds(), 2000, mutate_bytes, template::check);
}

#[test]
fn yaml_texts() {
    holds(yaml::seeds(), 5000, mutate_bytes, yaml::check);
}
