//! ytt's flags, with no ytt behind the link. Where ytt is on PATH, it must give each result too.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use pkgfn_fixture::{Folder, peer};
use walkdir::WalkDir;

use super::{linked, shell};
use crate::bridge::replay::answer;
use crate::support::assert_has;

const SCHEMA: &str =
    "#@data/values-schema\n---\nname: shop\n#@schema/validation min=1\nsize: 1\nports: [0]\ndb: {user: a}\n";
const TEMPLATE: &str = "#@ load('@ytt:data', 'data')\nname: #@ data.values.name\nsize: #@ data.values.size\n";
const OVERLAY: &str = "#@ load('@ytt:overlay', 'overlay')\n";

/// Calls `check` with a new folder and the PATH for each ytt.
fn with_each_ytt(files: &[(&str, &str)], check: impl Fn(&Folder, &[&str])) {
    check(&linked(files), &["bin"]);
    if let Some(real) = peer("ytt") {
        check(&Folder::with_files(files), &[real.parent().unwrap().to_str().unwrap()]);
    }
}

/// Each command's stdout, or `None` if it must fail. Its stdin is `size: 9`.
fn check(files: &[(&str, &str)], cases: &[(&str, Option<&str>)]) {
    with_each_ytt(files, |folder, path| {
        for (command, expected) in cases {
            let result = answer(&mut shell(folder, path, command), "size: 9\n");
            assert_eq!(result.as_deref().ok(), *expected, "{command} in {path:?}: {result:?}");
        }
    });
}

/// Each file below `out`, as `path: content`.
fn written(folder: &Folder) -> Vec<String> {
    let files = WalkDir::new(folder.join("out")).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = files.filter(|entry| entry.file_type().is_file()).map(|entry| {
        let name = entry.path().strip_prefix(folder.join("out")).unwrap().display().to_string();
        format!("{name}: {}", fs::read_to_string(entry.path()).unwrap())
    });
    files.collect()
}

