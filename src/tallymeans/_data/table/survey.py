"""Finding what a column holds: numbers, dates, categories, free text, or only its rows' names."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallymeans._data.table.columns import Column, FactorizedColumn, ParsedColumn
from tallymeans._data.table.parsing import TRUTHS, Cell, Cells
from tallymeans._data.table.schema import CHOSEN, NORMAL_FORM, Choice, ColumnKind
from tallymeans._kernels.arrays import Array

#: A column is judged by about this many rows.
SAMPLE_ROWS = 50_000

_LEAST_ROWS = 20  # with fewer, distinct values are no sign of an id
_NEAR_UNIQUE = 0.8  # the share of the rows whose value no other row has
_COUNTER_GAPS = 20  # a row counter's range, over its rows: it may have been sampled
_COUNTER_REPEATS = 0.02
_ID_DIGITS = 6
_FEW_GRADES = 12
_STRAY_SHARE = 0.05  # of the distinct cells
_READ_TEXTS = 200
_MANY_TEXTS = 500  # are varied, however often each is repeated
_ZERO_LED = re.compile(r"0\d+")
_IDEOGRAPH = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")


class Sampled(NamedTuple):
    """The rows to judge by, and all that count. The table may be a sample of `n_rows` itself."""

    rows: Array | slice
    counted: Array | slice
    n_rows: int


#: Given numerals as text and as numbers, at the sampled rows: are they better taken as categories?
CodesTest = Callable[[Column, Column], bool]


def survey(whole: Column, choice: Choice, sampled: Sampled, are_codes: CodesTest) -> ColumnKind:
    """Unless one was chosen, the kind is "numeric", "categorical", "text" or "drop"."""
    if isinstance(choice.kind, ColumnKind):
        return choice.kind._replace(spelling=choice.spelling or choice.kind.spelling)
    kind = ColumnKind(choice.kind or "numeric", CHOSEN, (), choice.is_dates, choice.spelling)
    if not kind.is_numeric:
        return ColumnKind(kind.kind, CHOSEN, spelling=NORMAL_FORM if kind.kind == "text" else "")
    column: Column
    content: str = (column := FactorizedColumn(whole.take(sampled.rows))).content()
    if content == "nothing":
        content = (column := whole.take(sampled.counted)).content()
    if content == "text" or (content == "categories" and any(choice)):
        content = _spelt_content(column, is_chosen=any(choice)) or content
    kind = kind._replace(is_dates=kind.is_dates or content == "dates")
    if any(choice):
        if content in ("text", "categories"):
            _refuse_words(column, kind.is_dates)
        return kind
    if content == "nothing":
        return ColumnKind("drop", "no values")
    kind = kind._replace(why=f"it holds {content}")
    if content in ("numbers", "dates"):
        values, cells = whole, None
        if not whole.is_typed():
            kind = (cells := Cells(whole, kind.is_dates)).settled(kind)
            values = ParsedColumn(whole, cells.values(kind.spelling))
        if kind.is_dates:
            return kind
        if _is_row_counter(values, sampled):
            return ColumnKind("drop", "a row counter")
        if not (cells and _are_codes(cells.all, whole, values, sampled, are_codes)):
            return kind
        content = "codes"
    if content == "text" and _is_prose(column):
        return ColumnKind("text", "it holds sentences", spelling=NORMAL_FORM)
    if _is_near_unique(column) and _is_near_unique(whole.take(sampled.counted)):
        return ColumnKind("drop", "nearly every value is different")
    return ColumnKind("categorical", f"it holds {content}")


def _spelt_content(column: Column, is_chosen: bool) -> str | None:
    """Readers of files leave dates as text, and numbers too if one cell is odd."""
    distinct, codes = column.distinct()
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct)).tolist()
    most_strays = len(distinct) if is_chosen else max(2, _STRAY_SHARE * len(distinct))
    for content in "numbers", "dates":
        read, strays = [], []
        for value, count in zip(distinct, counts, strict=True):
            cell = Cell.of(value, column, content == "dates")
            if not cell.readings or ((cell.text or "").lower() in TRUTHS and not is_chosen):
                strays.append(count)
            elif not cell.is_missing:
                read.append(count)
            if len(strays) > most_strays:
                break
        else:
            # Beside a few grades, a word that recurs is one more, as "3+" is.
            is_grade = len(read) <= _FEW_GRADES and sum(strays) > 2 + 0.01 * sum(read)
            if sum(read) > sum(strays) and (is_chosen or not is_grade):
                return content
            if is_chosen and not (read or strays):
                return "nothing"
    return None


def _refuse_words(column: Column, is_dates: bool) -> None:
    cells = Cells(column, is_dates)
    is_word = cells.rows_where(not cell.readings for cell in cells.all)
    column.refuse(is_word, f"must hold {'dates' if is_dates else 'numbers'}")


def _are_codes(
    cells: list[Cell], whole: Column, values: Column, sampled: Sampled, test: CodesTest
) -> bool:
    texts = [cell.text for cell in cells if cell.text and cell.readings and not cell.is_missing]
    is_whole = bool(texts) and all(text.lstrip("+-").isdecimal() for text in texts)
    if is_whole and any(map(_ZERO_LED.fullmatch, texts)):
        return True
    is_one_length = is_whole and len(texts[0]) >= _ID_DIGITS and len(set(map(len, texts))) == 1
    if is_one_length and _is_near_unique(whole.take(sampled.rows)):
        return True
    # An odd cell or padding is why a reader would leave whole numbers as text. Else the user did.
    is_odd = any(cell.text and (cell.is_missing or not cell.readings) for cell in cells)
    is_odd |= all(str(cell)[:1].isspace() for cell in whole.take(slice(5)).distinct()[0])
    numbers = {min(cell.readings.values()) for cell in cells if cell.text and cell.readings}
    is_respelt = len(numbers) < len(set(texts))
    return ((is_whole and not is_odd) or is_respelt) and test(
        whole.take(sampled.rows), values.take(sampled.rows)
    )


def _counts(column: Column) -> Array:
    """How often each value occurs."""
    categories, codes = column.categories()
    is_present = np.array([category is not None for category in categories])
    return np.bincount(codes[is_present[codes]])


def _is_near_unique(column: Column) -> bool:
    counts = _counts(column)
    return bool(counts.sum() >= _LEAST_ROWS and np.sum(counts == 1) > _NEAR_UNIQUE * counts.sum())


def _is_prose(column: Column) -> bool:
    """Varied texts that are long, or unlike names have several words mostly in small letters."""
    texts = [cell for cell in column.distinct()[0] if isinstance(cell, str)]
    if len(texts) < _LEAST_ROWS or len(texts) < min(_MANY_TEXTS, 0.3 * _counts(column).sum()):
        return False
    texts = texts[:: 1 + len(texts) // _READ_TEXTS]
    words = [word for text in texts for word in text.split() if word[0].isalpha()]
    n_small = sum(word[0].islower() for word in words)
    n_words = len(words) + sum(len(_IDEOGRAPH.findall(text)) for text in texts)
    return n_words >= 8 * len(texts) or (len(words) >= 3 * len(texts) and 2 * n_small > len(words))


def _is_row_counter(column: Column, sampled: Sampled) -> bool:
    """Whole numbers in even steps, too close together for so few repeats to be chance."""
    if _distinct_wholes(column.take(sampled.rows)) is None:
        return False
    if (found := _distinct_wholes(column.take(sampled.counted))) is None:
        return False
    (distinct, n), n_rows = found, sampled.n_rows
    span = int(distinct[-1] - distinct[0]) // int(np.gcd.reduce(np.diff(distinct))) + 1
    # Among n draws from this span, about n * n / (2 * span) pairs would be equal.
    is_telling = n * n / (2 * span) > 7 + 2 * (n - len(distinct))
    return span <= _COUNTER_GAPS * n_rows and (is_telling or len(column) < n_rows <= span)


def _distinct_wholes(column: Column) -> tuple[Array, int] | None:
    """In order, with the number of cells; if they are enough, and hardly any repeat."""
    values = column.numbers(False)
    values = np.sort(values[~np.isnan(values)])
    if len(values) < max(_LEAST_ROWS, len(column) / 2) or max(-values[0], values[-1]) >= 2**53:
        return None
    distinct = values[np.r_[True, values[1:] > values[:-1]]]
    is_few = len(values) - len(distinct) <= 1 + _COUNTER_REPEATS * len(values)
    is_whole = is_few and (distinct == np.trunc(distinct)).all()
    return (distinct.astype(np.int64), len(values)) if is_whole else None
