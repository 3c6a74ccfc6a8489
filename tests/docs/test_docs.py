"""Every program and command in the docs works. tests/e2e/docs.rs starts the servers, and then this.

Each page's commands run in order, as one script, in a new folder. pages.toml has what a page takes as given, and the
few commands that cannot run here. On a page with `output = true`, a command must also print what the page shows.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SETTINGS = tomllib.loads((HERE / "pages.toml").read_text())
FOLDERS = ["docs", "examples", "functions", "host", "packages", "proto", "sdk"]
FILES = [*ROOT.glob("*.md"), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*.md"))]
PAGES = {name: file.read_text() for file in sorted(FILES) if "/." not in (name := str(file.relative_to(ROOT)))}
FENCE = re.compile(r"^ *(```+|~~~+) *(\S*).*\n((?s:.*?))^ *\1$", re.MULTILINE)
#: A block with no language is output or a drawing, apart from lines that start like this.
SYNOPSIS = re.compile(r"^(?:pkgfn|kubectl|cargo) .*?(?= {3}|$)", re.MULTILINE)
LINK = re.compile(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)")
#: A command in a `console` block, and the output below it.
TYPED = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
#: Where a block in these languages must be found, so that it is compiled and run.
PROGRAMS = {
    "rust": ["sdk/rust/examples/*.rs", "host/authoring/templates/rust/*.rs", "tests/released/programs/rust/*.rs"],
    "go": ["sdk/go/**/*.go", "host/authoring/templates/go/*.go"],
}


def blocks(text, *languages):
    found = [(language, textwrap.dedent(body)) for _, language, body in FENCE.findall(text)]
    return [(language, body) for language, body in found if not languages or language in languages]


def pattern(shown):
    """The shell's pattern for output. `…` is any text, and the width of a table's columns does not count."""
    shown = re.sub(r"(?<=\S) +", " ", shown.strip("\n"))
    return "*".join(re.sub(r"[][\\*?()]", r"\\\g<0>", part) for part in re.split(r"\n?…\n?", shown))


def commands(text, with_output=False):
    """A page's commands, as a script with no continued lines."""
    script = ""
    for language, body in blocks(text, "sh", "console", ""):
        body = body.replace("\\\n", "")
        if language == "console":
            held = "shows {0} <<'OUTPUT'\n{1}\nOUTPUT\n" if with_output else "{2}\n"
            typed = TYPED.findall(body)
            body = "".join(held.format(shlex.quote(line), pattern(shown), line) for line, shown in typed)
        script += body if language else "".join(f"parse {line}\n" for line in SYNOPSIS.findall(body))
    return script


def start_of(rule):
    return re.compile(rf"^( *(?:\w+=\S+ +)*)(?={rule['command']})", re.MULTILINE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run(script, folder):
    proxy = f"http://127.0.0.1:{free_port()}"
    variables = {"HOME": str(folder), "CHECKOUT": str(ROOT), "PORT": str(free_port())}
    # Nothing listens there, so a command that names a real host fails without reaching it.
    variables |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
    with tempfile.TemporaryFile("w+") as log:
        command = ["bash", "-euo", "pipefail", "-c", (HERE / "prelude.sh").read_text() + script]
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        shell = subprocess.Popen(command, cwd=folder, env=os.environ | variables, process_group=0, **streams)
        try:
            status = shell.wait(600)
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGTERM)
        log.seek(0)
        assert status == 0, log.read()[-4000:]


@pytest.fixture
def folder():
    # pytest's own folders are too long for the path of a socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as path:
        yield Path(path)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if commands(text)])
def test_the_commands_run(page, folder):
    settings, text = SETTINGS["pages"].get(page, {}), PAGES[page]
    if settings.get("needs-kapp-controller") and "KAPP_CONTROLLER" not in os.environ:
        lines = re.findall(r"^(?:pkgfn|kubectl) [^|\n]*", commands(text), re.MULTILINE)
        run("".join(f"parse {line}\n" for line in lines), folder)
        return
    script = commands(text[text.index(settings.get("from", "")) :], settings.get("output", False))
    for rule in SETTINGS["not-run"]:
        script = start_of(rule).sub(rf"\1{rule['check']} ", script)
    for old, new in (settings.get("replace", {}) | SETTINGS["replace"]).items():
        script = script.replace(old, new)
    # A reader waits for a server to start.
    script = re.sub(r"^.* --listen (\S+).*&$", r"\g<0>\nawait_server \1", script, flags=re.MULTILINE)
    for name in ("examples", "packages"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "examples/hello/package.yml", folder)
    run(f"{settings.get('given', '')}\n{script}", folder)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, "python")])