#[test]
fn values_have_ytts_precedence() {
    let all = "A_a=env A_b=env A_c=env A_d=env A_e=env B_a=1 B_b=1 B_c=1 B_d=1 ytt --data-values-inspect \
               --data-value-file a=text --data-value-yaml a=2 --data-value-yaml b=2 -v a=v -v b=v -v c=first -v c=v \
               --data-values-env-yaml B --data-values-env A --data-values-file all.yml -o json";
    check(
        &[
            ("text", "x\r\n"),
            ("all.yml", "{a: f, b: f, c: f, d: f, e: f, f: f}"),
            ("values/b.yml", "m: {x: 1}\nl: [1]"),
            ("values/c.json", "{\"m\": {\"z\": 2}}"),
            ("values/deep/d.yaml", "l: [2]"),
            ("values/deep/README.md", "{{"),
        ],
        &[
            (all, Some(r#"{"a":"x\r\n","b":2,"c":"v","d":1,"e":"env","f":"f"}"#)),
            ("ytt --data-values-file values --data-values-inspect", Some("m:\n  x: 1\n  z: 2\nl:\n- 2\n")),
            (
                "ytt --data-values-file values --data-value-yaml 'm={k: 1}' --data-value-yaml l= --data-values-inspect",
                Some("m:\n  k: 1\nl: null\n"),
            ),
            (
                "P_a__b_c=1 PP_d=1 ytt --data-values-env P -v a.e=f=g --data-values-inspect",
                Some("a:\n  b_c: \"1\"\n  e: f=g\n"),
            ),
            ("ytt --data-value-file in=- --data-values-inspect", Some("in: |\n  size: 9\n")),
            ("ytt --data-value-file a=values", None),
            ("ytt -v a", None),
            ("ytt -v lib:a=1", None),
            ("ytt -s --data-value-yaml a=yes", None),
        ],
    );
}

#[test]
fn values_meet_the_schema_and_reach_libraries() {
    let user = "#@ load('@ytt:library', 'library')\n#@ load('@ytt:template', 'template')\n\
                --- #@ template.replace(library.get('shop', alias='a').eval())\n";
    check(
        &[
            ("config/s.yml", SCHEMA),
            ("config/t.yml", TEMPLATE),
            ("top/user.yml", user),
            ("top/_ytt_lib/shop/s.yml", SCHEMA),
            ("top/_ytt_lib/shop/t.yml", TEMPLATE),
        ],
        &[
            ("ytt -f config -v name=123 --data-value-yaml size=3", Some("name: \"123\"\nsize: 3\n")),
            ("ytt -f config --data-values-file -", Some("name: shop\nsize: 9\n")),
            (
                "ytt -f config --data-value-yaml 'ports=[1, 2]' -v db.user=b --data-values-inspect -ojson",
                Some(r#"{"db":{"user":"b"},"name":"shop","ports":[1,2],"size":1}"#),
            ),
            ("ytt -f config -v size=3", None),
            ("ytt -f config -v sise=3", None),
            ("ytt -f config --data-value-yaml size=0", None),
            (
                "ytt -f config --data-value-yaml size=0 --dangerous-data-values-disable-validation",
                Some("name: shop\nsize: 0\n"),
            ),
            ("ytt -f config --data-values-schema-inspect", None),
            ("ytt -f config -o openapi-v3", None),
            ("[[ $(ytt -f config --data-values-schema-inspect -o openapi-v3,json) = '{\"components\":'* ]]", Some("")),
            ("ytt -f top -v @shop:name=mine --data-values-file @~a:-", Some("name: mine\nsize: 9\n")),
            ("V_size=4 ytt -f top --data-values-env-yaml @shop:V", Some("name: shop\nsize: 4\n")),
            ("ytt -f top -v @shoe:name=mine", None),
        ],
    );
}

#[test]
fn flags_and_paths_are_read_as_ytt_reads_them() {
    check(
        &[
            ("d/a.yml", "a: yes\n"),
            ("d/a/b.yml", "b: <&>\n"),
            ("d/a-c.yml", "c: 1.5\n"),
            ("-x", "x: 1\n"),
            ("c.yml", "# c\nc: #@ 1\n"),
        ],
        &[
            ("ytt -f d", Some("c: 1.5\n---\na: true\n---\nb: <&>\n")),
            ("ytt --file=d/ --output=json", Some(r#"{"c":1.5}{"a":true}{"b":"\u003c\u0026\u003e"}"#)),
            ("ytt template -fd/a.yml -f=$PWD/d/a/../a-c.yml -f-", Some("a: true\n---\nc: 1.5\n---\nsize: 9\n")),
            ("cd d/a && ytt -f ../a.yml -f .", Some("a: true\n---\nb: <&>\n")),
            ("ytt -f -x -f x.yml=-x -f p.yml=<(echo 'p: #@ 1 + 1')", Some("x: 1\n---\np: 2\n")),
            ("ytt -f -", Some("size: 9\n")),
            ("ytt -f - -f -", None),
            ("ytt -f missing.yml", None),
            ("ytt -f a=b=d", None),
            ("ytt -sf d/a.yml", None),
            ("ytt -s --strict=0 -f d/a.yml -o yaml -o json", Some("a: true\n")),
            ("ytt -f d --file-mark 'a/*:exclusive-for-output=true'", Some("b: <&>\n")),
            ("ytt -f c.yml", None),
            ("ytt --ignore-unknown-comments -f c.yml", Some("c: 1\n")),
            ("ytt", Some("")),
        ],
    );
}

#[test]
fn a_link_is_followed_only_where_it_is_allowed() {
    with_each_ytt(&[("config/a.yml", "a: 1\n"), ("private/b.yml", "b: 2\n")], |folder, path| {
        symlink("../private/b.yml", folder.join("config/b.yml")).unwrap();
        let ytt = |flags: &str| answer(&mut shell(folder, path, &format!("ytt -f config {flags}")), "");
        for flags in ["", "--allow-symlink-destination $PWD/priv"] {
            assert_has(&ytt(flags).unwrap_err(), &["config/b.yml", "--allow-symlink-destination"]);
        }
        for flags in ["--allow-symlink-destination x,$PWD/private", "--dangerous-allow-all-symlink-destinations"] {
            assert_eq!(ytt(flags).unwrap(), "a: 1\n---\nb: 2\n");
        }
    });
}

#[test]
fn output_files_are_added_to_what_is_there() {
    let overlays = format!(
        "{OVERLAY}#@overlay/match by=overlay.subset({{'a': 1}})\n#@overlay/replace\n---\na: new\n\
         #@overlay/match by=overlay.subset({{'b': 1}})\n#@overlay/insert before=True\n---\nfirst: 1\n\
         #@overlay/match by=overlay.subset({{'c': 1}})\n#@overlay/remove\n---\n"
    );
    let files = [
        ("config/a.yml", "a: 1\n"),
        ("config/deep/b.yml", "b: 1\n"),
        ("config/c.yml", "c: 1\n"),
        ("config/empty.yml", "#@ if False:\nd: 1\n#@ end\n"),
        ("config/overlays.yml", &overlays),
        ("config/plain.txt", "plain"),
        ("config/t.txt", "(@= str(1 + 1) @)\n"),
        ("config/data.json", "{}"),
        ("broken.yml", "a: #@ fail('no')"),
        ("out/a.yml", "a longer text from before"),
        ("out/empty.yml", "mine"),
        ("out/overlays.yml", "mine"),
        ("out/deep/notes.md", "mine"),
    ];
    with_each_ytt(&files, |folder, path| {
        let (ytt, before) = (|command| answer(&mut shell(folder, path, command), ""), written(folder));
        ytt("ytt -f config -f broken.yml --output-files out").unwrap_err();
        ytt("ytt -f config -f broken.yml --dangerous-emptied-output-directory out").unwrap_err();
        ytt("ytt -f config -f config/plain.txt --dangerous-emptied-output-directory out").unwrap_err();
        ytt("cd out && ytt -f ../config --dangerous-emptied-output-directory ./").unwrap_err();
        assert_eq!(written(folder), before);

        let names = ["plain.txt", "t.txt", "a.yml", "c.yml", "deep/b.yml"];
        let said = names.map(|name| format!("creating: out/{name}\n")).concat();
        assert_eq!(ytt("ytt -f config --output-files ./out/ -o json").unwrap(), said);
        let made = ["a.yml: a: new\n", "c.yml: ", "deep/b.yml: first: 1\n---\nb: 1\n"];
        let mine = ["deep/notes.md: mine", "empty.yml: mine", "overlays.yml: mine"];
        let texts = ["plain.txt: plain", "t.txt: 2\n"];
        assert_eq!(written(folder), [&made[..], &mine, &texts].concat());
        assert_eq!(fs::metadata(folder.join("out/t.txt")).unwrap().permissions().mode() & 0o777, 0o700);

        // Emptying a link takes away the link.
        symlink("out", folder.join("link")).unwrap();
        ytt("ytt -f config/a.yml --dangerous-emptied-output-directory link/").unwrap();
        assert_eq!(written(folder), [&made[..], &mine, &texts].concat());
        ytt("ytt -f config/a.yml --file-mark a.yml:path=/z.yml --dangerous-emptied-output-directory out").unwrap();
        assert_eq!(written(folder), ["z.yml: a: 1\n"]);
    });
}

#[test]
fn an_error_shows_its_line_and_print_goes_to_stderr() {
    let folder = linked(&[("t.yml", "#@ print('hello')\nsize: #@ sise\n"), ("p.yml", "#@ print('hello')\na: 1\n")]);
    let ytt = |command| answer(&mut shell(&folder, &["bin"], command), "");
    assert_has(&ytt("ytt -f t.yml").unwrap_err(), &["ytt: Error: ", "t.yml:2", "2 | size: #@ sise", "^^^^"]);
    assert_eq!(ytt("ytt -f p.yml 2>&1 >/dev/null").unwrap(), "hello\n");
}
