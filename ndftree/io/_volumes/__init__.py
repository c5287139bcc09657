"""Files whose axes have names: volumes, time series, and arrays in Zarr or HDF5."""
