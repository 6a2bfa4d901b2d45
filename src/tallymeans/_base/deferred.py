"""Models whose large tables may lag behind their last few batches, and catch up when read."""

from typing import Any

import numpy as np

from tallymeans._base.estimator import Estimator
from tallymeans._base.prepared import sealed


class Deferred:
    """An attribute that a model with a backlog makes only when it is read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        state = {} if model is None else model._whole_state()
        if self._name not in state:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return state[self._name]


class Deferring(Estimator):
    """It has either its `_tables` or a `_backlog`, from which making them must not fail."""

    _tables: tuple[str, ...] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._optional_attributes = tuple({*cls._optional_attributes, "_backlog", *cls._tables})
        for name in cls._tables:
            if not any(name in vars(base) for base in cls.__mro__):
                setattr(cls, name, Deferred(name))

    def _caught_up(self, backlog: Any) -> dict[str, Any]:
        """Attributes, with the tables among them."""
        raise NotImplementedError

    def _current_backlog(self) -> Any:
        """None too if the user has replaced a table since."""
        state = self.__dict__
        backlog = state.get("_backlog")
        return None if backlog is None or any(name in state for name in self._tables) else backlog

    @np.errstate(all="ignore")
    def _whole_state(self) -> dict[str, Any]:
        # Meanwhile another thread may learn, and publish a state of its own.
        state = self.__dict__
        if (backlog := state.get("_backlog")) is not None:
            attributes = self._caught_up(backlog)
            for name in self._tables:
                is_sealed = name in self._sealed_attributes
                state.setdefault(name, sealed(attributes[name]) if is_sealed else attributes[name])
            state.pop("_backlog", None)
        return state
