"""Lays a report out as one page, which loads nothing and runs nothing."""

from typing import IO

import jinja2

from botsieve.cli.terminal import printable
from botsieve.learning.report import charts, tables


def write_page(report: tables.Report, file: IO[bytes]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("botsieve", "."),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reports = [report] if "by" in report else report.get("recipes", [])
    page = environment.get_template("learning/report/page.html")
    file.write(page.render(report=report, reports=reports, tables=tables, charts=charts).encode())
