"""Reads one value out of `data[at:end]`. Each helper returns `INVALID` for anything else.

They load eight bytes at a time, so `data` must be padded as a block's is.
"""

from typing import Any

import numpy as np

from botsieve.arrays import Array
from botsieve.jit import (
    drop_lowest_bit,
    find_bytes,
    helper,
    load_word,
    lowest_bit,
    stir,
    swap_bytes,
)

INVALID = -(1 << 62)
MICRO = 1_000_000
DAY = 86_400 * MICRO
FIRST_TIME = -62_135_596_800 * MICRO
LAST_TIME = 253_402_300_799 * MICRO
MILLISECONDS_FROM = 10**11 * MICRO
"""Read as seconds, a number this large would lie after the year 5000."""

_POWERS = 10 ** np.arange(9, dtype=np.int64)
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_U = np.uint64
_ZEROS, _OVER_NINE, _TOPS = (_U(byte * 0x0101010101010101) for byte in (0x30, 0x76, 0x80))
_PLUS, _MINUS, _DOT, _COLON, _COMMA, _SLASH = b"+-.:,/"


@helper
def _last_bytes(data: Array, at: int, count: int) -> Any:
    """Digits' values in the top `count` bytes of a word, for a count from 1 to 8."""
    return (_U(load_word(data, at)) ^ _ZEROS) << _U(-8 * count & 63)


@helper
def _non_digits(word: Any) -> Any:
    return ((word + _OVER_NINE) | word) & _TOPS


@helper
def _fours(word: Any) -> Any:
    """Eight digits' values as two numbers of four digits, one in each half of the word."""
    word = (word * _U(1 + (10 << 8)) >> _U(8)) & _U(0x00FF00FF00FF00FF)
    return (word * _U(1 + (100 << 16)) >> _U(16)) & _U(0x0000FFFF0000FFFF)


@helper
def _eight(word: Any) -> int:
    return np.int64(_fours(word) * _U(1 + (10_000 << 32)) >> _U(32))  # type: ignore[return-value]


@helper
def _digits(data: Array, at: int, end: int) -> tuple[int, int]:
    """The value and length of a run of at most eight digits."""
    count = min(lowest_bit(_non_digits(_last_bytes(data, at, 8))) >> 3, end - at)
    return _eight(_last_bytes(data, at, count)) if count > 0 else 0, count


@helper
def short_count(data: Array, at: int, end: int) -> int:
    """One to eight digits and nothing else. This and the next have no branches."""
    word = _last_bytes(data, at, end - at)
    return _eight(word) if (_U(end - at - 1) < _U(8)) & (_non_digits(word) == 0) else INVALID


@helper
def six_decimals(data: Array, at: int, end: int) -> int:
    """As `parse_millionths`, for at most 11 digits, a point and 6 digits. Zeek writes those."""
    point = max(end - 7, at)
    split = max(point - 8, at)
    high, low = short_count(data, at, split), short_count(data, split, point)
    fraction = short_count(data, point + 1, end)
    high = high if split > at else 0
    good = ((high | low | fraction) >= 0) & (high < 1000) & (load_word(data, point) & 255 == _DOT)
    return (high * 10**8 + low) * MICRO + fraction if good else INVALID


@helper
def _whole(data: Array, at: int, end: int) -> tuple[int, int]:
    """The value and length of a run of at most sixteen digits."""
    value, count = _digits(data, at, end)
    if count == 8:
        more, count = _digits(data, at + 8, end)
        return value * _POWERS[count] + more, count + 8
    return value, count


@helper
def _fraction(data: Array, at: int, end: int) -> tuple[int, int]:
    """The digits after a point, in units of 1e-16, and where they end."""
    value, count = _digits(data, at, end)
    value *= _POWERS[8 - count] * 10**8
    at += count
    if count == 8:
        more, count = _digits(data, at, end)
        value += more * _POWERS[8 - count]
        at += count
        while at < end and 48 <= data[at] <= 57:
            at += 1
    return value, at


