"""What both backends and their callers share: the records that kernels take, and plain rules."""
