"""Nearest centres, distances and means of dense rows."""
