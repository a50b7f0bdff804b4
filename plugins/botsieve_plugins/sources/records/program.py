"""Runs the program that turns a binary file into text."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from threading import Thread
from typing import IO, cast

from botsieve.blocks import Block, LastLine, Readable, read_blocks
from botsieve.errors import SourceError

_PIECE_BYTES = 1 << 20


def locate(program: str, package: str, what: str) -> str:
    if not (path := shutil.which(program)):
        raise SourceError(
            f"it is {what}, and reading one takes the {program} program; install the package "
            f"{package}"
        )
    return path


def pieces(stream: Readable) -> Iterator[memoryview]:
    buffer = memoryview(bytearray(_PIECE_BYTES))
    while count := stream.readinto(buffer):
        yield buffer[:count]


def _feed(stream: Readable, pipe: IO[bytes], errors: list[OSError]) -> None:
    try:
        with suppress(BrokenPipeError), pipe:
            pipe.writelines(pieces(stream))
    except OSError as error:
        errors.append(error)


@contextmanager
def output_of(command: Sequence[str], stream: Readable | None = None) -> Iterator[Iterator[Block]]:
    """The lines that a command prints, given `stream` as its input.

    Both programs may complain of a damaged file and still exit 0, so any complaint is a failure.
    """
    errors: list[OSError] = []
    with tempfile.TemporaryFile() as messages:
        stdin = subprocess.PIPE if stream else subprocess.DEVNULL
        child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=messages)
        feeder = Thread(target=_feed, args=(stream, child.stdin, errors), daemon=True)
        try:
            if stream:
                feeder.start()
            blocks = read_blocks(cast(BufferedReader, child.stdout))
            yield (b for b in blocks if isinstance(b, Block) and not isinstance(b, LastLine))
            child.wait()
        finally:
            child.kill()
            child.wait()
            cast(BufferedReader, child.stdout).close()
            if stream:
                feeder.join(1)  # It may be waiting for a pipe that never speaks again.
        messages.seek(0)
        message = " ".join(messages.read(300).decode(errors="replace").split())
    if errors:
        raise errors[0]
    if child.returncode or message:
        name = command[0].rpartition("/")[2]
        raise SourceError(
            f"{name} could not read all of it: {message or f'status {child.returncode}'!a}"
        )
