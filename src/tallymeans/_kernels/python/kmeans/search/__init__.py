"""The approximate search. These twins take the same steps as the kernels."""
