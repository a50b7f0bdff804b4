"""What allow rules and the report add to `score` on 5 million flows.

Usage: triage.py, or triage.py rules|domains|dns FILE to build an input.
"""

import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import BOTSIEVE, built, header, side_by_side

RULES, DOMAINS, LOOKUPS = 10_000, 100, 1_000_000


def _address(rng: random.Random) -> str:
    return ".".join(str(rng.randint(11, 220)) for _ in range(4))


def rules(rng: random.Random) -> Iterator[str]:
    """Peers, networks with a port, and hosts with a peer."""
    for number in range(RULES):
        yield (
            "[[rule]]\n"
            + (
                f'peer = "{_address(rng)}"\n',
                f'peer = "{_address(rng).rpartition(".")[0]}.0/24"\nport = 443\n',
                f'host = "10.0.{number % 8}.{number % 250}"\npeer = "{_address(rng)}"\n',
            )[number % 3]
        )


def domains(rng: random.Random) -> Iterator[str]:
    for number in range(DOMAINS):
        yield f'[[rule]]\ndomain = "*.site{100 * number + 50}.example"\n'


def dns(rng: random.Random) -> Iterator[str]:
    """Simulated lookups of 10,000 sites, a few of them popular."""
    yield "#fields\tts\tid.orig_h\tid.resp_h\tid.resp_p\tquery\tanswers\n"
    addresses = [_address(rng) for _ in range(10_000)]
    sites = rng.choices(range(10_000), [1 / rank for rank in range(1, 10_001)], k=LOOKUPS)
    for site in sites:
        client = f"10.0.{rng.randrange(8)}.{rng.randrange(250)}"
        yield f"1700000000\t{client}\t10.0.9.2\t53\twww.site{site}.example\t{addresses[site]}\n"


def main() -> None:
    log = built("tsv.log", "workloads.py", "tsv")
    plain, named, lookups = (
        built(f"triage-{name}", "triage.py", name) for name in ("rules", "domains", "dns")
    )
    with tempfile.TemporaryDirectory() as scratch:
        (logs := Path(scratch, "logs")).mkdir()
        (logs / "conn.log").symlink_to(log.resolve())
        (logs / "dns.log").symlink_to(lookups.resolve())
        score, page = [BOTSIEVE, "score", log], Path(scratch, "report.html")
        header("5 M flows")
        side_by_side(
            {
                "score": score,
                f"with {RULES:,} allow rules": [*score, "--allow", plain],
                f"with {DOMAINS} domain rules and {LOOKUPS:,} DNS records": [
                    *(BOTSIEVE, "score", logs, "--allow", named)
                ],
                "with --report": [*score, "--report", page],
            }
        )
        print(f"\nThe report has {page.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        make = {"rules": rules, "domains": domains, "dns": dns}[sys.argv[1]]
        Path(sys.argv[2]).write_text("".join(make(random.Random(1))))
    else:
        main()
