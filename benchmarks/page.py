"""Runs the benchmarks, and rewrites their figures in docs/benchmarks.md.

Usage: page.py [PREFIX...], as in `page.py speed "watch.py idle"`. Without one, all are run.

The page names each benchmark in a comment, and its output replaces what stands between that and
the next `<!-- end -->`. What it says through `timing.target` goes to the page's first table.
"""

import re
import subprocess
import sys

from timing import HERE, TARGET

PAGE = HERE.parent / "docs" / "benchmarks.md"
BLOCK = re.compile(r"<!-- (\w+\.py[\w ]*) -->\n.*?<!-- end -->", re.S)
TARGETS = re.compile(r"(?<=<!-- targets -->\n\n)(?:\|.*\n)+")


def first_cell(row: str) -> str:
    return row.split("|")[1]


def rewritten(page: str, command: str, output: str) -> str:
    lines = output.splitlines()
    body = "\n".join(line for line in lines if not line.startswith(TARGET)).strip()
    block = re.sub(r"\n{3,}", "\n\n", f"<!-- {command} -->\n\n{body}\n\n<!-- end -->")
    page = BLOCK.sub(lambda found: block if found[1] == command else found[0], page)
    new = [line.removeprefix(TARGET) for line in lines if line.startswith(TARGET)]

    def table(found: re.Match[str]) -> str:
        rows = {first_cell(row): row for row in [*found[0].splitlines(), *new]}
        return "".join(f"{row}\n" for row in rows.values())

    return TARGETS.sub(table, page)


def main(prefixes: tuple[str, ...]) -> None:
    for command in BLOCK.findall(PAGE.read_text()):
        if command.startswith(prefixes or ""):
            script, *parts = command.split()
            print(f"## {command}", flush=True)
            run = [sys.executable, str(HERE / script), *parts]
            print(output := subprocess.check_output(run, text=True), flush=True)
            PAGE.write_text(rewritten(PAGE.read_text(), command, output))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
