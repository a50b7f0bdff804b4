"""A report as sentences and tables of text, which the terminal and the page both show."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from botsieve.summary import counted

Report = dict[str, Any]
HEADLINES = (
    "accuracy", "macro_precision", "macro_recall", "macro_f1", "detection_rate",
    "false_positive_rate", "roc_auc", "pr_auc", "brier_score",
)  # fmt: skip
CONFUSION = "TRUE CLASS, NAMED AS"
_MAX_CANDIDATES = 15
_HOW = {
    "family": "with each family, and each clean network, left out of the fitting in turn",
    "capture": "with each capture left out of the fitting in turn",
    "time": "on the latest 30% of each class, fitted on the rest",
    "random": "on a random 30% of each class, fitted on the rest",
    "check": "on the captures with the role check, which the search did not see",
    None: "as it is, with nothing fitted",
}


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The others hold numbers."""
    headed: bool = True


Blocks = Iterator[str | Table]


def name_of(report: Report) -> str:
    return str(report.get("recipe") or ", ".join(report["models"]))


def heading(report: Report) -> str:
    subject = "Recipe" if "recipe" in report else "Model"
    return f"{subject} {name_of(report)}, by {report['by']}, {_HOW[report['split']]}."


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _minutes(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds / 60:,.1f} min"


def search_summary(search: Report) -> str:
    best, tried = search["candidates"][0], counted(len(search["candidates"]), "candidate")
    left = [f"{search[key]:,} {key}" for key in ("impossible", "failed") if search[key]]
    return (
        f"The best of {tried}{' (not counting ' + ' and '.join(left) + ')' if left else ''} over "
        f"{search['folds']} folds of {search['rows']:,} training rows is {_options(best)}."
    )


def _options(candidate: Report) -> str:
    parts = (
        " ".join([name, *(f"{key}={json.dumps(value, default=str)}" for key, value in own.items())])
        for name, own in candidate["options"].items()
    )
    return ", ".join(parts) + (" (as written)" if candidate["as_written"] else "")


def search_blocks(search: Report) -> Blocks:
    keys = list(dict.fromkeys([search["metric"], "accuracy", "false_positive_rate"]))
    best = search["candidates"][:_MAX_CANDIDATES]
    rows = [(_options(one), *(_figure(one[key]) for key in keys)) for one in best]
    yield search_summary(search)
    yield Table([("CANDIDATE", *(key.replace("_", " ").upper() for key in keys)), *rows])


def overview(report: Report) -> Blocks:
    """What `tune` searched, and several recipes side by side."""
    reports = report.get("recipes", [])
    if "by" not in report and "search" in report:
        yield from search_blocks(report["search"])
        if not reports or reports[0]["split"] not in ("random", "time"):
            yield "The search saw every row that may be fitted on, so those figures flatter."
    if reports and reports[0]["by"] == "row":
        hows = " or ".join(dict.fromkeys(_HOW[one["split"]] for one in reports))
        yield f"Side by side, {hows}."
        yield from _side_by_side(reports)
    elif reports:
        yield "Side by side, by host."
        rows = [(name_of(one), *row) for one in reports for row in _roles(one)[1:]]
        yield Table([("RECIPE", *_roles(reports[0])[0]), *rows], 2)


def _side_by_side(reports: list[Report]) -> Blocks:
    names, totals = [name_of(one) for one in reports], [_totals(one) for one in reports]
    keys = dict.fromkeys(key for own in totals for key in own)
    yield Table([("", *names), *((key, *(own.get(key, "-") for own in totals)) for key in keys)])
    for title, key, figure in (("F1 OF", "classes", "f1"), ("RECALL OF", "families", "recall")):
        found = [one.get(key, {}) for one in reports]
        rows = [
            (name, *(_figure(own.get(name, {}).get(figure)) for own in found))
            for name in dict.fromkeys(name for own in found for name in own)
        ]
        yield from [Table([(title, *names), *rows])] if rows else ()


def blocks(report: Report) -> Blocks:
    """One recipe's or model's."""
    return _hosts(report) if report["by"] == "host" else _rows(report)


def _roles(report: Report) -> list[tuple[str, ...]]:
    return [
        ("ROLE", "FOUND", "FALSE", "PER HOST", "PER HOST-DAY", "MEDIAN TO ALERT", "LONGEST"),
        *(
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
        ),
    ]


def _hosts(report: Report) -> Blocks:
    yield Table(_roles(report))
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
        yield Table(wrong, len(wrong[0]))


def _rows(report: Report) -> Blocks:
    if seen := report.get("fitted_on"):
        yield f"It was fitted on {', '.join(seen)}, so this says little of other data."
    if repeats := report.get("repeats_not_fitted"):
        yield f"{repeats:,} rows that repeat a measured row were kept out of the fitting."
    if report.get("seeds", 1) > 1:
        yield (
            f"Figures are the mean and standard deviation over {report['seeds']} seeds; counts and "
            "classes are of all seeds together."
        )
        if report["split"] != "random":
            yield "This split is the same for each seed, so only the fitting's own chance varies."
    if "search" in report:
        yield search_summary(report["search"])
    yield from _row_figures(report)
    for part in report.get("parts", ()):
        yield from _generated(part)
    if "check" in report:
        yield "On the captures with the role check, fitted on all the others:"
        yield from _row_figures(report["check"])


def _totals(figures: Report) -> dict[str, str]:
    totals = {"rows measured": f"{figures['rows']:,}"}
    for key in HEADLINES:
        spread = figures.get("spread", {}).get(key)
        deviation = f" ± {spread['std']:.4f}" if spread else ""
        totals[key.replace("_", " ")] = _figure(figures[key]) + deviation
    if times := figures.get("times"):
        totals["seconds to fit"] = f"{times['search_seconds'] + times['fit_seconds']:,.1f}"
        totals["rows scored a CPU-second"] = f"{times['rows_per_cpu_second']:,}"
    return totals


def _row_figures(figures: Report) -> Blocks:
    yield Table(list(_totals(figures).items()), headed=False)
    for title, key, columns in (
        ("CLASS", "classes", ("precision", "recall", "f1", "roc_auc", "pr_auc")),
        ("FAMILY", "families", ("recall",)),
    ):
        rows = [
            (name, f"{own['rows']:,}", *(_figure(own[column]) for column in columns))
            for name, own in figures.get(key, {}).items()
        ]
        if rows:
            yield Table([(title, "ROWS", *(c.replace("_", " ").upper() for c in columns)), *rows])
    names, matrix = figures["confusion"]["classes"], figures["confusion"]["matrix"]
    numbered = list(enumerate(zip(names, matrix, strict=True), 1))
    rows = [(f"{n:>2} {name}", *(f"{count:,}" for count in row)) for n, (name, row) in numbered]
    yield Table([(CONFUSION, *(str(n) for n, _ in numbered)), *rows])


def _generated(part: Report) -> Blocks:
    rows = [
        (
            name,
            own["worst_column"],
            *(f"{own[key]:,}" for key in ("real_rows", "generated_rows")),
            *(f"{own[key]:.2f}" for key in ("mean_distance", "worst_distance")),
        )
        for name, own in part.get("generated", {}).items()
    ]
    if rows:
        yield (
            f"The rows that {part['name']} generated, and their Kolmogorov-Smirnov distance from "
            "the real ones, where 0 is alike and 1 apart:"
        )
        yield Table([("CLASS", "WORST COLUMN", "REAL", "GENERATED", "MEAN", "WORST"), *rows], 2)
