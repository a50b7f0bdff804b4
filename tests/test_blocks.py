import io
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from botsieve.blocks import MAX_LINE_BYTES, Block, LongLine, read_blocks

lengths = st.integers(0, 200) | st.integers(MAX_LINE_BYTES - 1, MAX_LINE_BYTES + 2)


@given(st.lists(lengths, max_size=8), st.sampled_from([5000, 1 << 20, 3 << 20]), st.booleans())
def test_lines_survive_any_block_size_and_only_long_ones_are_dropped(sizes, block_bytes, newline):
    lines = [bytes([65 + number]) * size for number, size in enumerate([*sizes, 1])]
    found = []
    for block in read_blocks(io.BytesIO(b"\n".join(lines) + b"\n" * newline), block_bytes):
        if isinstance(block, LongLine):
            found.append(None)
        else:
            assert block.lines == bytes(block).count(b"\n")
            found += bytes(block).splitlines()
    assert found == [line if len(line) <= MAX_LINE_BYTES else None for line in lines]


def test_a_huge_line_is_not_held_in_memory():
    stream = io.BytesIO(b"a\n" + b"x" * (100 << 20) + b"\nb\n")
    tracemalloc.start()
    kept = [bytes(block) for block in read_blocks(stream) if isinstance(block, Block)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kept == [b"a\n", b"b\n"]
    assert peak < 25 << 20
