"""From strings to counts of words."""
