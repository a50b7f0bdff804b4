"""Settings for the whole process, which the command may choose and a library may not."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OPEN_FILES = 1 << 16


@contextmanager
def tuned_process() -> Iterator[None]:
    # Importing numba makes many objects that live to the end. Collecting among them, during the
    # imports and again at exit, takes longer than scoring a small log.
    gc.set_threshold(200_000)
    # OpenMP's threads spin while they wait, which makes training crawl on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        yield
    finally:
        if "torch" not in sys.modules:  # It reports what was not collected as leaks.
            gc.freeze()


def limit_libraries(threads: int) -> None:
    """Call before XGBoost and scikit-learn are imported."""
    os.environ.update(OMP_NUM_THREADS=str(threads), LOKY_MAX_CPU_COUNT=str(threads))


def tune_for_streaming() -> None:
    """Call before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Batches already run side by side.
    if sys.platform == "linux":
        import ctypes

        # Each batch frees what the next allocates. By default glibc gives that memory back to
        # the kernel in between, and every page faults in again.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, 16 << 20)
            mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def tune_for_watching() -> None:
    """Call before NumPy is imported."""
    tune_for_streaming()
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # A service cannot leave its garbage to the exit.
    import resource

    # Every sensor keeps files open, and the usual soft limit is only 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(OSError, ValueError):
            wanted = min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def yield_to_others(niceness: int) -> None:
    """Threads that start later inherit it."""
    os.nice(max(niceness - os.nice(0), 0))
