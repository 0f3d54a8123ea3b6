"""The compiled libsvm parser. Every read goes through `_byte`, so any bytes are safe.

Decimals are rounded correctly by the Eisel-Lemire method (Lemire 2021, "Number parsing at a
gigabyte per second"). A number that it cannot settle is stored as a NaN whose payload is the
number's position, for the caller to convert.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros
from numpy.typing import NDArray

from taut.compiled import inlined, kernel

type Bytes = NDArray[np.uint8]
type Bits = NDArray[np.uint64]

MAX_INDEX = 2**24
OK, BAD_LABEL, BAD_PAIR, BIG_INDEX, NO_ROOM = range(5)
# The fields of a parse's `outcome`.
ROWS, ENTRIES, UNSORTED, UNSETTLED, POSITION = range(5)

NO_LABEL = np.uint64(0x7FF8 << 48)
UNSETTLED_NAN = np.uint64(0x7FFC << 48)

_TAB, _LF, _CR, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON = b"\t\n\r #+-.09:"
_E, _UPPER_E, _Q, _I, _D = b"eEqid"
_LEAST_POWER, _GREATEST_POWER = -342, 308
# Numba turns a mix of signed and unsigned integers into floats, so these are typed.
_0, _1, _3, _9, _10, _32, _52, _63 = map(np.uint64, (0, 1, 3, 9, 10, 32, 52, 63))
_LOW_HALF, _LOW_NINE = np.uint64(2**32 - 1), np.uint64(2**9 - 1)
_NINETEEN_DIGITS = np.uint64(10**18)
_SIGN = np.uint64(2**63)


@cache
def powers_of_five() -> Bits:
    """The leading 128 bits of each power, as a high and a low word."""
    words = []
    for power in range(_LEAST_POWER, _GREATEST_POWER + 1):
        five = 5 ** abs(power)
        if power >= 0:
            value = five << 128
        else:
            # A reciprocal that can decide a tie is rounded up; the others are cut.
            scale = five.bit_length() + 127 if power >= -27 else 2 * five.bit_length() + 128
            value = (1 << scale) // five + 1
        words.append(divmod(value >> (value.bit_length() - 128), 2**64))
    return np.array(words, dtype=np.uint64)


@inlined
def _byte(text: Bytes, at: int) -> Any:
    """Past the end there are only line ends, at which every scan stops."""
    return np.int64(text[np.uint64(at)]) if at < len(text) else _LF


@inlined
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _NINE)


@inlined
def _ends_data(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR) | (byte == _HASH)


@inlined
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@kernel
def _multiply(a: Any, b: Any) -> tuple[Any, Any]:
    """The high and low words of a 128-bit product."""
    a_high, a_low, b_high, b_low = a >> _32, a & _LOW_HALF, b >> _32, b & _LOW_HALF
    middle = a_high * b_low + (a_low * b_low >> _32)
    other = a_low * b_high + (middle & _LOW_HALF)
    return a_high * b_high + (middle >> _32) + (other >> _32), a * b


@kernel
def _nearest(digits: Any, power: int, fives: Bits) -> Any:
    """The bits of the float nearest to digits * 10**power, if that is zero or a normal number."""
    if digits == _0:
        return _0
    if power < _LEAST_POWER or power > _GREATEST_POWER:
        return UNSETTLED_NAN
    zeros = leading_zeros(digits)
    digits <<= zeros
    high, low = _multiply(digits, fives[power - _LEAST_POWER, 0])
    if high & _LOW_NINE == _LOW_NINE:
        carry, _ = _multiply(digits, fives[power - _LEAST_POWER, 1])
        low += carry
        if carry > low:
            high += _1
    top = high >> _63
    mantissa = high >> (top + _9)
    # 217706 / 2**16 is log2(10).
    exponent = (217706 * power >> 16) + 63 + 1023 + np.int64(top) - np.int64(zeros)
    if exponent <= 0 or exponent >= 2046:
        return UNSETTLED_NAN
    is_tie = low <= _1 and -4 <= power <= 23 and mantissa << (top + _9) == high
    if is_tie and mantissa & _3 == _1:
        mantissa -= _1
    # The mantissa's leading bit, and any carry from rounding, add to the exponent.
    return (np.uint64(exponent - 1) << _52) + ((mantissa + _1) >> _1)


@kernel
def _number(text: Bytes, at: int, fives: Bits) -> tuple[Any, int]:
    """The bits of the number that fills a field, and where it ends; or -1 if there is none."""
    byte = _byte(text, at)
    sign = _SIGN if byte == _MINUS else _0
    at += (byte == _MINUS) | (byte == _PLUS)
    first, point, digits, dropped, is_cut = at, -1, _0, 0, False
    while True:
        byte = _byte(text, at)
        if _is_digit(byte):
            if digits < _NINETEEN_DIGITS:
                digits = digits * _10 + np.uint64(byte - _ZERO)
            else:
                dropped += 1
                is_cut |= byte != _ZERO
        elif byte == _POINT and point < 0:
            point = at
        else:
            break
        at += 1
    if at - first == (point >= 0):
        return _0, -1
    power = dropped if point < 0 else dropped - (at - point - 1)
    if (byte == _E) | (byte == _UPPER_E):
        byte = _byte(text, at + 1)
        at += 1 + ((byte == _MINUS) | (byte == _PLUS))
        exponent, first = 0, at
        while _is_digit(_byte(text, at)):
            exponent = min(10 * exponent + _byte(text, at) - _ZERO, 10**15)
            at += 1
        if at == first:
            return _0, -1
        power += -exponent if byte == _MINUS else exponent
        byte = _byte(text, at)
    if not (_is_blank(byte) or _ends_data(byte)):
        return _0, -1
    bits = _nearest(digits, power, fives)
    if bits == UNSETTLED_NAN or (is_cut and bits != _nearest(digits + _1, power, fives)):
        return UNSETTLED_NAN, at
    return bits | sign, at


@kernel
def count_marks(text: Bytes) -> tuple[int, int]:
    """Upper bounds on the rows and on the entries."""
    line_ends = colons = 0
    for at in range(len(text)):
        line_ends += (text[at] == _LF) | (text[at] == _CR)
        colons += text[at] == _COLON
    return line_ends + 1, colons


@kernel
def parse(
    text: Bytes,
    at: int,
    fives: Bits,
    labels: Bits,
    positions: NDArray[np.int64],
    lengths: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: Bits,
    outcome: NDArray[np.int64],
) -> int:
    """Read from `at` to the end of `text`: a label, position and length for each row.

    Returns OK or the fault, whose field starts at `outcome[POSITION]`.
    """
    rows = entries = fields = 0
    previous = -1
    while at < len(text):
        byte = _byte(text, at)
        if _is_blank(byte):
            at += 1
            continue
        if _ends_data(byte):
            while (_byte(text, at) != _LF) & (_byte(text, at) != _CR):
                at += 1
            at, fields, previous = at + 1, 0, -1
            continue

        outcome[POSITION] = start = at
        if fields == 0:
            if rows == len(labels):
                return NO_ROOM
            labels[rows], positions[rows], lengths[rows] = NO_LABEL, at, 0
            rows += 1
        fields += 1
        is_query = byte == _Q and _byte(text, at + 1) == _I and _byte(text, at + 2) == _D
        index = 0
        while _is_digit(_byte(text, at)):
            index = min(10 * index + _byte(text, at) - _ZERO, MAX_INDEX + 1)
            at += 1
        if is_query:
            at += 3
        is_pair = at > start and _byte(text, at) == _COLON
        if not is_pair and fields > 1:
            return BAD_PAIR
        start = at + 1 if is_pair else start
        bits, at = _number(text, start, fives)
        if at < 0:
            return BAD_PAIR if is_pair else BAD_LABEL
        if bits == UNSETTLED_NAN:
            bits |= np.uint64(start)
            outcome[UNSETTLED] = 1
        if not is_pair:
            labels[rows - 1] = bits
        elif not is_query:
            if index > MAX_INDEX:
                return BIG_INDEX
            if entries == len(values):
                return NO_ROOM
            if index <= previous:
                outcome[UNSORTED] = 1
            indices[entries], values[entries], previous = index, bits, index
            lengths[rows - 1] += 1
            entries += 1
    outcome[ROWS], outcome[ENTRIES] = rows, entries
    return OK
