"""Respelling a text a character at a time."""

from collections.abc import Mapping

from tallymeans._kernels.arrays import Array


def respell(
    text: str, spellings: Mapping[int, str], cache: Array, joins: Array
) -> tuple[str, bool]:
    """The new text, and whether each character of it tolerates what the one before it leaves."""
    text = text.translate(spellings)
    leaves, tolerates = joins[list(map(ord, text))].T
    return text, bool((leaves[:-1] <= tolerates[1:]).all())
