"""Works out each side's packets and IP-layer bytes from the counts that a log has."""

from botsieve.arrays import Array
from botsieve.jit import helper
from botsieve.parsing.values import INVALID
from botsieve_plugins.sources.states import ETHERNET_BYTES, VLAN_TAG_BYTES

_SMALLEST_FRAME, _PADDED_FRAME, _LARGEST_FRAME = 54, 60, 1514
_IP_HEADER_BYTES = 20
Count = tuple[int, int, int]
"""The total, the source's share and the destination's; each negative where it is not known."""


@helper
def complete(total: int, src: int, dst: int) -> Count:
    """Any two give the third. The total is `INVALID` if a side exceeds it."""
    if min(src, dst) >= 0:
        return src + dst, src, dst
    if total < 0 or max(src, dst) < 0:
        return total, src, dst
    if max(src, dst) > total:
        return INVALID, src, dst
    return (total, src, total - src) if src >= 0 else (total, total - dst, dst)


@helper
def looks_refused(packets: Count, frames: Count) -> bool:
    """Whether each packet got one bare reply, as a SYN to a closed port does."""
    if packets[0] % 2 or packets[1] != packets[2]:
        return False
    return packets[0] == 2 if frames[2] < 0 else 0 < frames[2] <= _PADDED_FRAME * packets[0] // 2


@helper
def of_one_side(count: Count, src_sent: bool) -> Count:
    if count[0] < 0:
        return count
    return (count[0], count[0], 0) if src_sent else (count[0], 0, count[0])


@helper
def shared(packets: Count, frames: Count) -> Count:
    """Where only the total is given, estimate: half each, or as near as the bytes allow."""
    total, (_, src, dst) = packets[0], frames
    if total < 0 or packets[1] >= 0:
        return packets
    share = (total + 1) // 2
    if min(src, dst) > 0 and total > 2:
        share = min(max(share, -(src // -_LARGEST_FRAME)), total + dst // -_LARGEST_FRAME)
        share = max(min(share, src // _SMALLEST_FRAME), total - dst // _SMALLEST_FRAME)
    share = min(max(share, 1), max(total - 1, 1), total)
    return total, share, total - share


@helper
def link_bytes(data: Array, at: int, end: int, is_given: bool, has_vlan: bool) -> int:
    """What Argus counted of each packet besides IP, by the first letter of Flgs if given."""
    at += at < end and data[at] == ord("T")
    letter = data[at] if at < end else 0
    if has_vlan or letter == ord("v") or letter == ord("m"):
        return ETHERNET_BYTES + VLAN_TAG_BYTES
    is_ethernet = letter == ord("e") or letter == ord("*") or letter == ord("M")
    return ETHERNET_BYTES if is_ethernet or not is_given else 0


@helper
def ip_bytes(frames: int, packets: int, link: int) -> int:
    if min(frames, packets) < 0:
        return frames
    return max(frames - link * packets, min(frames, _IP_HEADER_BYTES * packets))
