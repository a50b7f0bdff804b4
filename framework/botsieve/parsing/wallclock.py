"""Reads times as programs print them for people: in local time, and in the site's own format."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa

from botsieve.arrays import Array, numbers, to_arrow
from botsieve.errors import SourceError
from botsieve.jit import kernel
from botsieve.parsing.spans import Spans
from botsieve.parsing.values import (
    FIRST_TIME,
    INVALID,
    LAST_TIME,
    parse_time,
    parse_time_of_day,
)

UNREAD, ABSOLUTE, LOCAL, UNDATED = range(4)
"""What a value turned out to be."""
_EPOCH = datetime(1970, 1, 1)
_COMPILED = re.compile(r"[\d.,]+|(\d{4}[-/]\d\d[-/]\d\d.)?\d\d:\d\d:\d\d([.,]\d+)?([-+Z][\d:]*)?")
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")
_NUMERIC_DATES = "%Y/%m/%d %d/%m/%Y %m/%d/%Y %d/%m/%y %m/%d/%y %y/%m/%d".split()
_DATES = [date.replace("/", mark) for date in _NUMERIC_DATES for mark in "/-."]
_DATES += ["%d %b %y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y", "%B %d, %Y"]
_CLOCKS = [" %H:%M:%S", ".%H:%M:%S", " %I:%M:%S %p", " %H:%M:%S %z", " %H:%M:%S UTC"]
_FORMATS = [date + clock for date in _DATES for clock in _CLOCKS] + ["%a %b %d %H:%M:%S %Y"]


@kernel
def _read(
    data: Array, befores: Array, ends: Array, milliseconds: bool, times: Array, kinds: Array
) -> None:
    for row in range(len(times)):
        at, end = befores[row] + 1, ends[row]
        time, is_absolute = parse_time(data, at, end, milliseconds)
        kind = ABSOLUTE if is_absolute else LOCAL
        if time == INVALID:
            time, stop = parse_time_of_day(data, at, end)
            kind = UNDATED if stop == end else UNREAD
        good = at < end and FIRST_TIME <= time <= LAST_TIME
        times[row], kinds[row] = (time, kind) if good else (0, UNREAD)


@lru_cache(maxsize=4096)
def _whole_seconds(text: str, form: str) -> tuple[int, int]:
    try:
        moment = datetime.strptime(text, form)
        kind = ABSOLUTE if moment.tzinfo or form.endswith("UTC") else LOCAL
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except ValueError, OverflowError:
        return 0, UNREAD
    return (moment - _EPOCH) // timedelta(microseconds=1), kind


def _formatted(text: str, form: str) -> tuple[int, int]:
    fraction = _FRACTION.search(text)
    time, kind = _whole_seconds(_FRACTION.sub("", text), form)
    return time + (int(fraction[1][:6].ljust(6, "0")) if fraction else 0), kind


def find_format(samples: Sequence[str]) -> str:
    """The one `strptime` format that most of a file's first times have, or "" if none is needed."""
    samples = [text for text in samples if text]
    if not samples or 2 * sum(bool(_COMPILED.fullmatch(text)) for text in samples) >= len(samples):
        return ""

    def read(form: str, texts: Iterable[str]) -> tuple[tuple[int, int], ...]:
        return tuple(_formatted(text, form) for text in texts)

    forms = [form for form in _FORMATS if any(kind for _, kind in read(form, samples[:3]))]
    readings = {read(form, samples): form for form in forms}
    counts = {form: sum(kind != UNREAD for _, kind in times) for times, form in readings.items()}
    best = [form for form, count in counts.items() if count == max(counts.values())]
    if len(best) == 1:
        return best[0]
    if best:
        choices = " or ".join(map(repr, best))
        raise SourceError(f"the date {samples[0]!a:.50} is ambiguous; set time_format to {choices}")
    if any(re.search(r"\d:\d\d", text) for text in samples[:3]):
        raise SourceError(
            f"the time {samples[0]!a:.50} is cut short or in an unknown format; write times in "
            "full and year first, or set time_format, such as '%d/%m/%Y %H:%M:%S'"
        )
    return ""


class WallClock:
    """Reads numbers since 1970, year-first dates, times of day, and anything in `form`."""

    def __init__(self, zone: str = "UTC", form: str = "", milliseconds: bool = False) -> None:
        """`form` is for `strptime`. With `milliseconds`, a whole number is in those."""
        self._zone, self._milliseconds = zone, milliseconds
        form = form.replace("%F", "%Y-%m-%d").replace("%D", "%m/%d/%y").replace("%T", "%H:%M:%S")
        self._form = re.sub("[.,]%f", "", form)

    def read(self, spans: Spans, value: int) -> tuple[Array, Array]:
        """Microseconds since 1970, or for `UNDATED` since midnight; and each value's kind."""
        times, kinds = np.empty(spans.rows, np.int64), np.empty(spans.rows, np.uint8)
        _read(spans.data, *spans.bounds(value), self._milliseconds, times, kinds)
        for row in np.flatnonzero(kinds == UNREAD).tolist() if self._form else ():
            text = spans.raw(value, row)[:100].decode(errors="replace")
            times[row], kinds[row] = _formatted(text, self._form)
        if self._zone != "UTC":
            import pyarrow.compute as pc

            local = to_arrow(times, pa.timestamp("us"))
            zoned = pc.assume_timezone(
                local, self._zone, ambiguous="earliest", nonexistent="latest"
            )
            times = np.where(kinds == LOCAL, numbers(zoned), times)
        return times, kinds
