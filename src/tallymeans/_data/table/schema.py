"""What kind each column of a table is, and what the user may say of that."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tallymeans._data.errors import refuse, warn
from tallymeans._data.table.bins import Interval, parse_bins
from tallymeans._data.table.spelling import DAY_FIRST, MONTH_FIRST, SPELLINGS

CHOSEN = "chosen in `columns`"
#: The spelling of a column of sentences: Unicode's normal form in which its words are counted.
NORMAL_FORM = "NFKC"


class ColumnKind(NamedTuple):
    """How a column is read and modelled, and why. Dates are read as seconds from 1970.

    `spelling` is how its text writes numbers, dates or words, where that matters. `learns` is what
    more rows may still change: its "bins", or its "kind" too.
    """

    kind: str
    why: str
    bins: tuple[Interval, ...] = ()
    is_dates: bool = False
    spelling: str = ""
    is_percent: bool = False
    learns: str = ""

    def __repr__(self) -> str:
        spelt = [self.spelling] * bool(self.spelling) + ["percent"] * self.is_percent
        return f"<{', '.join([self.describe(), *spelt])}: {self.why}>"

    def __eq__(self, other: object) -> bool:
        """An entry that is passed to another model is fixed there, yet is the same kind."""
        return isinstance(other, ColumnKind) and self[:-1] == other[:-1]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self[:-1])

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("categorical", "text", "drop")

    def describe(self) -> str:
        return " ".join([self.kind + " dates" * self.is_dates, *map(str, self.bins)])

    def plain(self) -> dict[str, list[Any]]:
        """As it is stored."""
        return {"column": [self.kind, self.why, list(map(str, self.bins)), *self[3:]]}

    @staticmethod
    def from_plain(plain: dict[str, list[Any]]) -> ColumnKind:
        kind, why, intervals, *rest = plain["column"]
        read = ColumnKind(kind, str(why), parse_bins(intervals, kind) if intervals else (), *rest)
        spellings = ("", NORMAL_FORM, *SPELLINGS)
        if read.spelling not in spellings or read.learns not in ("", "bins", "kind"):
            raise ValueError(f"a column is stored as {plain['column']!r:.200}.")
        return read._replace(is_dates=bool(read.is_dates), is_percent=bool(read.is_percent))


type Schema = dict[Hashable, ColumnKind]


class Choice(NamedTuple):
    """What `columns` says of one: a kind by name or in full, and a spelling. Either may be open."""

    kind: str | ColumnKind | None = None
    spelling: str = ""

    @property
    def is_dates(self) -> bool:
        return self.spelling in (DAY_FIRST, MONTH_FIRST)


def read_choices(columns: Any, kinds: Sequence[str]) -> dict[Hashable, Choice]:
    if columns is not None and not isinstance(columns, Mapping):
        refuse("columns", columns, "a dict from column to kind, or None")
    return {name: _choice(name, entry, (*kinds, "drop")) for name, entry in (columns or {}).items()}


def _choice(name: Hashable, entry: Any, kinds: tuple[str, ...]) -> Choice:
    if isinstance(entry, ColumnKind) and entry.kind in kinds:
        return Choice(entry._replace(learns=""))
    if isinstance(entry, str) and entry in (*kinds, *SPELLINGS):
        return Choice(entry) if entry in kinds else Choice(None, entry)
    if isinstance(entry, list | tuple) and len(entry) == 2 and str(entry[1]) in SPELLINGS:
        return _choice(name, entry[0], kinds)._replace(spelling=entry[1])
    if (
        "binned" in kinds
        and isinstance(entry, Iterable)
        and not isinstance(entry, str | ColumnKind)
    ):
        bins = parse_bins(entry, name)
        return Choice(ColumnKind("binned", CHOSEN, bins, bins[0].is_dates))
    others = ", a list of intervals" * ("binned" in kinds)
    expected = f"one of {kinds}{others}, one of {SPELLINGS}, or a kind and a spelling"
    refuse(f"columns[{name!r}]", entry, expected)


def check_names(parameter: str, choices: Iterable[Hashable], names: Sequence[Hashable]) -> None:
    known = set(names)
    if unknown := [name for name in choices if name not in known]:
        raise ValueError(
            f"`{parameter}` names {unknown}, which X lacks. It has {list(names)[:30]}."
        )


def warn_of_dropped(owner: str, kinds: Schema, columns: Any) -> None:
    dropped = [
        f"{name!r} ({kind.why})"
        for name, kind in kinds.items()
        if kind.kind == "drop" and name not in (columns or {})
    ]
    if dropped:
        warn(
            f"{owner} leaves out {', '.join(dropped)}. Give a kind in `columns` to use one, "
            "or 'drop' to silence this."
        )
