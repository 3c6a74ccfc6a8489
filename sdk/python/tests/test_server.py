"""A server as a process."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from pkgfn_sdk.proto import PACKAGE, message

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

#: The handler leaves 200 MB of garbage in a cycle, among pieces that stay.
PROGRAM = """
import resource
from pkgfn_sdk import Failure, Function, serve

kept = []

def template(_request):
    garbage = [(b"x" * 20_000, n % 100 or kept.append(bytes(1000))) for n in range(10_000)]
    garbage.append(garbage)
    raise Failure("answered")

resource.setrlimit(resource.RLIMIT_NOFILE, (40, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
serve(Function("hungry", "1.0.0", {}, template=template))
"""


def until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def server(tmp_path: Path) -> Iterator[int]:
    with subprocess.Popen([sys.executable, "-c", PROGRAM, "--listen", f"unix:{tmp_path}/s"]) as process:
        try:
            until((tmp_path / "s").exists)
            yield process.pid
        finally:
            process.kill()


def call(folder: Path) -> None:
    request, response = message("TemplateRequest"), message("TemplateResponse")
    with grpc.insecure_channel(f"unix:{folder}/s") as channel:
        template = channel.stream_stream(
            f"/{PACKAGE}.Template/Template", request.SerializeToString, response.FromString
        )
        [reply] = template(iter([request(call={"step": "a"}), request(end={})]), timeout=60, wait_for_ready=True)
    assert reply.failure.problems[0].message == "answered"


def mib(process: int, field: str) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split(f"{field}:")[1].split()[0]) >> 10


def test_an_idle_server_gives_memory_back(server: int, tmp_path: Path) -> None:
    call(tmp_path)
    until(lambda: mib(server, "VmRSS") < mib(server, "VmHWM") - 150)


@pytest.mark.usefixtures("server")
def test_the_soft_limit_of_open_files_does_not_stop_a_server(tmp_path: Path) -> None:
    call(tmp_path)
    with ExitStack() as idle:
        for _ in range(60):
            idle.enter_context(socket.socket(socket.AF_UNIX)).connect(str(tmp_path / "s"))
        call(tmp_path)
