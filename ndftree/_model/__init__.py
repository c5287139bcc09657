"""The one fitted thing of tables, which is what a file holds.

    table --> encoder --> members --> link --> outputs

The encoder turns columns into features. Each *member* turns those into scores, and is a mean of
trees, a sum of trees or a soft forest. The *link* turns the members' weighted sum into outputs:
probabilities, or numbers. The *task* says which classes or numbers those stand for.
"""

from ._links import Calibration, Doubt, Exp, Identity, Link, Logistic, Softmax
from ._mean_of_trees import Growth, MeanOfTrees
from ._member import Member, TreeMember
from ._model import Candidate, Model
from ._soft import SoftForest
from ._soft_sum import SoftBag, SumOfSoftTrees
from ._sum_of_trees import BoostedBag, SumOfTrees
from ._tasks import Classes, Numbers, Task

__all__ = [
    "BoostedBag",
    "Calibration",
    "Candidate",
    "Classes",
    "Doubt",
    "Exp",
    "Growth",
    "Identity",
    "Link",
    "Logistic",
    "MeanOfTrees",
    "Member",
    "Model",
    "Numbers",
    "SoftBag",
    "SoftForest",
    "Softmax",
    "SumOfSoftTrees",
    "SumOfTrees",
    "Task",
    "TreeMember",
]
