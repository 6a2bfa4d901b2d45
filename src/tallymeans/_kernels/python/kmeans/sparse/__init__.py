"""Nearest centres, distances and means of CSR rows."""
