"""The figures of doc/benchmarks.md. In the folder above, run `python -m figures --help`.

`__main__` declares the subcommands. Each has a module of its name, which is imported only when it
runs, so that it alone needs its libraries. The data and the models are those of the asv suite.
"""
