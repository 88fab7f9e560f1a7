"""The cheapest effort that keeps a promised recall."""

from dataclasses import dataclass
from itertools import count
from math import log

from ann_knn.indexes.base import Effort
from ann_knn.measuring import Examiner, Score, Trial
from ann_knn.progress import steps
from ann_knn.searcher import Searcher


@dataclass(frozen=True)
class Tuned:
    """An effort, and the evidence for it. With no effort the search is exact."""

    effort: Effort | None = None
    measured: float | None = 1.0  # the mean recall of the calibration queries
    assured: float | None = None  # the lower bound on it
    queries: int = 0  # how many there were
    reached: float | None = None  # where approximating fell short, the most that it showed


def calibrate(searcher: Searcher, examiner: Examiner, k: int, recall: float) -> Tuned:
    """Where no effort keeps the promise the search is exact.

    A compact index cannot be, and settles for what it can reach.
    """
    if searcher.kind.exact:
        return Tuned()
    trial = examiner.trial(k, recall)
    knobs = searcher.kind.knobs(min(k, len(searcher.vectors)))
    utmost = {knob: most for knob, (_, most) in knobs.items()}
    if trial is None or trial.twinned.all():
        return Tuned(utmost, None) if searcher.compact else Tuned()
    if searcher.compact:
        recall = min(recall, trial.shows(trial.score(searcher, utmost)) - 0.002)
    elif not trial.can_show(recall):
        return Tuned(queries=len(trial))

    effort, score = _climb(searcher, trial, recall)
    if trial.shows(score) < recall:
        return Tuned(queries=len(trial), reached=trial.shows(score))

    # A long stride may have overshot. Stepping back is a second choice made on the same rows,
    # so it must pass a stricter test.
    for knob, (least, _) in knobs.items():
        while (value := int(effort[knob] / 1.15)) >= least:
            result = trial.score(searcher, effort | {knob: value})
            if trial.shows(result, 0.99) < recall:
                break
            effort, score = effort | {knob: value}, result
    return Tuned(effort, float(score.recalls.mean()), trial.assured(score.recalls), len(trial))


def _climb(searcher: Searcher, trial: Trial, recall: float) -> tuple[Effort, Score]:
    """From the least effort, turn whichever knob buys the most recall for its cost.

    Every step is measured, as more effort need not help.
    """
    knobs = searcher.kind.knobs(trial.k)
    effort = {knob: least for knob, (least, _) in knobs.items()}
    score = trial.score(searcher, effort)
    for _ in steps(count(), "Calibrating"):
        shown = trial.shows(score)
        excess = (1 - shown) / max(1 - recall, 1e-9)
        stride = 2 if excess > 4 else 1.4 if excess > 1.5 else 1.15
        raised = {
            knob: min(max(value + 1, round(value * stride)), knobs[knob][1])
            for knob, value in effort.items()
            if value < knobs[knob][1]
        }
        hopeless = not searcher.compact and searcher.cost(effort) > 1e5 + 4 * searcher.cost(None)
        if shown >= recall or hopeless or not raised:
            break
        options = [effort | {knob: value} for knob, value in raised.items()]
        results = [trial.score(searcher, option) for option in options]
        gains = [log((1 - shown) / (1 - trial.shows(result))) for result in results]
        if len(options) > 1 and max(gains) < 0.02:  # a plateau that no knob leaves alone
            effort = effort | raised
            score = trial.score(searcher, effort)
            continue
        prices = [searcher.cost(option) - searcher.cost(effort) for option in options]
        best = max(range(len(options)), key=lambda i: gains[i] / max(prices[i], 1e-9))
        effort, score = options[best], results[best]
    return effort, score
