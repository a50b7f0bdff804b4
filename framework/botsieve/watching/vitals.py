"""Notices a sensor that has fallen silent, or whose logs grow without being judged."""

import time
from collections import Counter

import pyarrow as pa

from botsieve.foreign import ForeignFlows
from botsieve.summary import counted
from botsieve.tailing.lookout import Tell

_ENOUGH_RECORDS, _FEW_RECORDS = 1000, 20
_WINDOW_SECONDS = 60
_NO_FLOWS_SECONDS = 900
"""Suricata logs a flow only some minutes after its other records."""


class Vitals:
    def __init__(self, totals: Counter[str], tell: Tell) -> None:
        self._totals, self._tell = totals, tell
        self._seen, self._grew_at, self._silent = self._records(), time.monotonic(), False
        self._begin()

    def _begin(self) -> None:
        self._before, self._began = self._totals.copy(), time.monotonic()
        self._foreign = ForeignFlows()

    def _records(self) -> int:
        return sum(self._totals[name] for name in ("flows", "rejected", "other"))

    def add(self, flows: pa.RecordBatch) -> None:
        before = self._foreign.count
        self._foreign.add(flows)
        self._totals["not_judged"] += self._foreign.count - before

    def check(self, silent_seconds: float, final: bool = False) -> None:
        self.check_growth(silent_seconds)
        self._check_judged(time.monotonic() - self._began, final)

    def check_growth(self, silent_seconds: float) -> None:
        now = time.monotonic()
        if (records := self._records()) != self._seen:
            if self._silent:
                self._tell("resumed", "its logs are growing again", severity="low")
            self._seen, self._grew_at, self._silent = records, now, False
        elif silent_seconds and not self._silent and now - self._grew_at > silent_seconds:
            self._silent = True
            self._tell("silent", f"no record has been logged for {silent_seconds:,g} s")

    def _check_judged(self, seconds: float, final: bool) -> None:
        new = self._totals - self._before
        records = new["flows"] + new["rejected"]
        if not records:
            if seconds > _NO_FLOWS_SECONDS or (final and not self._totals["flows"]):
                if new["other"] >= _FEW_RECORDS:
                    text = f"no flow among the last {counted(new['other'], 'record')}"
                    self._tell("not_judged", f"{text}; is the sensor set to log flows?")
                self._begin()
            return
        timely = records >= _FEW_RECORDS and (final or seconds > _WINDOW_SECONDS)
        never = final and self._totals["flows"] == self._totals["not_judged"]
        if not (never or timely or records >= _ENOUGH_RECORDS):
            return
        if (judged := new["flows"] - new["not_judged"]) < records / 2:
            text = f"only {judged:,} of the last {counted(records, 'record')} were judged"
            if new["rejected"]:
                text += f"; {new['rejected']:,} could not be read"
            if new["not_judged"]:
                options = " ".join(f"--local-net {n}" for n in self._foreign.suggest() or ["CIDR"])
                text += f"; {new['not_judged']:,} had no local end, so perhaps add {options}"
            self._tell("not_judged", text, records=records, judged=judged)
        self._begin()
