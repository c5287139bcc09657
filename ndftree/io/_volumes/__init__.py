"""Files whose axes have names: volumes, time series, and arrays in Zarr or HDF5.

Each format is a `Stack`, which reads parts of its array and writes results that lie on it. A
`Volume` shows one frame of a stack in the order Z, Y, X, channels. `_opening` picks the format.
"""
