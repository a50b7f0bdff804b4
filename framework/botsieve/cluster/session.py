"""The connection to a Dask scheduler, which may be one of our own on this machine."""

import logging
import os
import pickle
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from typing import Any

import dask.config
import distributed

from botsieve.cluster.parts import Outcome, Part
from botsieve.errors import ClusterError
from botsieve.summary import counted

log = logging.getLogger(__name__)
LOCAL = "local"
CONNECT_SECONDS, WORKER_SECONDS, _LOOK_SECONDS = 10, 300, 2
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ": {
        # By default Dask has freed memory handed back at once, and each batch faults it in again.
        "MALLOC_TRIM_THRESHOLD_": 128 << 20,
        "MALLOC_MMAP_THRESHOLD_": 16 << 20,
        "OMP_NUM_THREADS": 1,
        "OPENBLAS_NUM_THREADS": 1,
    },
}


class Session:
    def __init__(self, address: str, local_workers: int | None) -> None:
        self._address, self._news = address, threading.Event()
        with ExitStack() as stack:
            stack.enter_context(_quiet())
            target = stack.enter_context(_local(local_workers)) if address == LOCAL else address
            try:
                self._client: Any = distributed.Client(  # type: ignore[no-untyped-call]
                    target, timeout=CONNECT_SECONDS, set_as_default=False
                )
            except Exception as error:  # It has no error of its own for a bad address or TLS.
                reason = error.__cause__ or error
                raise ClusterError(
                    f"cannot reach a Dask scheduler at {address}: {reason}; start one with "
                    "`dask scheduler`, or give --scheduler local"
                ) from None
            stack.callback(self._client.close)
            if address != LOCAL:
                with self._reporting():
                    self._check_versions()
            self.close = stack.pop_all().close

    def _check_versions(self) -> None:
        own, ask = metadata.version("botsieve"), partial(metadata.version, "botsieve")
        versions = self._client.run(ask, on_error="return")
        try:
            versions["the scheduler"] = self._client.run_on_scheduler(ask)
        except metadata.PackageNotFoundError as error:
            versions["the scheduler"] = error
        for where, version in versions.items():
            if version != own:
                has = f"botsieve {version}" if isinstance(version, str) else "no botsieve"
                raise ClusterError(f'{where} has {has}; install "botsieve[cluster]=={own}" there')

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise ClusterError(
                f"one part of the job ended {counted(error.allowed_failures + 1, 'worker')}; "
                "give the workers more memory, and see their logs"
            ) from None
        except (CancelledError, OSError) as error:
            raise ClusterError(
                f"lost the Dask scheduler at {self._address} ({type(error).__name__}); "
                "run the command again"
            ) from None

    def run(
        self, parts: Sequence[Part[Any, Any, Any]], shared: object, ordered: bool
    ) -> Iterator[Outcome]:
        client, job = self._client, uuid.uuid4().hex
        with self._reporting():
            # As a task and not scattered, so that the scheduler can make it again for a new worker.
            common = client.submit(partial(pickle.loads, pickle.dumps(shared)), key=f"shared-{job}")
            waiting = [
                client.submit(part.run, common, key=(f"botsieve-{job}", number))
                for number, part in enumerate(parts)
            ]
            for future in waiting:
                future.add_done_callback(lambda _: self._news.set())
            while waiting:
                waiting.remove(future := self._next(waiting[:1] if ordered else waiting))
                yield future.result()

    def _next(self, futures: Sequence[Any]) -> Any:
        staffed_at, warned = time.monotonic(), False
        while not (done := [future for future in futures if future.done()]):
            if self._client.status == "closed":
                raise CancelledError
            if self._news.wait(_LOOK_SECONDS):
                self._news.clear()
                continue
            if self._client.status != "running" or self._client.nthreads():
                staffed_at = time.monotonic()
            elif time.monotonic() > staffed_at + WORKER_SECONDS:
                raise ClusterError(
                    f"the Dask scheduler at {self._address} has had no worker for "
                    f"{WORKER_SECONDS} s; start one with `dask worker {self._address}`"
                )
            elif not warned and self._address != LOCAL:
                warned = True
                log.warning("the Dask scheduler at %s has no worker; waiting", self._address)
        return done[0]


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for what it recovers from, and for what is reported here in words."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _local(workers: int | None) -> Iterator[Any]:
    """A worker runs whatever it is sent, so TLS with throwaway keys keeps other users out."""
    from dask.system import CPU_COUNT

    environment = dict(os.environ)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="botsieve-") as scratch,
            dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": scratch}),
            distributed.LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers or CPU_COUNT,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            ) as cluster,
        ):
            yield cluster
    except RuntimeError as error:
        raise ClusterError(f"cannot run a local Dask cluster: {error}") from None
    finally:  # Dask sets the workers' variables in this process too.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