@helper
def parse_millionths(data: Array, at: int, end: int) -> int:
    """A decimal number, with a point or a comma, times a million and rounded."""
    sign = -1 if data[at] == _MINUS else 1
    at += sign < 0
    whole, count = _whole(data, at, end)
    if count == 0 or whole >= 4 * 10**12:
        return INVALID
    at += count
    fraction = 0
    if at < end and (data[at] == _DOT or data[at] == _COMMA):
        fraction, at = _fraction(data, at + 1, end)
    if at >= end:
        return sign * (whole * MICRO + (fraction + 5 * 10**9) // 10**10)
    if data[at] | 32 != ord("e") or at + 1 == end:
        return INVALID
    negative = data[at + 1] == _MINUS
    at += 2 if negative or data[at + 1] == _PLUS else 1
    exponent, count = _digits(data, at, end)
    scaled = (whole + fraction * 1e-16) * 10.0 ** (6 - exponent if negative else 6 + exponent)
    return (
        sign * int(scaled + 0.5) if count > 0 and at + count == end and scaled < 4e18 else INVALID
    )


@helper
def parse_count(data: Array, at: int, end: int) -> int:
    """A whole number, which may be written `12.0`."""
    value, count = _whole(data, at, end)
    at += count
    if count and at < end and data[at] == _DOT:
        at += 1
        while at < end and data[at] == 48:
            at += 1
    return value if count and at == end else INVALID


@helper
def _fixed(data: Array, at: int, width: int) -> int:
    value, count = _digits(data, at, at + width)
    return value if count == width else -1


@helper
def parse_time_of_day(data: Array, at: int, end: int) -> tuple[int, int]:
    """`HH:MM:SS` and any fraction as microseconds, and where they end."""
    if end - at < 8 or data[at + 2] != _COLON or data[at + 5] != _COLON:
        return INVALID, at
    hour, minute, second = _fixed(data, at, 2), _fixed(data, at + 3, 2), _fixed(data, at + 6, 2)
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return INVALID, at
    at += 8
    fraction = 0
    if at < end and (data[at] == _DOT or data[at] == _COMMA):
        fraction, at = _fraction(data, at + 1, end)
    return ((hour * 60 + minute) * 60 + second) * MICRO + (fraction + 5 * 10**9) // 10**10, at


@helper
def _date(data: Array, at: int) -> int:
    """`YYYY-MM-DD` or `YYYY/MM/DD` as days since 1970."""
    if data[at + 4] != data[at + 7] or (data[at + 4] != _MINUS and data[at + 4] != _SLASH):
        return INVALID
    year, month, day = _fixed(data, at, 4), _fixed(data, at + 5, 2), _fixed(data, at + 8, 2)
    if year < 1 or not 1 <= month <= 12:
        return INVALID
    leap = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _MONTH_DAYS[month] + leap:
        return INVALID
    year -= month < 3  # Count from March, so that a leap day ends its year.
    days = year * 365 + year // 4 - year // 100 + year // 400
    return days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469


@helper
def parse_dated_time(data: Array, at: int, end: int) -> tuple[int, bool]:
    """A date, year first, and a time as microseconds since 1970; and whether it names its zone."""
    if end - at < 19:
        return INVALID, False
    if data[at + 10] | 32 != ord("t") and data[at + 10] != ord(" ") and data[at + 10] != _DOT:
        return INVALID, False
    days = _date(data, at)
    time, at = parse_time_of_day(data, at + 11, end)
    if days == INVALID or time == INVALID:
        return INVALID, False
    if at < end and (at + 1 != end or data[at] | 32 != ord("z")):
        length = end - at
        if data[at] != _PLUS and data[at] != _MINUS:
            return INVALID, False
        if length != 3 and length != 5 and (length != 6 or data[at + 3] != _COLON):
            return INVALID, False
        hours = _fixed(data, at + 1, 2)
        minutes = _fixed(data, end - 2, 2) if length > 3 else 0
        if not (0 <= hours < 24 and 0 <= minutes < 60):
            return INVALID, False
        time -= (hours * 60 + minutes) * 60 * MICRO * (1 if data[at] == _PLUS else -1)
    return days * DAY + time, at < end


@helper
def parse_time(data: Array, at: int, end: int, whole_is_milliseconds: bool) -> tuple[int, bool]:
    """As `parse_dated_time`, or a number of seconds or milliseconds since 1970."""
    value = parse_millionths(data, at, end)
    if value == INVALID:
        return parse_dated_time(data, at, end)
    is_whole = not find_bytes(data, at, _DOT) << (64 - min(end - at, 64))
    if abs(value) >= MILLISECONDS_FROM or (whole_is_milliseconds and is_whole):
        value //= 1000
    return value, True


@helper
def parse_ipv4(data: Array, at: int, end: int) -> int:
    dots = find_bytes(data, at, _DOT) | 7 << 16
    first = lowest_bit(dots) + 1
    dots = drop_lowest_bit(dots)
    second = lowest_bit(dots) + 1
    third = lowest_bit(drop_lowest_bit(dots)) + 1
    a, b, c, d = first - 1, second - first - 1, third - second - 1, end - at - third
    # Each octet's digits go into half a word, so that two are converted at once.
    odd = _last_bytes(data, at, a) | _last_bytes(data, at + second, c) >> _U(32)
    even = _last_bytes(data, at + first, b) | _last_bytes(data, at + third, d) >> _U(32)
    good = (max(_U(a - 1), _U(b - 1), _U(c - 1), _U(d - 1)) < _U(3)) & (third < 16)
    good &= _non_digits(odd) | _non_digits(even) == 0
    odd, even = _fours(odd), _fours(even)
    good &= (odd | even) & _U(0xFF000000FF00) == 0
    octets = np.int64(odd << _U(8) | even)
    return (octets >> 16 | octets) & 0xFFFFFFFF if good else INVALID  # type: ignore[return-value]


@helper
def ipv4_word(address: int) -> int:
    """The second word of an IPv4 address in a flow; the first is 0."""
    return swap_bytes(0xFFFF << 32 | address)


@helper
def _hex_digit(byte: int) -> int:
    if 48 <= byte <= 57:
        return byte - 48
    return (byte | 32) - 87 if 97 <= byte | 32 <= 102 else -1


@helper
def parse_hex(data: Array, at: int, end: int) -> int:
    value = 0
    for position in range(at, end):
        digit = _hex_digit(data[position])
        if digit < 0 or position - at > 14:
            return INVALID
        value = value << 4 | digit
    return value


@helper
def _push_group(high: int, low: int, group: int) -> tuple[int, int]:
    return high << 16 | (low >> 48) & 0xFFFF, low << 16 | group


@helper
def parse_address(data: Array, at: int, end: int) -> tuple[bool, int, int]:
    """Whether it is an IP address, and its two words as `address_words` gives them."""
    ipv4 = parse_ipv4(data, at, end)
    if ipv4 != INVALID:
        return True, 0, ipv4_word(ipv4)
    high = low = head_high = head_low = groups = 0
    before_gap = -1
    if end - at >= 2 and data[at] == _COLON and data[at + 1] == _COLON:
        before_gap, at = 0, at + 2
    while at < end and groups < 8:
        stop = at
        while stop < end and data[stop] != _COLON:
            stop += 1
        group = parse_hex(data, at, stop) if 0 < stop - at <= 4 else INVALID
        if group == INVALID:
            group = parse_ipv4(data, at, end)
            if group == INVALID:
                return False, 0, 0
            high, low = _push_group(high, low, group >> 16)
            groups += 1
        high, low = _push_group(high, low, group & 0xFFFF)
        groups += 1
        at = stop + 1
        if at == end:
            return False, 0, 0
        if at < end and data[at] == _COLON and before_gap < 0:
            head_high, head_low, before_gap = high, low, groups
            high, low, at = 0, 0, at + 1
    for _ in range(8 - before_gap):
        head_high, head_low = _push_group(head_high, head_low, 0)
    good = at >= end and (groups == 8 if before_gap < 0 else groups < 8)
    return good, swap_bytes(head_high | high), swap_bytes(head_low | low)


@helper
def word_key(data: Array, at: int, end: int, fold: int) -> int:
    """A hash of a word that is not empty. `fold` is ORed onto each eight bytes."""
    key = (end - at) * 0x1E3779B97F4A7C15
    while end - at > 8:
        key = stir(key ^ (load_word(data, at) | fold))
        at += 8
    return stir(key ^ (load_word(data, at) | fold) << (-8 * (end - at) & 63))
