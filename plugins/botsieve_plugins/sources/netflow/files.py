"""Has `nfdump` print an nfcapd file."""

import struct
import tempfile
from collections.abc import Generator
from pathlib import Path

from botsieve import Block, Input
from botsieve.blocks import LongLine
from botsieve.errors import SourceError
from botsieve_plugins.sources.records.program import locate, output_of, pieces

MAX_COPY_BYTES = 16 << 30
HEADER = b"ts,td,pr,sa,da,sp,dstPort,flg,ipkt,ibyt,opkt,obyt\n"
_FORMAT = "fmt:%tsr,%td,%pr,%sa,%da,%sp,%dp,%flg,%ipkt,%ibyt,%opkt,%obyt"
"""The same in every version, and in no time zone. (In 1.7.1, %ter has the wrong milliseconds.)"""
_LAYOUT_2 = b"\x0c\xa5\x02\x00"
_APPENDIX = struct.Struct("<18xH4xq")
"""Its number of blocks, and its offset."""


def locate_nfdump() -> str:
    return locate("nfdump", "nfdump", "an nfcapd file")


def printed(file: Input) -> Generator[Block | LongLine]:
    """nfdump seeks in its input and reads meaning into its name, so it is given a stand-in."""
    with tempfile.TemporaryDirectory(prefix="botsieve-") as folder:
        path = Path(folder, "flows")
        if file.path and not file.is_pipe and _is_whole(file.path):
            path.symlink_to(file.path.resolve())
        else:
            _copy(file, path)
        yield from output_of([locate_nfdump(), "-r", str(path), "-q", "-N", "-6", "-o", _FORMAT])


def _is_whole(path: Path) -> bool:
    """Whether it is an nfcapd file, and not packed or cut off before its appendix."""
    with path.open("rb") as file:
        start = file.read(_APPENDIX.size)
    if not start.startswith(_LAYOUT_2) or len(start) < _APPENDIX.size:
        return start.startswith(_LAYOUT_2[:2])
    return bool(_APPENDIX.unpack(start)[1] < path.stat().st_size)


def _copy(file: Input, path: Path) -> None:
    with file.open() as stream, path.open("wb") as copy:
        for piece in pieces(stream):
            copy.write(piece)
            if copy.tell() > MAX_COPY_BYTES:
                raise SourceError(f"it unpacks to over {MAX_COPY_BYTES >> 30} GiB; unpack it first")
        copy.flush()
        if not _is_whole(path):  # nfdump reads a cut file's blocks once it expects no appendix.
            copy.seek(18)
            copy.write(bytes(2))
