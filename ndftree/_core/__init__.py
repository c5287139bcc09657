"""The compiled core. It knows nothing of estimators, files or data frames.

Samples come from a `FeatureSource`, in blocks with a row for each input. `grow` and `boost` make
`Tree`s of them, and `predict`, `pixels`, `shapley` and `joint` read those. The inner loops are the
C of `kernels`, which `_kernels` chooses for the processor. No Python runs for a node.
"""
