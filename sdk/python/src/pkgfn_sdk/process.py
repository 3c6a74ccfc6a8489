"""What a process does so that it can serve many tenants for a long time."""

import ctypes
import gc
import resource

from .services import log

#: Programs inherit the limit, and some close every descriptor up to it as they start.
MOST_OPEN_FILES = 1 << 20


def raise_open_files() -> None:
    """Raises the soft limit of open files to the hard one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (OSError, ValueError) as error:
            log.warning("raising the limit of open files to %d: %s", wanted, error)


def release_memory() -> None:
    """Gives free memory back to the system. glibc keeps it until it is told; other C libraries need no telling."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
