"""Checking CSR indices, and copying chosen rows."""
