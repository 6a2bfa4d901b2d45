"""The hot loops. Callers reach them as `kernels.<module>.<function>`, on the backend in force.

native/   compiled from Cython, for each instruction set
python/   a plain NumPy twin of each, in the same folders and with the same signatures
shared/   the records that both take
"""
