"""Runs the program that turns a binary file into text."""

import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from threading import Thread
from typing import IO, cast

from botsieve.blocks import Block, LastLine, LongLine, Readable, read_blocks
from botsieve.errors import SourceError
from botsieve_plugins.sources.records.source import DamageError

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


def output_of(
    command: Sequence[str], stream: Readable | None = None
) -> Generator[Block | LongLine]:
    """The lines that a command prints, given `stream` as its input.

    Both programs may complain of a damaged file and still exit 0, so any complaint counts.
    """
    errors: list[OSError] = []
    with tempfile.TemporaryFile() as messages:
        stdin = subprocess.PIPE if stream else subprocess.DEVNULL
        child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=messages)
        feeder = Thread(target=_feed, args=(stream, child.stdin, errors), daemon=True)
        try:
            if stream:
                feeder.start()
            with cast(BufferedReader, child.stdout) as output:
                yield from (b for b in read_blocks(output) if not isinstance(b, LastLine))
            child.wait()
        finally:
            child.kill()
            child.wait()
            if stream:
                feeder.join(1)  # It may be waiting for a pipe that never speaks again.
        messages.seek(0)
        message = " ".join(messages.readline(300).decode(errors="replace").split())
    if errors:
        raise errors[0]
    if child.returncode or message:
        message = message or f"exit status {child.returncode}"
        raise DamageError(f"{Path(command[0]).name} could not read on from here: {message!a}")
