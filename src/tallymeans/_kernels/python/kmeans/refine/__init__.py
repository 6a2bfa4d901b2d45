"""Splitting clusters, and merging the pieces."""
