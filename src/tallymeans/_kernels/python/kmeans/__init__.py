"""The steps of K-means."""
