"""What every picture needs."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

#: Text properties under which dollar signs and underscores are drawn as they were typed.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
FOR, AGAINST = "#0072b2", "#d55e00"


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4.5)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax
