"""What serves Python's own objects and threads."""
