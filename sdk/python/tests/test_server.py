"""A server as a process."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import grpc
import pytest
from pkgfn_sdk import Function, Rendered
from pkgfn_sdk.proto import PACKAGE, message
from pkgfn_sdk.services import Services
from pkgfn_sdk.wire import result_parts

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


@pytest.mark.usefixtures("server")
def test_a_host_may_ping_for_as_long_as_a_call_is_silent(tmp_path: Path) -> None:
    """gRPC counts the pings that come sooner than it likes, so an hour's pings at once stand for an hour's work."""
    headers, settings, ping, goaway, ack, end_headers = 1, 4, 6, 7, 1, 4
    fields = {":method": "POST", ":scheme": "http", ":path": f"/{PACKAGE}.Template/Template", ":authority": "host"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(bytes([0, len(key), *key.encode(), len(text), *text.encode()]) for key, text in fields.items())

    def frame(kind: int, flags: int = 0, stream: int = 0, body: bytes = b"") -> bytes:
        return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body

    call(tmp_path)
    with socket.socket(socket.AF_UNIX) as host, host.makefile("rb") as answers:
        host.settimeout(60)
        host.connect(str(tmp_path / "s"))
        host.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(settings) + frame(headers, end_headers, 1, block))
        for minute in range(60):
            host.sendall(frame(ping, body=minute.to_bytes(8)))
            while True:
                head = answers.read(9)
                body = answers.read(int.from_bytes(head[:3]))
                assert head[3] != goaway, body
                if (head[3], head[4], body) == (ping, ack, minute.to_bytes(8)):
                    break


def test_the_log_can_be_json() -> None:
    program = "from pkgfn_sdk import logs, services; logs.start_logging('warn', 'json')\n"
    program += "services.log.info('quiet'); services.log.warning('two\\n%s', 'lines')"
    [line] = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr.splitlines()
    assert json.loads(line).items() >= {"level": "WARN", "message": "two\nlines"}.items()


def test_a_reusable_result_names_the_instance_that_check_does():
    function = Function("same", "1.0.0", {}, template=lambda _: Rendered.of([], reusable=True))
    checked = message("CheckResponse")(**Services(function, 1, 1).check(message("CheckRequest")(), None))
    results = [function.template(None), Rendered.of([])]
    kept, other = [message("TemplateResponse")(**list(result_parts(result))[-1]) for result in results]
    assert kept.done.reusable and kept.done.instance == checked.instance != ""
    assert not other.done.reusable
