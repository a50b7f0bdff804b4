"""Times `flows --features moore` against NFStream, and measures its memory at larger sizes.

NFStream is installed into a venv of its own, and is run once, since it is slow.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import BOTSIEVE, FOLDER, Command, built, header, side_by_side, target

NFSTREAM = "nfstream==6.6.0"
NFSTREAM_JOB = """
import sys, nfstream
meter = nfstream.NFStreamer(source=sys.argv[1], statistical_analysis=True, n_dissections=0)
open(sys.argv[3], "w").write(str(meter.to_csv(sys.argv[2])))
"""
"""CSV is the one file format that it writes."""


def capture(kind: str, millions: int) -> Path:
    return built(f"{kind}-{millions}m.pcap", "packet_workloads.py", kind, millions * 10**6)


def nfstream_python() -> Path:
    python = (venv := FOLDER / "nfstream-venv") / "bin" / "python"
    if not any(venv.glob("lib/*/site-packages/nfstream")):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", NFSTREAM], check=True)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory"])
    only = parser.parse_args().only
    real = capture("real", 2)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:

        def flows(path: Path, *features: str) -> Command:
            return [BOTSIEVE, "flows", path, "-o", Path(folder, "flows.parquet"), *features]

        def moore(path: Path) -> Command:
            return flows(path, "--features", "moore")

        subprocess.run(list(map(str, moore(real))), check=True)  # Compiles, and counts the flows.
        header("`flows` to Parquet")
        ours = side_by_side({"moore, 2 M packets": moore(real), "plain, 2 M packets": flows(real)})
        if only != "speed":
            sizes = ("real", 20), ("flood", 1), ("flood", 4)
            side_by_side({f"moore, {n} M, {kind}": moore(capture(kind, n)) for kind, n in sizes}, 1)
        if only != "memory":
            table, count = Path(folder, "flows.csv"), Path(folder, "count")
            job = [nfstream_python(), "-c", NFSTREAM_JOB, real, table, count]
            (theirs,) = side_by_side({"NFStream, 2 M packets": job}, 1).values()
            mine = ours["moore, 2 M packets"]
            print(f"\nNFStream made {int(count.read_text()):,} flows.")
            ratio, what = (
                theirs.seconds / mine.seconds,
                "`flows --features moore`, against NFStream",
            )
            target(what, f"{ratio:.1f}x", "5x, aiming at 10x", ratio >= 5)


if __name__ == "__main__":
    main()
