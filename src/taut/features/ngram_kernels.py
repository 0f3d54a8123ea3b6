"""The loops that cut UTF-8 into units, hash runs of units, and weigh the counts.

docs/text.md defines the hash. Saved models depend on it, so it must never change.
"""

from typing import Any

import numpy as np

from taut.compiled import inlined, kernel

# The kinds of character.
LETTER, GAP, SPACE, ALONE, MARK, IGNORED, UNKNOWN = 1, 2, 3, 4, 5, 6, 0
CODE_POINTS = 0x110000
PAGE = 128
# Longer numbers, such as telephone numbers, seldom recur whole, so each digit counts as a word.
_MOST_DIGITS = 4

U = np.uint64
_IN_WORD = U(0x9E3779B97F4A7C15)
_IN_GRAM = U(0xBF58476D1CE4E5B9)


def ascii_steps(kinds: Any, lowercase: bool) -> Any:
    """For each byte, its code and what multiplies a word's hash: 0 ends the word.

    A code of 0 sends the byte down the slow path.
    """
    steps = np.zeros((2, 256), U)
    for code in range(128):
        if kinds[code] in (LETTER, GAP, SPACE) and not chr(code).isdigit():
            steps[0, code] = ord(chr(code).lower()) if lowercase else code
            steps[1, code] = _IN_WORD if kinds[code] == LETTER else 0
    return steps


@inlined
def _decode(text: Any, at: Any, stop: Any) -> tuple[Any, Any]:
    """A code point and the place after it. Bad UTF-8 gives some code point, within bounds."""
    code = U(text[at])
    at += U(1)
    if code >= U(0xC0):
        more = U(1) + U(code >= U(0xE0)) + U(code >= U(0xF0))
        code &= U(0x3F) >> more
        last = min(at + more, stop)
        while at < last:
            code = code << U(6) | U(text[at]) & U(0x3F)
            at += U(1)
    return min(code, U(CODE_POINTS - 1)), at


