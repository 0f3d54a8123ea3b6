"""Numbers as people and spreadsheets spell them. Every cell given here is already stripped."""

from typing import Literal

import polars as pl

type Mark = Literal[".", ","]

_CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł"
_SPACES = "[ \u00a0\u202f\u2009]"
_CLOCK = r"^([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?$"
_DOLLARS, _SHORT = r"^[(-]?[$£]", "^-?[1-9][0-9]{0,2}$"
_FULL_WIDTH = {chr(ord(character) + 0xFEE0): character for character in "0123456789.,+-%"}


def _pattern(mark: Mark) -> str:
    group = "[,' ]" if mark == "." else "[.' ]"
    # Groups of two are Indian: 12,34,567.
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    )
    return rf"^[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+|%)?$"


def bare(cells: pl.Series) -> pl.Series:
    """Without currency, and with one spelling of spaces, apostrophes and the minus sign."""
    if not cells.str.contains(f"[^-0-9A-Za-z_.,:/@]|-$|{_CURRENCY}").any():
        return cells
    cell = (
        pl.first()
        .str.replace_many(_FULL_WIDTH)
        .str.replace_all(_SPACES, " ")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace_all("\u2019", "'", literal=True)
        .str.replace(f" *(?:{_CURRENCY}) *", "")
        .str.replace(r"^\((.+)\)$|^([0-9.,' ]+)-$", "-${1}${2}")
        .str.replace(r"^'?([+-]?) *(.*?) ?(%?)$", "${1}${2}${3}")
    )
    return cells.to_frame().select(cell).to_series()


def fits(digits: pl.Series, mark: Mark) -> pl.Series:
    """Which of these `bare` cells are numbers, if `mark` is the decimal mark."""
    return digits.str.contains(_pattern(mark))


def is_number(digits: pl.Series) -> pl.Series:
    return digits.str.contains(f"{_pattern('.')}|{_pattern(',')}")


def is_ambiguous(digits: pl.Series, mark: Mark) -> pl.Series:
    """Where `mark` could as well set off thousands as decimals."""
    return digits.str.contains(f"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}%?$")


def evidence(cells: pl.Series, digits: pl.Series, one_column: bool = True) -> dict[Mark, int]:
    """How many of these distinct cells speak for each decimal mark."""
    point, comma = fits(digits, "."), fits(digits, ",")
    votes: dict[Mark, int] = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    if not any(votes.values()):
        commas = is_ambiguous(digits, ",")
        votes["."] = int((commas & cells.str.contains(_DOLLARS)).sum())
        # Beside 950, 12,500 is in thousands: a fixed three decimals would have given 950,000, and
        # a free number of them 12,5.
        if one_column and digits.str.contains(_SHORT).any():
            votes["."] += int((commas & digits.str.ends_with("0")).sum())
    return votes


def signs(cells: pl.Series, digits: pl.Series) -> list[pl.Series]:
    """All that reading a column of numbers asks of each cell."""
    return [
        fits(digits, "."),
        fits(digits, ","),
        is_ambiguous(digits, ",") & digits.str.ends_with("0"),
        cells.str.contains(_DOLLARS),
        cells.str.contains(_CLOCK),
        digits.str.contains(_SHORT),
        currencies(cells),
    ]


def with_point(digits: pl.Series, mark: Mark) -> pl.Series:
    """The spelling that a program would use; null where a `bare` cell is not a number."""
    cell = pl.first().str.replace_all("[,' ]" if mark == "." else "[.' ]", "")
    cell = cell.str.replace(",", ".", literal=True).str.replace("%", "e-2", literal=True)
    return digits.to_frame().select(pl.when(fits(digits, mark)).then(cell)).to_series()


def currencies(cells: pl.Series) -> pl.Series:
    return cells.str.extract(f"({_CURRENCY})")


def clock_seconds(cells: pl.Series) -> pl.Series:
    """Times such as 9:30 or 09:30:15, in seconds; null for any other cell."""
    hours, minutes, seconds = (cells.str.extract(_CLOCK, k).cast(pl.Float64) for k in (1, 2, 3))
    return 3600 * hours + 60 * minutes + seconds.fill_null(0)
