import os
from pathlib import Path

import pytest

from botsieve.files import replacing


def test_a_replaced_file_keeps_its_link_and_its_mode(write, tmp_path):
    target, link = write("old", "target"), tmp_path / "link"
    target.chmod(0o600)
    link.symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    assert link.is_symlink()


def test_a_draft_is_in_no_other_writers_way(tmp_path):
    path = tmp_path / ("n" * 250)
    with replacing(path) as file:
        file.write(b"outer")
        with pytest.raises(KeyboardInterrupt), replacing(path):
            raise KeyboardInterrupt
    assert [one.read_text() for one in tmp_path.iterdir()] == ["outer"]


def test_a_pipe_is_written_in_place():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as received:
        with os.fdopen(writer, "wb"), replacing(Path(f"/dev/fd/{writer}")) as file:
            file.write(b"through")
        assert received.read() == b"through"