@kernel
def unknown_pages(text: Any, bounds: Any, kinds: Any, pages: Any) -> None:
    """Mark the pages of code points that `text` uses and `kinds` lacks."""
    for row in range(len(bounds) - 1):
        at, stop = U(bounds[row]), U(bounds[row + 1])
        while at < stop:
            code, at = _decode(text, at, stop)
            if kinds[code] == UNKNOWN:
                pages[code // U(PAGE)] = True


@kernel
def words(text: Any, bounds: Any, kinds: Any, steps: Any, units: Any, ends: Any, rows: Any) -> bool:
    """Each word's hash and end, and where each row's words start. False if a kind is unknown.

    `units` and `ends` need one more place than there are bytes.
    """
    n, codes, factors = U(0), steps[0], steps[1]
    for row in range(len(bounds) - 1):
        at, stop = U(bounds[row]), U(bounds[row + 1])
        state, is_open = U(0), U(0)
        number_start, number_end = at, at
        while at < stop:
            # A word's end cannot be predicted, so write always and advance only at an end.
            byte = text[at]
            units[n], ends[n] = state, at
            if codes[byte]:
                factor = factors[byte]
                state = (state ^ codes[byte]) * factor
                n += is_open & ~factor
                is_open = factor & U(1)
                at += U(1)
                continue
            code, at = _decode(text, at, stop)
            kind = kinds[code]
            if kind == UNKNOWN:
                return False
            if 48 <= byte <= 57:
                if at > number_end:
                    number_start, number_end = at - U(1), at
                    while number_end < stop and 48 <= text[number_end] <= 57:
                        number_end += U(1)
                kind = ALONE if number_end - number_start > _MOST_DIGITS else LETTER
            if kind == LETTER or (kind == MARK and is_open):
                state, is_open = (state ^ code) * _IN_WORD, U(1)
            elif kind not in (MARK, IGNORED):
                n += is_open
                state, is_open = U(0), U(0)
            if kind == ALONE:
                alone = code * _IN_WORD
                while at < stop:
                    code, after = _decode(text, at, stop)
                    if kinds[code] == MARK:
                        alone = (alone ^ code) * _IN_WORD
                    elif kinds[code] != IGNORED:
                        break
                    at = after
                units[n], ends[n] = alone, at
                n += U(1)
        units[n], ends[n] = state, at
        n += is_open
        rows[row + 1] = n
    return True


@kernel
def characters(text: Any, bounds: Any, kinds: Any, steps: Any, units: Any, rows: Any) -> bool:
    """The same for code points, with one space for each run of spaces and at each end.

    `units` needs a place for each byte and two for each row.
    """
    n, space = 0, U(32)
    for row in range(len(bounds) - 1):
        at, stop = U(bounds[row]), U(bounds[row + 1])
        units[n] = space
        n += 1
        while at < stop:
            code, at = _decode(text, at, stop)
            kind = kinds[code]
            if kind == UNKNOWN:
                return False
            if U(65) <= code <= U(90):
                code = steps[0, code]
            units[n] = space if kind == SPACE else code
            n += (kind != IGNORED) & ((kind != SPACE) | (units[n - 1] != space))
        if units[n - 1] != space:
            units[n] = space
            n += 1
        if n == rows[row] + 1:
            n -= 1
        rows[row + 1] = n
    return True


@kernel
def grams(units: Any, rows: Any, states: Any, size: int, bits: int, keys: Any) -> int:
    """Take `states`, the hashes of runs from each unit, from `size - 1` units to `size`.

    Unless `keys` is empty, write `row << bits | bucket` there for each run. Return their number.
    """
    n, drop = 0, U(64 - bits)
    for row in range(len(rows) - 1):
        first, count = rows[row], max(rows[row + 1] - rows[row] - size + 1, 0)
        state, last = states[first : first + count], units[first + size - 1 :]
        for i in range(count):
            mixed = (state[i] ^ last[i]) * _IN_GRAM
            state[i] = mixed ^ mixed >> U(32)
        if len(keys):
            out, high = keys[n : n + count], U(row) << U(bits)
            for i in range(count):
                out[i] = high | (state[i] * _IN_GRAM) >> drop
            n += count
    return n


@kernel
def tally(keys: Any, bits: int, starts: Any, indices: Any, counts: Any, offset: int) -> None:
    """Turn sorted keys into rows of buckets and counts; `starts[row]` gets the row's end."""
    n, run, mask = U(0), U(0), (U(1) << U(bits)) - U(1)
    starts[:] = offset
    previous = keys[0] if len(keys) else U(0)
    for key in keys:
        is_new = U(key != previous)
        n += is_new
        run = (run & (is_new - U(1))) + U(1)
        indices[n], counts[n] = U(key) & mask, run
        starts[U(key) >> U(bits)] = U(offset) + n + U(1)
        previous = key
    for row in range(1, len(starts)):
        starts[row] = max(starts[row], starts[row - 1])


@kernel
def add_frequencies(starts: Any, slots: Any, weights: Any, totals: Any) -> None:
    for row in range(len(weights)):
        if weights[row]:
            for slot in slots[starts[row] : starts[row + 1]]:
                totals[U(slot)] += weights[row]


@kernel
def weigh(starts: Any, slots: Any, counts: Any, tf: Any, idf: Any, data: Any) -> None:
    """Unit rows of tf-idf. `tf` is a table for small counts, and `idf` may be empty."""
    for row in range(len(starts) - 1):
        span = slice(starts[row], starts[row + 1])
        out, count, slot = data[span], counts[span], slots[span]
        for i in range(len(out)):
            out[i] = tf[count[i]] if count[i] < len(tf) else 1 + np.log(np.float64(count[i]))
        if len(idf):
            for i in range(len(out)):
                out[i] *= idf[U(slot[i])]
        square = 0.0
        for i in range(len(out)):
            square += out[i] * out[i]
        scale = 1 / np.sqrt(square)
        for i in range(len(out)):
            out[i] *= scale


@kernel
def first_holders(starts: Any, slots: Any, wanted: Any, left: int, chosen: Any) -> None:
    """Choose the first `wanted[slot]` rows that hold each slot, counting down to none `left`."""
    for row in range(len(chosen)):
        if not left:
            return
        for slot in slots[starts[row] : starts[row + 1]]:
            if wanted[U(slot)]:
                wanted[U(slot)] -= 1
                chosen[row], left = True, left - 1
