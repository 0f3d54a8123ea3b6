"""Text cut into records, and the separator that does so best."""

import re
from collections import Counter
from typing import Literal

import polars as pl

# Whether a quoted cell may run over several lines or only one, or quotes are ordinary characters.
type Quoting = Literal["tall", "flat", "none"]

_CANDIDATES = "\t;,|"
_SAMPLE_LINES = 60
_QUOTED = '"(?:[^"]|"")*"'


def escaped(separator: str) -> str:
    return f"\\x{ord(separator):02x}"


def _fields(separator: str, several_lines: bool) -> tuple[str, str]:
    """Patterns for a cell: one that closes a quote if it opens with it, and one that need not."""
    s, spaces = escaped(separator), "" if separator == " " else " *"
    quoted = _QUOTED if several_lines else _QUOTED.replace('[^"]', '[^"\\n]')
    quoted = spaces + quoted + spaces
    return f'(?:{quoted}|{spaces}(?:[^" {s}\\n][^{s}\\n]*)?)', f"(?:{quoted}|[^{s}\\n]*)"


def _strict(separator: str) -> str:
    s = escaped(separator)
    cell = f'(?:{_QUOTED}|[^"{s}]*)'
    return f"^{cell}(?:{s}{cell})*$"


def pieces_of(text: str, end: str = "\n") -> pl.Series:
    """Each is followed by `end` in the text."""
    pieces = pl.Series([text]).str.split(end)[0][:-1]
    assert isinstance(pieces, pl.Series)
    return pieces


def quoting_of(text: str, separator: str, width: int | None = None) -> Quoting | None:
    """None if each line is strict CSV. `width` is the number of cells in lines above the text."""
    if '"' not in text or (lines := pieces_of(text)).str.contains(_strict(separator)).all():
        return None
    # If every line has all its cells, a quote that seems to run over several is a stray one.
    counts = lines.filter(lines != "").str.count_matches(separator, literal=True)
    is_rectangle = counts.n_unique() == 1 and counts[0] > 0 and width in (None, counts[0] + 1)
    if not is_rectangle or _has_tall_cells(text, separator):
        return "tall"
    # Tab-separated files often know nothing of quoting, and this one breaks its rules.
    is_unquoted = separator == "\t" and not lines.str.contains('^ *"|\t +"').any()
    return "none" if is_unquoted else "flat"


def records_of(text: str, separator: str, quoting: Quoting | None) -> pl.Series:
    """Each record as strict CSV, whatever liberties it took with quotes."""
    if quoting is None or '"' not in text:
        return pieces_of(text)
    if quoting == "none":
        cells = pieces_of(text).str.replace_all('"', '""').str.replace_all("\t", '"\t"')
        return ('"' + cells + '"').replace('""', "")
    s, strict = escaped(separator), _strict(separator)
    closed, field = _fields(separator, several_lines=quoting == "tall")
    record = f"(?:{closed}{s})*{closed}\\n|(?:{field}{s})*{field}\\n"
    records = pl.Series([text]).str.extract_all(record)[0].str.strip_suffix("\n")
    assert isinstance(records, pl.Series)
    loose = (~records.str.contains(strict)).arg_true()
    cell = re.compile(f"({field}){s}")
    mended = [
        separator.join(map(_requoted, cell.findall(record + separator)))
        for record in records.gather(loose)
    ]
    return records.scatter(loose, mended) if mended else records


def end_of_records(content: bytes, separator: str) -> int:
    """Where the last line ends that no quoted cell runs past, whatever bytes come next."""
    s, inside = escaped(separator), '(?:[^"]++|"")*+'
    opening = f'(?<![^{s} \\r\\n])"{inside}'
    quote = f'{opening}"(?= *[{s}\\r\\n])|(?!{opening}"? *\\Z)"'
    found = re.match(
        f'(?:(?:[^"\\r\\n]++|{quote})*+(?:\\r*\\n|\\r+(?=[^\\r])))*+'.encode(), content
    )
    return found.end() if found else 0


def _has_tall_cells(text: str, separator: str) -> bool:
    """Whether the first records are strict CSV, with line breaks in quotes that are no accident."""
    s = escaped(separator)
    cell = f'(?:"(?:[^"]++|"")*+"|[^"{s}\\n]*+)'
    pattern, end = re.compile(f"{cell}(?:{s}{cell})++\\n+"), 0
    records: list[str] = []
    while end < len(text) and len(records) < _SAMPLE_LINES:
        if not (found := pattern.match(text, end)):
            return False
        records.append(found[0].rstrip("\n"))
        end = found.end()
    tall = [record for record in records if "\n" in record]
    # Two stray quotes may happen to pair up, and ditto marks always do.
    has_dittos = any(re.search(f'(?m)(?:^|{s})"(?:$|{s})', record) for record in tall)
    is_meant = any('""' in record for record in tall) or (len(tall) > 1 and not has_dittos)
    return is_meant and widths_of(pl.Series(records), separator).n_unique() == 1


def _requoted(cell: str) -> str:
    if re.fullmatch(_QUOTED, cell.strip(" ")):
        return cell.strip(" ")
    return '"' + cell.replace('"', '""') + '"'


def widths_of(records: pl.Series, separator: str) -> pl.Series:
    """The number of cells in each record; none in a blank line."""
    bare = records.str.replace_all('"[^"]*"', "q")
    widths = bare.str.count_matches(separator, literal=True) + 1
    return widths * ((widths > 1) | (bare.str.strip_chars() != ""))


def find_separator(text: str, header: bool) -> str:
    """The one that gives most of the first lines the same number of cells."""
    end = 0
    for _ in range(_SAMPLE_LINES):
        end = text.find("\n", end) + 1 or len(text)
        if end > 1_000_000:
            break
    sample = text[:end]
    lines = [line.strip() for line in sample.split("\n") if line.strip()]
    if header and len(lines) > 1 and "," not in lines[0] and _are_comma_decimals(lines[1:]):
        return next((s for s in _CANDIDATES if s in lines[0]), ";")
    present = [separator for separator in _CANDIDATES if separator in sample]
    # A sample of lines may end inside such a cell, whose own punctuation would then win.
    for separator in present if '"' in sample else ():
        if _has_tall_cells(text, separator):
            return separator
    shares = {separator: _agreement(sample, separator) for separator in present}
    best = max(present, key=shares.__getitem__, default=",")
    if shares.get(best, 0) > 0.5 or (lines and best in lines[0]):
        return best
    cells = [re.findall('"[^"]*"|[^ ]+', line) for line in lines]
    is_aligned = len(cells) > 1 and len({len(row) for row in cells}) == 1 and len(cells[0]) > 1
    if is_aligned and 2 * sum(bool(re.fullmatch("[-+.0-9eE]+", c)) for c in cells[1]) > len(
        cells[1]
    ):
        return " "
    return best if shares.get(best, 0) > 0.25 else ","


def _are_comma_decimals(lines: list[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", line) for line in lines)


def _agreement(sample: str, separator: str) -> float:
    records = records_of(sample, separator, quoting_of(sample, separator))
    widths = [width for width in widths_of(records, separator) if width]
    counts = Counter(width for width in widths if width > 1)
    return max(counts.values()) / len(widths) if counts else 0.0
