"""The ensemble's last stage: what the latest labels, and any pre-drift model, add to the stacked scores."""

from typing import NamedTuple

import numpy as np

from stream_perc.core.arrays import Floats, Ints, grown
from stream_perc.core.elementary import log, softmax
from stream_perc.core.jit import noalloc_kernel
from stream_perc.core.state import Array, Group, Part, Stateful
from stream_perc.learners.ensemble.stacker import Prior, Stacker, StackerArrays, detect_drift, stack
from stream_perc.learners.forgetting import ClassMap


class Residuals(NamedTuple):
    """By class: of the last labelled row, then fading sums over the latest."""

    last_label: Floats
    last_score: Floats
    last_error: Floats
    recent_errors: Floats
    bias: Floats
    recent_labels: Floats


CURRENT, PRE_DRIFT, RESIDUALS = range(3)
PRIORS = {"current": Prior(1.0, 0.01), "pre_drift": Prior(0.0, 0.1)}
PRIORS |= dict.fromkeys(Residuals._fields, Prior(0.0, 0.03))
LEAD_MEMORY = 1024


class ResidualCorrection(Stateful):
    """A second stacker. Where errors come in runs, as in a time series, it corrects the next one."""

    schema = {
        "stacker": Part(),
        "residuals": Group(Residuals, dict.fromkeys(Residuals._fields, Array(float, "classes"))),
        "pre_drift_lead": Array(float, 1),
    }

    def __init__(self) -> None:
        self.stacker = Stacker(PRIORS)
        self.residuals = Residuals(*np.zeros((len(Residuals._fields), 2)))
        self.pre_drift_lead = np.zeros(1)
        """A fading sum of the current model's log loss less the pre-drift model's."""

    def run(self, current: Floats, pre_drift: Floats, labels: Ints, scores: Floats, budget: float) -> None:
        """`pre_drift` has no rows when there is no such model."""
        stacker, work = self.stacker.arrays(current.shape[1], budget), np.empty(current.shape[1])
        _run(stacker, self.residuals, self.pre_drift_lead, current, pre_drift, labels, scores, work)

    def add_classes(self, classes: int) -> None:
        self.residuals = Residuals(*(grown(values, classes)[:classes] for values in self.residuals))

    def remap_classes(self, class_map: ClassMap) -> None:
        self.residuals = Residuals(*map(class_map.commonest, self.residuals))

    def pre_drift_leads(self) -> bool:
        return bool(self.pre_drift_lead[0] > 0)

    def reset_model_weights(self) -> None:
        """When either model has been replaced."""
        self.pre_drift_lead[0] = 0
        for name in ("current", "pre_drift"):
            self.stacker.set_weight(name, PRIORS[name].weight, PRIORS["pre_drift"].variance)


@noalloc_kernel
def _run(
    stacker: StackerArrays,
    residuals: Residuals,
    lead: Floats,
    current: Floats,
    pre_drift: Floats,
    labels: Ints,
    scores: Floats,
    probabilities: Floats,
) -> None:
    inputs = stacker.inputs
    last_label, last_score, last_error, recent_errors, bias, recent_labels = residuals
    for i in range(len(labels)):
        label = np.int64(labels[i])
        for c in range(len(probabilities)):
            for k in range(len(residuals)):
                inputs[RESIDUALS + k, c] = residuals[k][c]
            inputs[CURRENT, c] = current[i, c]
            inputs[PRE_DRIFT, c] = pre_drift[i, c] if len(pre_drift) else 0.0
        stack(stacker, label, scores, i, probabilities)
        if label < 0:
            continue
        detect_drift(stacker, label, scores, i)
        if len(pre_drift):
            softmax(inputs, PRE_DRIFT, probabilities)
        before = probabilities[label]
        softmax(inputs, CURRENT, probabilities)
        if len(pre_drift):
            lead[0] += log(before / probabilities[label]) - lead[0] / LEAD_MEMORY
        for c in range(len(probabilities)):
            # Never quite zero, since sums that fade into the denormal numbers are slow.
            y = 1.0 if c == label else 1e-30
            error = y - probabilities[c]
            last_label[c], last_score[c], last_error[c] = y, inputs[CURRENT, c] / 4, error
            recent_errors[c] = 0.8 * recent_errors[c] + 0.5 * error
            bias[c] = 0.98 * bias[c] + 0.15 * error
            recent_labels[c] = 0.7 * recent_labels[c] + 0.3 * y
