"""The tables that `evaluate` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

from botsieve.cli.terminal import printable

Report = dict[str, Any]
_HOW = {
    "family": "with each family, and each clean network, left out of the fitting in turn",
    "capture": "with each capture left out of the fitting in turn",
    "time": "on the latest 30% of each class, fitted on the rest",
    "random": "on a random 30% of each class, fitted on the rest",
    None: "as it is, with nothing fitted",
}


def report_text(report: Report) -> str:
    subject = f"Recipe {report['recipe']}" if "recipe" in report else "Model "
    subject += ", ".join(report.get("models", ()))
    body = _hosts(report) if report["by"] == "host" else _rows(report)
    heading = f"{subject}, by {report['by']}, {_HOW[report['split']]}."
    return "\n".join(map(printable, [heading, *body]))


def _aligned(rows: Sequence[Sequence[str]], text_columns: int = 1) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        yield "  ".join(
            c.ljust(w) if n < text_columns else c.rjust(w) for n, (c, w) in cells
        ).rstrip()


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _minutes(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds / 60:,.1f} min"


def _hosts(report: Report) -> Iterator[str]:
    rows = [("ROLE", "FOUND", "FALSE", "PER HOST", "PER HOST-DAY", "MEDIAN TO ALERT", "LONGEST")]
    rows += [
        (
            role,
            "{found:,} of {infected_hosts:,}".format_map(totals),
            "{false_alarms:,} of {clean_hosts:,}".format_map(totals),
            _figure(totals["false_alarms_per_host"]),
            _figure(totals["false_alarms_per_host_day"]),
            _minutes(totals["median_seconds_to_alert"]),
            _minutes(totals["max_seconds_to_alert"]),
        )
        for role, totals in report["roles"].items()
    ]
    yield from _aligned(rows)
    for role, totals in report["roles"].items():
        if totals["captures_fitted_on"]:
            yield (
                "{role}: the model was fitted on {captures_fitted_on:,} of these {captures:,} "
                "captures, so this says little of other networks.".format(role=role, **totals)
            )
    wrong = [("WRONG", "ROLE", "CAPTURE", "HOST", "WHY")]
    for capture in report["captures"]:
        where = capture["role"], capture["name"]
        for host in (host for host in capture["infected"] if not host["found"]):
            why = "its alert does not name the controller" if host["alerted"] else "no alert"
            wrong.append(("missed", *where, host["host"], why))
        for host in capture["false_alarms"]:
            why = "" if host["listed"] else "(not listed) "
            wrong.append(("false", *where, host["host"], why + "".join(host["reasons"][:1])))
    if wrong[1:]:
        yield from _aligned(wrong, len(wrong[0]))


def _rows(report: Report) -> Iterator[str]:
    if seen := report.get("fitted_on"):
        yield f"It was fitted on {', '.join(seen)}, so this says little of other data."
    if repeats := report.get("repeats_not_fitted"):
        yield f"{repeats:,} rows that repeat a measured row were kept out of the fitting."
    yield from _row_figures(report)
    if "check" in report:
        yield from ("", "On the captures with the role check, fitted on all the others:")
        yield from _row_figures(report["check"])


def _row_figures(figures: Report) -> Iterator[str]:
    keys = "accuracy macro_precision macro_recall macro_f1 detection_rate false_positive_rate"
    totals = [(key.replace("_", " "), _figure(figures[key])) for key in keys.split()]
    yield from _aligned([("rows measured", f"{figures['rows']:,}"), *totals])
    for title, key, columns in (
        ("CLASS", "classes", ("precision", "recall", "f1")),
        ("FAMILY", "families", ("recall",)),
    ):
        rows = [
            (name, f"{own['rows']:,}", *(_figure(own[column]) for column in columns))
            for name, own in figures.get(key, {}).items()
        ]
        yield from _aligned([(title, "ROWS", *map(str.upper, columns)), *rows]) if rows else ()
    names, matrix = figures["confusion"]["classes"], figures["confusion"]["matrix"]
    numbered = list(enumerate(zip(names, matrix, strict=True), 1))
    rows = [(f"{n:>2} {name}", *(f"{count:,}" for count in row)) for n, (name, row) in numbered]
    yield from _aligned([("TRUE CLASS, NAMED AS", *(str(n) for n, _ in numbered)), *rows])
