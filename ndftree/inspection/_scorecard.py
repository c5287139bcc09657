"""Scores as people read them: by name, beside those of guessing, and with what they amount to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._scores import ClassOutcomes, NumberOutcomes, Outcomes
from ._text import counted, in_figures, printable

Cells = list[list[str]]

_PERCENT = "{:.2%}".format
_DECIMALS = "{:z.4f}".format
# Each score's title and spelling.
_SCORES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "roc_auc": ("ROC AUC", _DECIMALS),
    "average_precision": ("average precision", _DECIMALS),
    "log_loss": ("log loss", _DECIMALS),
    "calibration_error": ("calibration error", _PERCENT),
    "accuracy": ("accuracy", _PERCENT),
    "class_average": ("class average", _PERCENT),
    "precision": ("precision", _PERCENT),
    "jaccard": ("Jaccard", _PERCENT),
    "object_f1": ("object F1", _PERCENT),
    "count_error": ("count error", _PERCENT),
    "rmse": ("RMSE", in_figures),
    "mae": ("MAE", in_figures),
    "r2": ("R2", _DECIMALS),
    "poisson_deviance": ("Poisson deviance", in_figures),
    "pinball_loss": ("pinball loss", in_figures),
    "predicted_total": ("predicted total", in_figures),
    "actual_total": ("actual total", in_figures),
    "coverage": ("within the 90% interval", _PERCENT),
    "rows": ("rows", "{:,}".format),
}
# A class is seldom found if under this share of its rows are.
_LEAST_RECALL = 0.5
_MOST_RARE_SHARE = 0.25


def title_of(name: str) -> str:
    return _SCORES[name][0]


def spell_score(name: str, value: float | None) -> str:
    return "-" if value is None else _SCORES[name][1](value)


class Scorecard:
    """One output's scores. Its tables have their header as their first row."""

    def __init__(self, outcomes: Outcomes, names: Mapping[Any, str] | None = None) -> None:
        self.outcomes = outcomes
        self.scores, self.guessing = outcomes.scores(), outcomes.guessing().scores()
        self.labels: Sequence[str] = ()
        if isinstance(outcomes, ClassOutcomes):
            self.labels = [str((names or {}).get(label, label)) for label in outcomes.labels]

    def as_dict(self) -> dict[str, Any]:
        outcomes = self.outcomes
        found = {**self.scores, "rows": len(outcomes.truth), "guessing": self.guessing}
        if not isinstance(outcomes, ClassOutcomes):
            return found
        positive = None if outcomes.positive is None else self.labels[outcomes.positive]
        by_class = {self.labels[place]: scores for place, scores in outcomes.by_class.items()}
        return found | {"positive_class": positive, "classes": by_class}

    def main_table(self) -> Cells:
        rows = [
            [title_of(name), spell_score(name, value), spell_score(name, self.guessing.get(name))]
            for name, value in self.scores.items()
        ]
        return [["", "model", "guessing"], *rows]

    def class_table(self) -> Cells:
        """Return a row for each class, or nothing for numbers."""
        if not isinstance(self.outcomes, ClassOutcomes):
            return []
        rows = [
            [printable(self.labels[place], 40), *map(spell_score, scores, scores.values())]
            for place, scores in self.outcomes.by_class.items()
        ]
        return [["class", "rows", "recall", "precision", "ROC AUC", "average precision"], *rows]

    def remarks(self) -> list[str]:
        """Say what the scores are of, and what a reader could overlook in them."""
        outcomes = self.outcomes
        if isinstance(outcomes, ClassOutcomes):
            remarks, loss = self._remarks_on_classes(outcomes), "log_loss"
        elif isinstance(outcomes, NumberOutcomes) and outcomes.level:
            below = outcomes.mean(outcomes.truth <= outcomes.predicted)
            remarks = [
                f"The model predicts the {outcomes.level:g} quantile, and so does guessing.",
                f"{below:.1%} of the rows lie at or below their prediction.",
            ]
            loss = "pinball_loss"
        else:
            remarks = ["Guessing predicts the mean of these rows."]
            loss = "rmse" if self.scores.get("poisson_deviance") is None else "poisson_deviance"
        ours, theirs = self.scores[loss], self.guessing[loss]
        if ours and theirs and ours >= theirs:
            remarks.append(f"By its {title_of(loss)}, the model is no better than guessing.")
        return remarks

    def _remarks_on_classes(self, outcomes: ClassOutcomes) -> list[str]:
        commonest = printable(self.labels[int(outcomes.shares.argmax())], 40)
        remarks = [
            f"Guessing always answers '{commonest}', with each class's share as its probability."
        ]
        if (place := outcomes.positive) not in outcomes.by_class:
            return remarks
        label, scores = printable(self.labels[place], 40), outcomes.by_class[place]
        remarks.append(f"Average precision is that of the rarer class, '{label}'.")
        recall = scores["accuracy"] or 0
        if recall < _LEAST_RECALL and outcomes.shares[place] < _MOST_RARE_SHARE:
            _, rates, sizes = outcomes.calibration()
            caught = rates[-1] * sizes[-1] / outcomes.shares[place]
            rows = counted(int(scores["rows"] or 0), "row")
            remarks.append(f"The predicted labels find only {recall:.0%} of its {rows}.")
            if caught > max(recall, sizes[-1]) and len(sizes) > 1:
                remarks.append(
                    f"Rank by probability instead: the top {sizes[-1]:.0%} of all rows hold "
                    f"{caught:.0%} of them."
                )
        return remarks
