"""The ways in which people and programs write a number or a date as text."""

import contextlib
import datetime
import functools
import re
import unicodedata

POINT, COMMA, DAY_FIRST, MONTH_FIRST = SPELLINGS = (
    "decimal point",
    "decimal comma",
    "day first",
    "month first",
)
#: What a text means under each spelling that fits it; or under "", if it means the same in all.
type Readings = dict[str, float]

#: What stands for a missing number or date, in lower case. Among words, these are words.
MISSING_MARKERS = frozenset(
    {"na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "\\n"}
    | {"?", ".", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
PLAIN_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.A | re.I)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d)", re.A)
CURRENCY = re.compile(r"(?:[A-Z]{1,2})?[$\xa2-\xa5\u20a0-\u20bf]")

_LONGEST = 80  # characters
_DOUBTED = 2000  # texts
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SHORT_YEAR = re.compile(r"(\d\d?)[-/. ]\w{1,3}[-/. ](\d\d)(?!\d)", re.A)
#: Minus and curly quotes become plain, and characters of no width go.
_LOOKALIKES = str.maketrans("\u2212\u2018\u2019\u201c\u201d", "-''\"\"", "\u200b\ufeff\xad")
_AFFIXED = re.compile(
    rf"(?:{CURRENCY.pattern} ?(?=\())?"
    rf"(?P<open>\()?(?P<sign>[+-])? ?(?:{CURRENCY.pattern})? ?(?P<inner_sign>-)?"
    rf"(?P<body>[\d.,][\d.,' ]*?(?:[eE][+-]?\d{{1,3}})?) ?(?:{CURRENCY.pattern}|%)?(?(open)\))",
    re.A,
)
#: The decimal mark, and the form. Thousands are in groups of three, or of two as in India.
_NUMBER_FORMS = {
    spelling: (
        mark,
        re.compile(
            rf"(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
            rf"([{mark}]\d*)?([eE].*)?"
        ),
    )
    for spelling, mark, other in [(POINT, ".", ","), (COMMA, ",", ".")]
}
_CLOCK = re.compile(r"(.*?),?[ T](\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)?", re.A | re.I)
#: A shape, and what `strptime` makes of it once its parts are joined by slashes. A short year needs
#: slashes or two digits to each part, or a version such as 1.2.10 would be a date.
_DATE_FORMS = [
    (re.compile(shape, re.A | re.I), formats)
    for shape, formats in {
        r"\d{4}([-/.])\d\d?\1\d\d?": [("", "%Y/%m/%d")],
        r"\d\d?([-/.])\d\d?\1\d{4}": [(DAY_FIRST, "%d/%m/%Y"), (MONTH_FIRST, "%m/%d/%Y")],
        r"\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\1\d\d": [
            (DAY_FIRST, "%d/%m/%y"),
            (MONTH_FIRST, "%m/%d/%y"),
        ],
        r"\d\d?[-/. ]+[a-z]{3,9}[-/., ]+\d{4}": [("", "%d/%b/%Y"), ("", "%d/%B/%Y")],
        r"\d\d?[-/ ][a-z]{3}[-/ ]\d\d": [("", "%d/%b/%y")],
        r"[a-z]{3,9}[-. ]+\d\d?[-, ]+\d{4}": [("", "%b/%d/%Y"), ("", "%B/%d/%Y")],
    }.items()
]


def tidied(text: str) -> str:
    """In ordinary characters and single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    return " ".join(text.split())


def number_readings(text: str) -> Readings:
    """Of a tidied text. A sign of currency or percent changes no value; brackets mean minus."""
    if len(text) > _LONGEST or not (parts := _AFFIXED.fullmatch(text)):
        return {}
    sign, body = (
        -1 if parts["open"] or "-" in (parts["sign"], parts["inner_sign"]) else 1,
        parts["body"],
    )
    readings = {}
    for spelling, (mark, form) in _NUMBER_FORMS.items():
        if form.fullmatch(body):
            with contextlib.suppress(ValueError):
                digits = re.sub(rf"[^\deE+{mark}-]", "", body).replace(mark, ".")
                readings[spelling] = sign * float(digits)
    return _unless_alike(readings)


def date_readings(text: str) -> Readings:
    """Of a tidied text, as seconds from 1970. It is in UTC unless it says otherwise."""
    if len(text) > _LONGEST:
        return {}
    text = text.removesuffix(" UTC")
    if ISO_DATE.match(text) and (seconds := seconds_of(text)) is not None:
        return {"": seconds}
    seconds = 0.0
    if clock := _CLOCK.fullmatch(text):
        hour = int(clock[2]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[2])
        text, seconds = clock[1], seconds_of(f"1970-01-01T{hour:02}:{clock[3]}")
    return {} if seconds is None else {key: day + seconds for key, day in _days(text).items()}


@functools.lru_cache(2**12)
def _days(text: str) -> Readings:
    readings = {}
    for shape, formats in _DATE_FORMS:
        for spelling, form in formats if shape.fullmatch(text) else ():
            with contextlib.suppress(ValueError):
                parts = re.sub(r"[-/., ]+", "/", text).lower().replace("sept/", "sep/")
                day = datetime.datetime.strptime(parts, form)
                readings[spelling] = day.replace(tzinfo=datetime.UTC).timestamp()
    return _unless_alike(readings)


def doubt_about(texts: list[str], is_dates: bool, spelling: str) -> str:
    """Why a column's distinct, tidied texts may mean something else than they are read as."""
    if not is_dates:
        dotted = [text for text in texts[:_DOUBTED] if "." in text]
        has_hundreds = any(len(text) == 3 and text.isdecimal() for text in texts[:_DOUBTED])
        if not spelling and dotted and has_hundreds and all(map(_THOUSANDS.fullmatch, dotted)):
            return f"{dotted[0]!r} is read with a decimal point. For thousands, give {COMMA!r}"
        return ""
    short = [found for text in texts[:_DOUBTED] if (found := _SHORT_YEAR.match(text))]
    if late := [found[0] for found in short if 50 <= int(found[2]) < 69]:
        return (
            f"{late[0]!r} is read as in 20{late[0][-2:]}. For the last century, write years in full"
        )
    firsts, lasts = ({int(found[part]) for found in short} for part in (1, 2))
    if short and 2 * len(firsts) < len(lasts) and max(lasts) <= 31 and min(firsts) > 12:
        return f"{short[0][0]!r} is read with its year last. If that is first, write it in full"
    return ""


def _unless_alike(readings: Readings) -> Readings:
    values = list(readings.values())
    return {"": values[0]} if len(values) == 2 and values[0] == values[1] else readings


def seconds_of(text: str) -> float | None:
    """From an ISO 8601 date or time, in UTC unless it says otherwise."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()
