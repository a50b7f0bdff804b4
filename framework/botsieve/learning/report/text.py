"""What `evaluate` and `tune` print."""

from collections.abc import Iterator

from botsieve.cli.terminal import printable
from botsieve.learning.report.tables import Report, Table, blocks, heading, overview


def report_text(report: Report) -> str:
    shown = [heading(report), *blocks(report)] if "by" in report else list(overview(report))
    lines: list[str] = []
    for place, block in enumerate(shown):
        if isinstance(block, Table):
            lines += ["", *_aligned(block)]
        else:
            lines += ["", block] if place and isinstance(shown[place - 1], Table) else [block]
    return "\n".join(map(printable, lines))


def _aligned(table: Table) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    for row in table.rows:
        cells = enumerate(zip(row, widths, strict=True))
        yield "  ".join(
            c.ljust(w) if n < table.text_columns else c.rjust(w) for n, (c, w) in cells
        ).rstrip()
