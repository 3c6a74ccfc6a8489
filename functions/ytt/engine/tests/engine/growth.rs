//! Long lists and many faults give the results that short ones do.

use pkgfn_ytt_engine::{File, Job};

use crate::job;

const MANY: usize = 5000;
const START: &str = "#@ load('@ytt:overlay', 'overlay')\n#@ def item(n):\nname: #@ 'n%d' % n\nvalue: 0\n#@ end\n";

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn a_long_list_is_overlaid_by_name_within_few_steps() {
    let left = format!("#@ for/end n in range({MANY}):\n- #@ item(n)\n");
    let right = lines(MANY, |n| match n % 3 {
        0 => format!("#@overlay/match by='name'\n#@overlay/remove\n- name: n{n}\n"),
        1 => format!("#@overlay/match by=overlay.map_key('name')\n- {{name: n{n}, value: {n}}}\n"),
        _ => format!("#@overlay/match by='name', missing_ok=True\n- name: new{n}\n"),
    });
    let expected = lines(MANY, |n| match n % 3 {
        0 => String::new(),
        rest => format!("- name: n{n}\n  value: {}\n", if rest == 1 { n } else { 0 }),
    }) + &lines(MANY, |n| if n % 3 == 2 { format!("- name: new{n}\n") } else { String::new() });
    for template in [
        format!("{START}---\n{left}#@overlay/match by=overlay.all\n---\n{right}"),
        format!("{START}---\n#@ def a():\n{left}#@ end\n#@ def b():\n{right}#@ end\n--- #@ overlay.apply(a(), b())\n"),
    ] {
        let mut job = job(template);
        // A look at each item for each match would take 25 million.
        job.options.limits.steps = 1_000_000;
        assert!(job.run().unwrap() == expected);
    }
}

#[test]
fn matching_by_name_equals_a_function_that_compares_names() {
    // `shared` is an item twice, and also inside another item, where an overlay renames it.
    let left = "#@ shared = item(100)\n---\n#@ for/end n in range(40):\n- #@ item(n % 35)\n- #@ shared\n- #@ shared\n\
                - name: holder\n  value: 0\n  inner: #@ shared\n";
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut right = String::new();
        for step in 0..150 {
            let (name, other) = (random.usize(..45), random.usize(..45));
            let matching = "#@overlay/match by=by, expects='0+'\n";
            right += &match random.usize(..100) {
                0..6 => format!("{matching}#@overlay/remove\n- name: n{name}\n"),
                6..8 => format!("{matching}#@overlay/insert before=True\n- {{name: n{name}, value: new}}\n"),
                8..16 => format!("{matching}#@overlay/replace via=lambda a, b: item({other})\n- name: n{name}\n"),
                16..24 => format!("{matching}- {{name: holder, value: 0, inner: {{name: n{other}}}}}\n"),
                24..30 => format!("- {{name: n{name}, value: added}}\n"),
                30 => format!("#@overlay/match by=overlay.index({name}), when=1\n- name: n{other}\n"),
                31 => format!("#@overlay/match by='value', expects='0+'\n- {{name: n{other}, value: {name}}}\n"),
                _ => format!("{matching}- {{name: n{name}, value: {step}}}\n"),
            };
        }
        let run = |by| job(format!("{START}#@ by = {by}\n{left}#@overlay/match by=overlay.all\n---\n{right}")).run();
        let compared = run("lambda at, left, right: left['name'] == right['name']").unwrap();
        assert_eq!(run("'name'").unwrap(), compared, "seed {seed}");
    }
}

#[test]
fn an_item_without_the_name_is_an_error_in_a_long_list_too() {
    let matches = "#@ for/end n in range(50):\n#@overlay/match by='name'\n- #@ item(n)\n";
    let left = "---\n#@ for/end n in range(50):\n- #@ item(n)\n#@overlay/match by=overlay.all\n---\n";
    for (between, fault) in [("- other: 1\n", "every item must have it"), ("- 1\n", "every item must be a map")] {
        let error = job(format!("{START}{left}{matches}{between}{matches}")).run().unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn many_unknown_values_give_the_real_error() {
    let (known, given) = (lines(MANY, |n| format!("k{n}: 0\n")), lines(MANY, |n| format!("k{n}x: 1\n")));
    let declared = |annotation| File::new("a.yml", format!("#@{annotation}\n---\n{known}"));
    let overlay = || File::new("b.yml", format!("#@data/values\n---\n{given}"));
    let plain = vec![File::new("v.yml", given.clone())];
    for (files, values, fault) in [
        (vec![declared("data/values-schema")], plain, "unknown value `k0x`"),
        (vec![declared("data/values"), overlay()], Vec::new(), "there is no key `k0x`"),
    ] {
        let error = Job { files, values, ..Job::default() }.run().unwrap_err().to_string();
        for part in [fault, "did you mean `k0`?", "and 4900 more problems"] {
            assert!(error.contains(part), "{part}: {error}");
        }
    }
}
