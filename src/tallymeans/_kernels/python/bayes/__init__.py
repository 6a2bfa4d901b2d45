"""Tallying rows by class, scoring them, and deciding."""
