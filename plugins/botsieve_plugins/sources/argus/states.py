"""Reads TCP flags out of Argus's State column, in each of its three styles."""

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import find_bytes, helper, load_word, lowest_bit
from botsieve_plugins.sources.records.part import GUESSED_FLAGS, NO_FLAGS
from botsieve_plugins.sources.records.rules import WHOLE_PACKETS
from botsieve_plugins.sources.states import ACK, FIN, PUSH, RST, SYN, flag_letters

_CHANGES = np.full((256, 2), -1)
"""For `ra -z`: the flags of each side that a change of state takes."""
_CHANGES[list(b"sSEfFR")] = [(SYN, 0), (0, SYN | ACK), (ACK, ACK), (FIN, 0), (FIN, FIN), (RST, 0)]
_REQ, _INT, _ACC, _CON, _EST, _FIN, _CLO, _RST = (
    int.from_bytes(word, "little") for word in b"req int acc con est fin clo rst".split()
)


@helper
def _exact_flags(data: Array, at: int, end: int) -> tuple[int, int]:
    """For `ra -Zb`, which writes `FSPA_SA`."""
    middle = at + lowest_bit(find_bytes(data, at, ord("_")))
    if middle >= end:
        return -1, -1
    return flag_letters(data, at, middle), flag_letters(data, middle + 1, end)


@helper
def _summary_flags(data: Array, at: int, end: int, has_handshake: bool) -> tuple[int, int]:
    """For the default style, which names one state, and for `ra -z`."""
    word = (load_word(data, at) | 0x202020) & 0xFFFFFF if end - at == 3 else 0
    opened = (SYN | PUSH if has_handshake else 0) | ACK
    if word == _REQ or word == _INT:
        return SYN, 0
    if word == _ACC:
        return SYN, SYN | ACK
    if word == _CON or word == _EST:
        return opened, opened
    if word == _FIN or word == _CLO:
        return opened | FIN, opened | FIN
    if word == _RST:
        return opened | RST, opened
    sent = received = 0 if at < end else -1
    for position in range(at, end):
        sent |= _CHANGES[data[position], 0]
        received |= _CHANGES[data[position], 1]
    return sent, received


@helper
def tcp_flags(
    data: Array, at: int, end: int, directed: bool, packets: int, looks_refused: bool
) -> tuple[int, int, int]:
    """The source's flags, the destination's, and the marks that say how sure those are."""
    sent, received = _exact_flags(data, at, end)
    if min(sent, received) >= 0:
        return sent, received, 0
    sent, received = _summary_flags(data, at, end, directed and not 0 <= packets < WHOLE_PACKETS)
    if min(sent, received) < 0:
        return 0, 0, NO_FLAGS
    if sent & RST and directed and looks_refused:
        return SYN, RST | ACK, GUESSED_FLAGS
    return sent, received, GUESSED_FLAGS
