"""Whether a classifier is any good: class by class, on unknown classes, and at its worst."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ann_knn.support.types import Json


class ClassScore(NamedTuple):
    """How one class fares under exact search. `predicted` counts the rows that were given it."""

    name: str
    rows: int
    predicted: int
    precision: float
    recall: float


class Abstention(NamedTuple):
    """The shares of the rows of unknown and of known classes that `--abstain RATE` rejects."""

    rate: float
    caught: float
    cost: float


class OutOfScope(NamedTuple):
    """The test rows whose classes the training rows lack. No other figure counts them."""

    classes: list[str]
    rows: int
    abstentions: list[Abstention]


class Example(NamedTuple):
    """A row, by its position in the user's data, and as a page can show it.

    Attributes
    ----------
    thumbnail : bytes or None
        A PNG.
    """

    row: int
    label: str
    text: str = ""
    thumbnail: bytes | None = None


class Mistake(NamedTuple):
    """A test row that the vote got wrong, with its nearest training rows.

    For a target, the labels are numbers, and the confidence is None.
    """

    example: Example
    predicted: str
    confidence: float | None
    neighbors: list[Example]


@dataclass(frozen=True)
class Quality:
    """What exact search makes of the first split's test rows.

    Attributes
    ----------
    auc : float or None
        The area under the ROC curve, where there are two classes.
    mistakes : list of Mistake
        The most confident first, or for a target, the largest.
    """

    classes: list[ClassScore] = field(default_factory=list)
    auc: float | None = None
    out_of_scope: OutOfScope | None = None
    mistakes: list[Mistake] = field(default_factory=list)

    @property
    def never_predicted(self) -> list[str]:
        """The classes that have test rows, and that no test row was given."""
        return [each.name for each in self.classes if each.rows and not each.predicted]

    def to_dict(self) -> Json:
        """Return it as `--json` prints it."""
        unknown = self.out_of_scope
        return {
            "classes": [each._asdict() for each in self.classes],
            "never_predicted": self.never_predicted,
            "auc": self.auc,
            "out_of_scope": unknown
            and unknown._asdict() | {"abstentions": [a._asdict() for a in unknown.abstentions]},
            "mistakes": [
                {
                    "row": each.example.row,
                    "label": each.example.label,
                    "predicted": each.predicted,
                    "confidence": each.confidence,
                    "neighbors": [neighbor.row for neighbor in each.neighbors],
                }
                for each in self.mistakes
            ],
        }
