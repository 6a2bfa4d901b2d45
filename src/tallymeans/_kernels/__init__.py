"""The hot loops: compiled in `native`, with plain NumPy twins of the same names in `python`."""
