"""Dates as people and spreadsheets spell them. Every cell given here is already stripped."""

from typing import Literal

import polars as pl

type Order = Literal["dmy", "mdy"]

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(_MONTH_NAMES, start=1)
    for spelling in (name, name[:3], name[:4])
}
_NAME = "(?:" + "|".join(sorted(_MONTHS, key=len, reverse=True)) + ")"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"(?:(?:t|,? +(?:at )?)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)? *(?:(?<half>[ap])\.?m\.?)?"
    r" *(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_DAY, _YEAR, _GAP = "([0-9]{1,2})(?:st|nd|rd|th)?", "([0-9]{4}|[0-9]{2})", "[-/., ]+"
# Each spelling, and its parts as year, month and day. A "?" marks those whose order is unknown.
_SPELLINGS = (
    ("([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})", "${1} ${2} ${3}"),
    (f"([0-9]{{1,2}})[-/]([0-9]{{1,2}})[-/]{_YEAR}", "${3} ${2} ${1}?"),
    # With dots the day comes first wherever they are used. A version, 1.2.10, is not a date.
    (r"([0-9]{1,2})\. ?([0-9]{1,2})\. ?([0-9]{4})", "${3} ${2} ${1}"),
    (r"([0-9]{2})\.([0-9]{2})\.([0-9]{2})", "${3} ${2} ${1}"),
    (f"{_DAY}[-/. ]*({_NAME})[-/., ]*{_YEAR}", "${3} ${2} ${1}"),
    (f"({_NAME}){_GAP}{_DAY}{_GAP}{_YEAR}", "${3} ${1} ${2}"),
    (f"([0-9]{{4}}){_GAP}({_NAME}){_GAP}{_DAY}", "${1} ${2} ${3}"),
    (f"({_NAME}){_GAP}([0-9]{{4}})", "${2} ${1} 1"),
    ("((?:19|20)[0-9]{2})-([0-9]{2})", "${1} ${2} 1"),
)
_SHAPE = "|".join(pattern for pattern, _ in _SPELLINGS)
# A first or a second field that cannot be a month.
ORDER_SIGNS = (r"\b(?:1[3-9]|[23][0-9])[-/][0-9]{1,2}[-/]", r"[-/](?:1[3-9]|[23][0-9])[-/]")
_ISO_FORMATS = {10: "%Y-%m-%d", 19: "%Y-%m-%d %H:%M:%S"}


def looks_like(cells: pl.Series) -> pl.Series:
    """Which cells have the shape of a date, even if it is the 31st of February."""
    return _lowered(cells).str.contains(f"^{_WEEKDAY}(?:{_SHAPE}){_TIME}$")


def plain(cells: pl.Series) -> pl.Series | None:
    """The dates, if all are in the commonest ISO form, which needs no further thought."""
    if not cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:]{8})?$").all():
        return None
    spelling = _ISO_FORMATS.get(len(cells.drop_nulls()[0]))
    spaced = cells.str.replace("T", " ", literal=True)
    dates = spaced.str.to_datetime(spelling, time_unit="us", strict=False)
    return dates if dates.null_count() == cells.null_count() else None


def parts_of(cells: pl.Series) -> pl.DataFrame:
    """Each cell's fields, taking the day to come first where `either_order` says it may not."""
    pattern = f"^{_WEEKDAY}(?<date>.+?){_TIME}$"
    parts = _lowered(cells).str.extract_groups(pattern).struct.unnest()
    date = pl.col("date")
    ordered = pl.coalesce(
        pl.when(date.str.contains(f"^{shape}$")).then(date.str.replace(f"^{shape}$", fields))
        for shape, fields in _SPELLINGS
    )
    parts = parts.with_columns(date=ordered)
    fields = date.str.strip_suffix("?").str.split(" ")
    year = fields.list.get(0).cast(pl.Int64)
    return parts.with_columns(
        either_order=date.str.ends_with("?").fill_null(False),
        # The POSIX rule for two digits: 69 is 1969, and 68 is 2068.
        year=pl.when(year < 69)
        .then(year + 2000)
        .when(year < 100)
        .then(year + 1900)
        .otherwise(year),
        month=fields.list.get(1).replace(_MONTHS).cast(pl.Int64),
        day=fields.list.get(2).cast(pl.Int64),
    )


def evidence(parts: pl.DataFrame) -> dict[Order, int]:
    """How many cells can be read in just that order."""
    unsure = parts.filter("either_order")
    first, second = unsure["day"] > 12, unsure["month"] > 12
    return {"dmy": int((first & ~second).sum()), "mdy": int((second & ~first).sum())}


def is_ambiguous(parts: pl.DataFrame) -> pl.Series:
    day, month = parts["day"], parts["month"]
    return parts["either_order"] & (day != month) & (day <= 12) & (month <= 12)


def assemble(parts: pl.DataFrame, order: Order) -> pl.Series:
    """Null where there is no such date. A time with a zone becomes UTC."""

    def field(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    swap = pl.col("either_order") & pl.lit(order == "mdy")
    day = pl.when(swap).then("month").otherwise("day")
    month = pl.when(swap).then("day").otherwise("month")
    from_half = field("hour") % 12 + 12 * (pl.col("half") == "p").cast(pl.Int64)
    hour = pl.coalesce(from_half, field("hour"))
    text = pl.format(
        "{}-{}-{} {}:{}:{}", "year", month, day, hour, field("minute"), field("second")
    )
    moment = text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    zone = 60 * field("zone_hour") + field("zone_minute")
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    minutes = pl.when(pl.col("sign") == "-").then(zone).otherwise(-zone)
    shift = pl.duration(minutes=minutes, microseconds=fraction, time_unit="us")
    return parts.select(moment + shift).to_series()


def _lowered(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().str.replace_all("[\u00a0\u202f]", " ")