def test_the_python_runs(page, folder):
    for _, program in blocks(PAGES[page], "python"):
        (folder / "program.py").write_text(program)
        run("pkgfn function test -- " * ("serve(" in program) + f"{shlex.quote(sys.executable)} program.py", folder)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if blocks(text, *PROGRAMS)])
def test_the_rust_or_go_is_part_of_a_program(page):
    def lines(code):
        return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"

    for language, code in blocks(PAGES[page], *PROGRAMS):
        programs = [lines(file.read_text()) for pattern in PROGRAMS[language] for file in ROOT.glob(pattern)]
        assert any(lines(code) in program for program in programs), f"nothing in {PROGRAMS[language]} has:\n{code}"


def test_the_commands_within_sentences_exist():
    spans = {span for text in PAGES.values() for span in re.findall(r"`(pkgfn [a-z][^`]*)`", FENCE.sub("", text))}
    for span in spans:
        words = re.split(r"\\?\||>| -- ", span)[0].split()
        # These leave out values, or have placeholders for them, so only names count.
        error = subprocess.run([*words, "--help"], capture_output=True, text=True, check=False).stderr
        assert not re.search("unrecognized subcommand|unexpected argument", error), f"{span}\n{error}"


def test_every_block_is_of_a_known_kind():
    checked, data = {"sh", "console", "", "python", "rust", "go"}, {"yaml", "json", "toml", "text"}
    assert [
        (page, kind) for page, text in PAGES.items() for kind, _ in blocks(text) if kind not in checked | data
    ] == []


def test_the_settings_have_nothing_stale():
    scripts = {page: commands(text) for page, text in PAGES.items()}
    for rule in SETTINGS["not-run"]:
        assert rule["why"] and any(map(start_of(rule).search, scripts.values())), rule
    for page, settings in SETTINGS["pages"].items():
        assert scripts[page] and all(old in scripts[page] for old in settings.get("replace", {})), page


def test_every_link_leads_somewhere():
    def anchors(text):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        return {"", *slugs, *re.findall(r'<a id="(.*?)"', text)}

    def is_there(page, path, anchor):
        file = (ROOT / page).parent / path if path else ROOT / page
        return file.exists() and (file.suffix != ".md" or anchor in anchors(file.read_text()))

    links = [(page, *link) for page, text in PAGES.items() for link in LINK.findall(FENCE.sub("", text))]
    assert links and [link for link in links if not is_there(*link)] == []


def test_the_index_has_every_page():
    listed = {f"docs/{path}" for path, _ in LINK.findall(PAGES["docs/README.md"])} | {"docs/README.md"}
    assert [page for page in PAGES if re.match("docs/(?!reference/)", page) and page not in listed] == []


def test_the_messages_for_troubleshooting_are_in_the_source():
    files = [file for part in ("functions", "host", "sdk") for file in (ROOT / part).rglob("src/**/*.rs")]
    files = [file for file in files if "tests" not in (file.stem, file.parent.name)]
    code = "".join(file.read_text().split("#[cfg(test)]\nmod tests {")[0] for file in files)
    code = re.sub(r"\\\n *|^ *//.*", "", code, flags=re.MULTILINE)
    source = code + re.sub(r"\s+", " ", "".join(file.read_text() for file in ROOT.glob("packages/*/*.yml")))
    rows = re.findall(r"^\| (?!Message )(.*?) \|", PAGES["docs/troubleshooting.md"], re.MULTILINE)
    assert rows
    for row in rows:
        messages = [message.strip() for _, message in re.findall(r"(``|`)(.+?)\1", row)]
        assert messages, row
        for message in messages:
            assert re.search(".*".join(map(re.escape, message.split("…"))), source), message
