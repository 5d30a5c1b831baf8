"""Tuning of memory management, for commands that own their process."""

import atexit
import ctypes
import gc
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def collect_garbage_rarely() -> None:
    """Importing and tracing make many objects that stay, and Python would scan them again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def reuse_freed_memory() -> None:
    """Call before any thread starts.

    On a CPU, XLA allocates a step's scratch memory anew for every step. glibc hands large blocks back to the
    kernel when they are freed, so each step would pay a page fault for every 4 KB that it touches.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
