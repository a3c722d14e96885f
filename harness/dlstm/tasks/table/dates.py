"""Reading dates and times of day as people write them, as seconds.

Training, `dlstm predict` and the exported model all use this code, so it needs only the standard library.
"""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

DAY = 86_400.0
CLOCK = (
    r"(?:T|\b)(\d{1,2}):(\d{2})(?::(\d{2}(?:[.,]\d+)?))? ?([AaPp][Mm])? ?"  # 14:30:05.2 or 2:30 PM
    r"(?:Z|[A-Z]{3,4})? ?(?:([+-])(\d{2}):?(\d{2})?)?"  # and a time zone
)
COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?([0-5]\d)?([0-5]\d)?)?$"
# A date such as 01/03/21 can be read in three orders. Every other form is read alike in all three.
_FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
DATE_ORDERS = tuple(_FORMATS_BY_ORDER)
_OTHER_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%Y %m", "%m %Y", "%b %Y", "%Y W%W %w")
_IDLE_WORDS = r"(?i)\b(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|at\b)"
_PLAIN_NUMBER = r"\d*(?: \d{3}\b)*[.,]?\d*"
_YEAR_THEN_PAIRS = r"\d{4}(?:[^\dWw]{0,2}\d\d){1,5}\D?"  # 20210301T140000Z or 2021-03-01_14-00


def read_time(text: str, order: str) -> float:
    """A date, a time of day or both, in seconds. NaN if the text is none of those."""
    clock = re.search(CLOCK, text)
    if clock is None:
        return read_date(text, order)
    date = re.sub(CLOCK, " ", text, count=1).strip()
    return read_clock(clock[0]) + (read_date(date, order) if date else 0.0)


def read_clock(text: str) -> float:
    """A time of day that matches `CLOCK`, in seconds after midnight in UTC."""
    match = re.match(CLOCK, text)
    assert match is not None
    hour, minute, second, half_of_day, sign, zone_hours, zone_minutes = match.groups("")
    hours = int(hour)
    if half_of_day:
        hours = hours % 12 + (12 if half_of_day.lower() == "pm" else 0)
    zone = 3600 * int(zone_hours or 0) + 60 * int(zone_minutes or 0)
    return 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0) - (-zone if sign == "-" else zone)


@lru_cache(maxsize=4096)
def read_date(text: str, order: str) -> float:
    """A date in seconds since 1970, or NaN if the text is no date. `order` is one of `DATE_ORDERS`."""
    is_number = re.fullmatch(_PLAIN_NUMBER, text)
    digits = re.sub(r"\D", "", text) if re.fullmatch(_YEAR_THEN_PAIRS, text) and not is_number else text
    compact = re.match(COMPACT_DATE, digits.removesuffix(".0"))
    if compact:
        year, month, day, hour, minute, second = (int(part) for part in compact.groups("0"))
        return _parse(f"{year} {month} {day or 1}", "%Y %m %d") + 3600 * hour + 60 * minute + second
    if is_number:
        return math.nan
    if order == "mdy" and re.match(r"\d+\.\d+\.", text):  # dates with dots never start with the month
        order = "dmy"
    words = _as_words(text)
    for form in (*_FORMATS_BY_ORDER[order], *_OTHER_FORMATS):
        seconds = _parse(words, form)
        if not math.isnan(seconds):
            return seconds
    return math.nan


def _as_words(text: str) -> str:
    """A date's parts with one space between them. A quarter becomes its first month, and a week its Monday."""
    text = re.sub(r"(?i)^Q([1-4])[- ]?(\d{4})$", r"\2Q\1", text)
    text = re.sub(r"(?i)^(\d{4})[- ]?Q([1-4])$", lambda quarter: f"{quarter[1]} {3 * int(quarter[2]) - 2}", text)
    text = re.sub(r"(?i)^(\d{4})[- ]?W(\d\d)$", r"\1 W\2 1", text)
    text = re.sub(_IDLE_WORDS, "", text)
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=[A-Za-z]{3})[a-z]+", "", text)  # 1st March becomes 1 Mar
    text = re.sub(r"[A-Za-z]{3}", r" \g<0> ", text)
    return " ".join(re.split(r"[-/.,:_\s]+", text)).strip()


def _parse(words: str, form: str) -> float:
    try:
        date = datetime.strptime(words, form).replace(tzinfo=UTC)
    except ValueError:
        return math.nan
    return date.timestamp() if 1600 <= date.year <= 2300 else math.nan
