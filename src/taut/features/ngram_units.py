"""Documents cut into words or characters: the Unicode rules, and the text of a run of units."""

import re
import unicodedata
from functools import cache
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from taut.features import ngram_kernels as kernels
from taut.features.ngram_kernels import ALONE, GAP, IGNORED, LETTER, MARK, PAGE, SPACE

# Scripts without spaces: Thai and Lao, Myanmar, Khmer, kana and Bopomofo, and Han.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u312f\u31f0-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
)
_VARIATION_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")

_LONG_RUN = 256
_ASCII = bytes(range(128))
# Latin letters and dashes, quotes and the like, none of which joins the character before it.
_UNJOINED = "".join(map(chr, [*range(0x80, 0x250), *range(0x2010, 0x2028)]))
_SETTLED = frozenset(c for c in _UNJOINED if unicodedata.normalize("NFKC", c.casefold()) == c)

# Filled a page at a time, since looking up all of Unicode takes most of a second.
_kinds = np.zeros(kernels.CODE_POINTS, np.uint8)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or character == "\u200b" or category in ("Cc", "Cs"):
        return SPACE
    if category == "Cf" or _VARIATION_SELECTOR.match(character):
        return IGNORED
    if category[0] == "M":
        return MARK
    if category[0] in "LN" or character == "_":
        return ALONE if _UNSPACED.match(character) else LETTER
    # What Unicode has yet to assign will mostly be emoji and Han, which stand alone too.
    return ALONE if category in ("Sc", "So", "Cn", "Co") or character in "!?" else GAP


def _look_up(page: int) -> None:
    codes = range(page * PAGE, (page + 1) * PAGE)
    _kinds[codes.start : codes.stop] = [_kind(chr(code)) for code in codes]


@cache
def _steps(lowercase: bool) -> Any:
    _look_up(0)
    return kernels.ascii_steps(_kinds, lowercase)


def _combines(character: str) -> bool:
    return unicodedata.combining(unicodedata.normalize("NFKD", character)[0]) > 0


def _nfkc(document: str) -> str:
    """Python orders a run of combining marks in quadratic time, so long runs are sorted first."""
    for stop in range(_LONG_RUN, len(document), _LONG_RUN):
        if _combines(document[stop]) and all(map(_combines, document[stop - _LONG_RUN : stop])):
            apart = "".join(unicodedata.normalize("NFKD", character) for character in document)
            runs = (run for _, run in groupby(apart, _combines))
            document = "".join("".join(sorted(run, key=unicodedata.combining)) for run in runs)
            break
    return unicodedata.normalize("NFKC", document)


def _normal(document: str, lowercase: bool) -> bytes:
    """Most Western text is normal already, which its few other characters show."""
    plain = document.encode("utf-8", "surrogatepass")
    if _SETTLED.issuperset(plain.translate(None, _ASCII).decode("utf-8", "surrogatepass")):
        return plain
    document = _nfkc(document)
    if lowercase:
        document = _nfkc(document.casefold())
    return document.encode("utf-8", "surrogatepass")


class Block:
    """A few documents as one run of normalised UTF-8. The kernels fold the case of ASCII."""

    def __init__(self, documents: list[str], lowercase: bool) -> None:
        parts = [d.encode() if d.isascii() else _normal(d, lowercase) for d in documents]
        self.lowercase = lowercase
        self.text = np.frombuffer(b"".join(parts), np.uint8)
        self.bounds = np.array([0, *accumulate(map(len, parts))], np.int64)

    def cut(self, loop: Any, *outputs: Any) -> Any:
        """Run a kernel that fills `outputs`, and return where each document's units start."""
        rows = np.zeros(len(self.bounds), np.int64)
        while not loop(self.text, self.bounds, _kinds, _steps(self.lowercase), *outputs, rows):
            pages = np.zeros(len(_kinds) // PAGE, bool)
            kernels.unknown_pages(self.text, self.bounds, _kinds, pages)
            for page in np.flatnonzero(pages).tolist():
                _look_up(page)
        return rows


class Words:
    seed = 1

    def __init__(self, block: Block) -> None:
        self.block = block
        self.units = np.empty(len(block.text) + 1, np.uint64)
        self.ends = np.empty(len(block.text) + 1, np.int64)
        self.rows = block.cut(kernels.words, self.units, self.ends)

    def spell(self, row: int, first: int, size: int) -> str:
        start = self.ends[first - 1] if first > self.rows[row] else self.block.bounds[row]
        spelling = ""
        for end in self.ends[first : first + size]:
            piece = self.block.text[start:end].tobytes().decode("utf-8", "surrogatepass")
            if not piece.isascii():
                piece = "".join(c for c in piece if _kinds[ord(c)] != IGNORED)
            lead = next(i for i, c in enumerate(piece) if _kinds.item(ord(c)) in (LETTER, ALONE))
            if spelling and lead:
                spelling += "'" if piece[:lead] in ("'", "\u2019") else " "
            spelling, start = spelling + piece[lead:], end
        return spelling.encode().lower().decode() if self.block.lowercase else spelling


class Characters:
    seed = 2

    def __init__(self, block: Block) -> None:
        self.units = np.empty(len(block.text) + 2 * len(block.bounds), np.uint64)
        self.rows = block.cut(kernels.characters, self.units)

    def spell(self, row: int, first: int, size: int) -> str:
        return f"[{''.join(map(chr, self.units[first : first + size].tolist()))}]"
