"""Records that come from a server and not from a file: choosing the transport, and following it."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from queue import Empty, Full, Queue
from typing import Any

from botsieve.contracts import Fetched, Transport
from botsieve.errors import BotsieveError, OutputError, SettingsError, SourceError
from botsieve.reading.remote import shown
from botsieve.registry import Registry
from botsieve.settings import Settings, url_scheme

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.5, 30.0
_MAX_WAITING, _CLOSE_SECONDS = 2, 2.0


def is_transport(text: str, registry: Registry) -> bool:
    return url_scheme(text) in registry.names("transport")


class Link:
    """One transport, with its options checked. Every call into its plugin goes through here."""

    def __init__(self, url: str, settings: Settings, registry: Registry) -> None:
        from botsieve.delivery.choices import Common, choose

        for name in settings.transports:
            registry.get("transport", name)
        options = settings.transports.get(url_scheme(url) or "", {})
        self._entry, given, common, label = choose(options | {"url": url}, registry, "transport")
        if common != Common(name=common.name):
            raise SettingsError(f"{self._entry}: types and queue_mb are options of sinks")
        try:
            self._transport: Transport = self._entry.create(given)
        except OutputError as error:
            raise SettingsError(f"{self._entry}: {error}") from None
        self.name: str = common.name or getattr(self._transport, "label", label)
        """What its position is kept under."""

    def read(self, position: Any = None) -> Generator[Fetched]:
        with self._entry.running(), closing(self._transport.read(position)) as reading:
            yield from reading

    def stored(self, position: Any) -> None:
        if position is not None and hasattr(self._transport, "stored"):
            with self._entry.running():
                self._transport.stored(position)


def links_among(paths: Iterable[str], settings: Settings, registry: Registry) -> list[Link]:
    """For a command that follows its PATHs. Raises if a URL or its options are wrong."""
    links: dict[str, Link] = {}
    for url in dict.fromkeys(filter(url_scheme, paths)):
        if not is_transport(url, registry):
            raise SourceError(
                f"{shown(url)}: only local files and transports such as kafka:// can be followed; "
                "score reads other URLs"
            )
        link = Link(url, settings, registry)
        if links.setdefault(link.name, link) is not link:
            raise SettingsError(f"two PATHs are called {link.name}; give each a name option")
    return list(links.values())


class Subscription:
    """Reads a link on a thread of its own, so that an outage holds nobody up. It never gives up."""

    def __init__(self, link: Link, position: Any, wake: Callable[[], object] = bool) -> None:
        self.name, self._link, self._wake = link.name, link, wake
        self.position = position
        """After all that `take` has given."""
        self.caught_up, self.unread_bytes = False, 0
        self.problem: str | None = None
        """Why nothing can be read at present."""
        self._waiting: Queue[Fetched] = Queue(_MAX_WAITING)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, args=[position], daemon=True)
        self._thread.start()

    def take(self) -> Fetched | None:
        """Never waits."""
        try:
            fetched = self._waiting.get_nowait()
        except Empty:
            return None
        _, self.position, self.caught_up, self.unread_bytes, _ = fetched
        return fetched

    def stored(self) -> None:
        """Call once `position` is on disk."""
        self._link.stored(self.position)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_CLOSE_SECONDS)

    def _follow(self, position: Any) -> None:
        delay, last = _FIRST_RETRY_SECONDS, None
        while not self._stopping.is_set():
            try:
                with closing(self._link.read(position)) as reading:
                    for fetched in reading:
                        if fetched != last or fetched.lines:
                            self._put(last := fetched)
                        position, delay, self.problem = fetched.position, _FIRST_RETRY_SECONDS, None
                        if self._stopping.is_set():
                            return
            except (BotsieveError, MemoryError) as error:
                self.problem = f"{self.name}: {str(error) or 'out of memory'}"
                self._wake()
            self._stopping.wait(delay)
            delay = min(2 * delay, _LAST_RETRY_SECONDS)

    def _put(self, fetched: Fetched) -> None:
        while not self._stopping.is_set():
            with suppress(Full):
                self._waiting.put(fetched, timeout=0.1)
                self._wake()
                return
