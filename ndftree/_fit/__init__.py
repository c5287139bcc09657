"""From an estimator's parameters and a table to a `Model`.

A `Learner` reads the rows into a `TrainingSet`, and then fits in three steps:

1. *plan* chooses what "auto" stands for, and lays out the work;
2. *run* grows the trees or trains the weights, which is the part that a cluster can share;
3. *assemble* makes a `Model` of the results.

A local fit, Dask and `compress` all take these steps. Each kind of member has a folder here.
"""

from ._learner import Learner
from ._training_set import Labelled, TrainingSet

__all__ = ["Labelled", "Learner", "TrainingSet"]
