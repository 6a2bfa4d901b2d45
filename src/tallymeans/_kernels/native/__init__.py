"""Compiled kernels: each source is built once per instruction set, as ``<kernel>_<set>``."""
