//! No program makes the interpreter panic, and every error has a place. `SEED` and `ROUNDS` explore further.

use fastrand::Rng;
use pkgfn_starlark::Limits;

use crate::language::examples;
use crate::{run_with, with_full_stack};

const TOKENS: &str = r#"def if elif else for in while end lambda return break load not and or ( ) [ ] { } , : ; . = +=
    == < + - * ** / // % << >> & | ^ ~ x y f len range None 0 -1 2147483647 9223372036854775807 1e308 0x 1. "é" "%s"
    "{}" "\xff" ''' " \ # é"#;

const OPERANDS: &str = r#"None True 0 1 -1 3 2147483647 -2147483648 9223372036854775807 -9223372036854775808 (1<<80) 0.5
    float("nan") "" "aé\xff" "%s{}" [] x d (1,"a") set([1]) range(-9,2147483647,99999999) "é".codepoints() len"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn survives(mut program: impl FnMut(&mut Rng) -> String + Send) {
    let limits = Limits { steps: 5000, memory: 1 << 20, call_depth: 50, ..Limits::default() };
    let mut rng = Rng::with_seed(setting("SEED", 1));
    with_full_stack(|| {
        for _ in 0..setting("ROUNDS", 5000) {
            let code = program(&mut rng);
            let outcome = std::panic::catch_unwind(|| run_with(&limits, &code)).expect(&code);
            assert!(outcome.err().is_none_or(|error| !error.frames().is_empty()), "{code}");
        }
    });
}

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

#[test]
fn token_soup() {
    survives(|rng| {
        (0..rng.usize(1..12)).flat_map(|_| [pick(rng, TOKENS), ["", " ", " ", "\n"][rng.usize(..4)]]).collect()
    });
}

#[test]
fn mutated_examples() {
    let examples = examples();
    let programs: Vec<_> = examples.programs().collect();
    survives(|rng| {
        let mut pieces: Vec<_> =
            programs[rng.usize(..programs.len())].split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        let (at, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
        match rng.u8(..4) {
            0 => drop(pieces.remove(at)),
            1 => pieces.swap(at, other),
            2 => pieces.insert(at, pieces[other]),
            _ => pieces.insert(at, pick(rng, TOKENS)),
        }
        pieces.concat()
    });
}

#[test]
fn operations_on_awkward_values() {
    const FUNCTIONS: &str = "chr dict enumerate float getattr hash int list max ord range reversed set sorted str zip";
    survives(|rng| {
        let [a, b, c, d] = [(); 4].map(|()| pick(rng, OPERANDS));
        let arguments = [b, c, d][..rng.usize(..4)].join(", ");
        let operation = match rng.u8(..5) {
            0 => format!("({a}) {} ({b})", pick(rng, "+ - * / // % << >> & | ^ < == in")),
            1 => format!("({a})[{b}:{c}:{d}][::{d}][{b}]"),
            2 => format!("{}({arguments})", pick(rng, FUNCTIONS)),
            _ => format!("[getattr(it, dir(it)[{} % len(dir(it))])({arguments}) for it in [{a}]]", rng.u8(..)),
        };
        format!("x = [1, 2]\nd = {{1: x}}\nx.append(d)\nresult = {operation}")
    });
}
