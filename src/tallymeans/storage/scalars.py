"""Single values that JSON lacks, each as a tag and plainer parts."""

import datetime
import importlib.util
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tallymeans.storage.archive import PLAIN_KINDS


class _Form(NamedTuple):
    package: str
    type_name: str
    take_apart: Callable[[Any], Any]
    put_together: Callable[..., Any]


def _pandas() -> Any:
    if importlib.util.find_spec("pandas") is None:
        raise ValueError("it holds values of pandas' own types, so pandas must be installed.")
    return importlib.import_module("pandas")


def _zone_name(moment: datetime.datetime) -> str | None:
    """As zoneinfo and pytz have it. A fixed offset is part of the moment's text."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _zoned(moment: Any, zone: str | None) -> Any:
    return moment if zone is None else moment.astimezone(zoneinfo.ZoneInfo(zone))


def _numpy_scalar(dtype: str, digits: str) -> Any:
    if np.dtype(dtype).kind not in PLAIN_KINDS:
        raise ValueError(f"it has a value of the dtype {dtype}, which is never stored.")
    return np.frombuffer(bytes.fromhex(digits), dtype).reshape(())[()]


_FORMS = {
    "bytes": _Form("builtins", "bytes", bytes.hex, bytes.fromhex),
    "decimal": _Form("decimal", "Decimal", str, Decimal),
    "date": _Form("datetime", "date", str, datetime.date.fromisoformat),
    "time": _Form("datetime", "time", str, datetime.time.fromisoformat),
    "datetime": _Form(
        "datetime",
        "datetime",
        lambda moment: [str(moment), _zone_name(moment)],
        lambda text, zone=None: _zoned(datetime.datetime.fromisoformat(text), zone),
    ),
    "timedelta": _Form(
        "datetime",
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        datetime.timedelta,
    ),
    "pandas_timestamp": _Form(
        "pandas",
        "Timestamp",
        lambda moment: [moment.isoformat(), moment.unit, _zone_name(moment)],
        lambda text, unit, zone: _zoned(_pandas().Timestamp(text).as_unit(unit), zone),
    ),
    "pandas_timedelta": _Form(
        "pandas", "Timedelta", lambda span: span.asm8, lambda span: _pandas().Timedelta(span)
    ),
    "pandas_period": _Form(
        "pandas",
        "Period",
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "pandas_interval": _Form(
        "pandas",
        "Interval",
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda *parts: _pandas().Interval(*parts),
    ),
}
_TAGS = {(form.package, form.type_name): tag for tag, form in _FORMS.items()}


def taken_apart(value: Any) -> tuple[str, Any] | None:
    """The value's tag and parts, if it would come back equal and of the same type."""
    kind = type(value)
    if isinstance(value, np.generic) and value.dtype.kind in PLAIN_KINDS:
        array = np.asarray(value)
        return "numpy", [array.dtype.str, array.tobytes().hex()]
    if (tag := _TAGS.get((kind.__module__.partition(".")[0], kind.__name__))) is None:
        return None
    again = put_together(tag, parts := _FORMS[tag].take_apart(value))
    return (tag, parts) if type(again) is kind and again == value else None


def dtype_name(value: Any) -> str | None:
    """Of a dtype of numbers, or of a type that stands for one."""
    is_type = isinstance(value, type) and issubclass(value, (int, float, np.number, np.bool_))
    is_dtype = is_type or (isinstance(value, np.dtype) and value.kind in "biuf")
    return np.dtype(value).name if is_dtype else None


def put_together(tag: str, parts: Any) -> Any:
    make: Any = _numpy_scalar if tag == "numpy" else _FORMS[tag].put_together
    return make(*parts) if isinstance(parts, list) else make(parts)
