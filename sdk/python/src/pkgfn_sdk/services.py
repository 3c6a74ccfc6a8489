"""The gRPC services of one function, and the life of a call."""

import dataclasses
import itertools
import json
import logging
import queue
import threading
import time
import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any

import grpc

from .documents import alias_bytes
from .errors import Failure
from .function import METHODS, Function
from .proto import PACKAGE, message
from .request import Request
from .slots import Slots
from .wire import INSTANCE, BrokenRequest, Part, read_request, result_parts

log = logging.getLogger("pkgfn")

CRASHED = Failure("the function crashed", help="this is a bug in the function; its log says where")


class Services:
    """Serves a function."""

    def __init__(self, function: Function, max_calls: int, max_call_seconds: int) -> None:
        self.function = function
        self.slots = Slots(max_calls)
        self.max_call_seconds = max_call_seconds

    def handlers(self) -> dict[str, Any]:
        """A generic handler for each service, by its full name."""
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler

        def codec(name: str) -> tuple[Any, Any]:
            return message(f"{name}Request").FromString, lambda part: _encode(f"{name}Response", part)

        services = {
            "Function": {
                "Describe": unary(self.describe, *codec("Describe")),
                "Check": unary(self.check, *codec("Check")),
            }
        }
        for stage in self.function.stages():
            calls = {method: partial(self.call, method) for method in METHODS[stage]}
            services[stage.title()] = {
                name.title(): stream(call, *codec(stage.title())) for name, call in calls.items()
            }
        named = {f"{PACKAGE}.{name}": methods for name, methods in services.items()}
        return {name: grpc.method_handlers_generic_handler(name, methods) for name, methods in named.items()}

    def describe(self, _request: Any, _context: Any) -> Part:
        """Answers `Describe`."""
        answer = self.function.describe()
        answer["stages"] = [f"STAGE_{stage.upper()}" for stage in answer["stages"]]
        answer["options_schema"] = json.dumps(answer.pop("optionsSchema")).encode()
        return answer

    def check(self, request: Any, _context: Any) -> Part:
        """Answers `Check`."""
        try:
            self.function.read_options(request.options)
        except Failure as failure:
            return {"problems": failure.problems}
        return {"instance": INSTANCE}

    def call(self, method: str, messages: Iterator[Any], context: Any) -> Iterator[Part]:
        """Answers a stage call. The handler runs on a second thread, so that its reports stream while it works."""
        first = list(itertools.islice(messages, 1))
        tenant = first[0].call.app.namespace if first else ""
        if not self.slots.take(tenant):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy; retry")
        deadline = time.monotonic() + self.max_call_seconds
        try:
            request = read_request(itertools.chain(first, messages))
        except BaseException as error:
            self.slots.release(tenant)
            if isinstance(error, BrokenRequest):
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            raise
        replies: queue.SimpleQueue[Part | list[Part]] = queue.SimpleQueue()
        request.is_active = lambda: context.is_active() and time.monotonic() < deadline
        # What a handler says without its answers is not true, and it will run again with them.
        request.report = lambda **part: None if request.open_queries else replies.put(part)
        threading.Thread(target=lambda: replies.put(self._run(method, request)), daemon=True).start()
        while request.is_active():
            try:
                reply = replies.get(timeout=0.2)
            except queue.Empty:
                continue
            if isinstance(reply, list):
                yield from reply
                return
            yield reply
        context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "out of time")

    def _run(self, method: str, request: Request) -> list[Part]:
        """The result's parts, with the one outcome last. The slot is held until the handler really ends."""
        alias_bytes.set(0)
        try:
            request.options = self.function.read_options(request.call.options)
            parts = list(result_parts(getattr(self.function, method)(request)))
        except Failure as failure:
            parts = [{"failure": {"problems": failure.problems}}]
        except BaseException as error:  # noqa: BLE001
            # Its text may hold the request's data, so the log has only its type and place.
            place = "".join(traceback.format_tb(error.__traceback__))
            if not request.open_queries:
                log.error("%s crashed with %s\n%s", request.call.step, type(error).__name__, place)
            parts = [{"failure": {"problems": CRASHED.problems}}]
        finally:
            self.slots.release(request.call.app.namespace)
        if request.open_queries:
            parts = [{"observe": {"queries": [dataclasses.asdict(query) for query in request.open_queries]}}]
        app, step = f"{request.call.app.namespace}/{request.call.app.name}", request.call.step
        log.info("%s function=%s app=%s step=%r outcome=%s", method, self.function.name, app, step, *parts[-1])
        return parts


def _encode(name: str, fields: Part) -> bytes:
    encoded: bytes = message(name)(**fields).SerializeToString()
    return encoded
