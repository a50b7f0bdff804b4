"""The account of a run: what was read, skipped and not judged."""

import logging
from collections import Counter
from dataclasses import dataclass, field, fields

from botsieve.contracts import Source
from botsieve.errors import SourceError

log = logging.getLogger("botsieve")
MAX_REPORTS_PER_FILE, MAX_REPORTS = 5, 50


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def causes(counts: Counter[str]) -> str:
    listed = ", ".join(f"{count:,} {cause}" for cause, count in counts.most_common() if count)
    return f" ({listed})" if listed else ""


@dataclass
class Summary:
    files: int = 0
    flows: int = 0
    skipped: int = 0
    """Bad records."""
    other: int = 0
    """Good records that are not flows."""
    joined: int = 0
    """Records that went into another record's flow."""
    skipped_as: Counter[str] = field(default_factory=Counter)
    other_as: Counter[str] = field(default_factory=Counter)
    """`skipped` and `other` by cause, where a source gives one."""
    notes: Counter[str] = field(default_factory=Counter)
    """What else the sources did, as `Source.notes` words it."""
    duplicates: int = 0
    """Flows that another of the sensor's logs also holds."""
    not_judged: int = 0
    """Flows with no local end."""
    suggested_nets: list[str] = field(default_factory=list)
    """Networks that would give most of those a local end."""
    left_alone: list[str] = field(default_factory=list)
    """Files in a folder that are not flow logs."""
    cut: list[str] = field(default_factory=list)
    """Archives that end too soon."""
    shed: dict[str, int] = field(default_factory=dict)
    """What each full table forgot."""
    failures: list[str] = field(default_factory=list)
    """Parts of the job that could not be done."""
    _reports: int = field(default=0, repr=False)

    def report(self, where: str, problem: str) -> None:
        """Tell the user of a bad record, at a limited rate."""
        self._reports += 1
        if self._reports <= MAX_REPORTS:
            log.warning("%s: skipped: %s", where, problem)

    def add(self, other: Summary) -> None:
        """Take in the account of another part of the job."""
        shed = Counter(self.shed) + Counter(other.shed)
        nets = dict.fromkeys(self.suggested_nets + other.suggested_nets)
        for name in {one.name for one in fields(self)} - {"shed"}:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.shed, self.suggested_nets = dict(shed), list(nets)

    def add_source(self, name: str, source: Source, joined: int) -> None:
        """Take in the account of a source that has finished."""
        self.joined += joined
        self.notes.update(source.notes())
        for table, count in source.shed().items():
            self.shed[f"{name} {table}"] = self.shed.get(f"{name} {table}", 0) + count
            if count:
                log.warning("%s: a table was full, and let go of %s %s", name, f"{count:,}", table)

    def warn_of_unjudged(self) -> None:
        if self.suggested_nets and self.not_judged < self.flows:
            log.warning(
                "%s had no local end and went unjudged; if these networks are yours, add %s",
                counted(self.not_judged, "flow"),
                " ".join(f"--local-net {network}" for network in self.suggested_nets),
            )

    def raise_failures(self) -> None:
        if self.failures:
            more = len(self.failures) - MAX_REPORTS_PER_FILE
            shown = "; ".join(self.failures[:MAX_REPORTS_PER_FILE])
            raise SourceError(shown + (f"; and {more:,} more" if more > 0 else ""))

    def reading(self) -> str:
        parts = [
            f"Read {counted(self.flows, 'flow')} from {counted(self.files, 'file')}",
            f"skipped {counted(self.skipped, 'bad record')}{causes(self.skipped_as)}",
        ]
        if self.other:
            parts.append(
                f"passed over {counted(self.other, 'other record')}{causes(self.other_as)}"
            )
        if self.joined:
            parts.append(f"joined {counted(self.joined, 'record')} into longer flows")
        for phrase, count in self.notes.items():
            if count:
                parts.append(phrase.format(n=f"{count:,}", s="" if count == 1 else "s"))
        if self.duplicates:
            parts.append(f"left out {counted(self.duplicates, 'flow')} that another log repeats")
        if self.left_alone:
            parts.append(f"left alone {counted(len(self.left_alone), 'other file')}")
        if self.cut:
            parts.append(f"{counted(len(self.cut), 'archive')} cut off")
        return "; ".join(parts)

    def __str__(self) -> str:
        text = f"{self.reading()}; {self.not_judged:,} not judged"
        if self.not_judged:
            share = self.not_judged / self.flows
            text += f" ({f'{share:.1%}' if share >= 0.001 else 'under 0.1%'}, with no local end)"
        if shed := [f"{count:,} {table}" for table, count in self.shed.items() if count]:
            text += f"; full tables forgot {', '.join(shed)}"
        return text + "."
