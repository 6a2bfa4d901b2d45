"""The asv suite: time, memory growth and inertia."""
