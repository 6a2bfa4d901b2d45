"""Pictures of models, drawn with matplotlib, which the ``plot`` extra installs.

Each function draws on `ax`, or on a new figure, and returns what it drew. None calls `show`.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("tallymeans.plot needs matplotlib: pip install matplotlib") from error

from tallymeans.plot.charts import evidence, images, k_curve
from tallymeans.plot.scatter import animate, clusters
from tallymeans.plot.terms import term

__all__ = ["animate", "clusters", "evidence", "images", "k_curve", "term"]
