"""Finds which of a program's functions one run calls. For Linux on x86-64, and a program with a fixed address."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Collection
from typing import Any

# From ptrace(2) and wait(2).
TRACEME, PEEKUSER, POKEUSER, CONT, DETACH, SETOPTIONS = 0, 3, 6, 7, 17, 0x4200
FOLLOW_THREADS_AND_CHILDREN, EVENT_EXEC = 0x1E, 4
INSTRUCTION_POINTER, BREAKPOINT = 16 * 8, b"\xcc"

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def called(functions: Collection[int], command: list[str], **options: Any) -> tuple[int, set[int]]:
    """Runs a command with a breakpoint at each of these addresses, and returns its exit status and those that were
    hit. The options are those of `subprocess.Popen`."""
    child = subprocess.Popen(command, preexec_fn=lambda: ptrace(TRACEME, 0, 0, 0), **options)  # noqa: PLW1509
    os.waitpid(child.pid, 0)
    ptrace(SETOPTIONS, child.pid, 0, FOLLOW_THREADS_AND_CHILDREN)
    with open(f"/proc/{child.pid}/mem", "r+b") as memory:
        first_bytes = {address: os.pread(memory.fileno(), 1, address) for address in functions}
        for address in functions:
            os.pwrite(memory.fileno(), BREAKPOINT, address)
    ptrace(CONT, child.pid, 0, 0)
    hit = set()
    while True:
        thread, status = os.wait()
        if os.WIFSTOPPED(status):
            reason, event = os.WSTOPSIG(status), status >> 16
            address = ptrace(PEEKUSER, thread, INSTRUCTION_POINTER, 0) - 1
            if reason == signal.SIGTRAP and not event and address in first_bytes:
                hit.add(address)
                # A forked child has a copy of its own.
                with open(f"/proc/{thread}/mem", "r+b") as memory:
                    os.pwrite(memory.fileno(), first_bytes[address], address)
                ptrace(POKEUSER, thread, INSTRUCTION_POINTER, address)
            passed_on = 0 if reason in (signal.SIGTRAP, signal.SIGSTOP) else reason
            ptrace(DETACH if event == EVENT_EXEC else CONT, thread, 0, passed_on)
        elif thread == child.pid:
            return os.waitstatus_to_exitcode(status), hit
