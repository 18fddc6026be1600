"""A stored state that would send a kernel out of bounds is refused."""

import copy
import functools
import operator

import numpy as np
import pytest

from stream_perc.core.state import SchemaError
from stream_perc.model.model import Model
from tests.certificate.trials import Run
from tests.streams import as_events, planted

TRACKER, HINGE = "certificate.certificate.tracker", "certificate.certificate.hinge"


@functools.cache
def trained(learner, count):
    return Run(as_events(*planted(0, count, classes=3, margin=0.1)), learner=learner, window=100).model


@pytest.mark.parametrize(
    ("learner", "count", "path", "change", "message"),
    [
        ("perceptron", 600, f"{TRACKER}.working_set.buffer.cases.labels", lambda a: a + 1, "labels: has an"),
        ("perceptron", 600, f"{TRACKER}.working_set.buffer.cases.shrink", lambda a: a[1:], "shrink: has a"),
        ("perceptron", 600, f"{TRACKER}.support.example", lambda a: a + 600, "not in the working set"),
        ("perceptron", 600, f"{TRACKER}.direction.weights", lambda a: a[:, :1], "direction: does not fit"),
        ("perceptron", 600, f"{HINGE}.classes", lambda n: n + 1, "differ in classes"),
        ("perceptron", 600, f"{HINGE}.last_classes", lambda n: 2, "last_classes: does not fit"),
        ("perceptron", 600, f"{HINGE}.start.weights", lambda a: a[:, :0], "start: does not fit"),
        ("perceptron", 600, f"{HINGE}.window.last_size", lambda n: 600, "last_size: does not fit"),
        ("perceptron", 600, "learners.perceptron.variant.weights", lambda a: a[:, :0], "neither one column"),
        ("perceptron", 600, "learners.calibrator.shared.seen", lambda n: np.nan, "count out of range"),
        ("perceptron", 20, "learners.perceptron.warm_up.examples.labels", lambda a: a[1:], "labels: has a"),
        ("pocket", 600, "learners.learner.variant.sample.labels", lambda a: a + 1, "too many classes"),
        ("pocket", 600, "learners.learner.variant.counts.oldest", lambda n: 601, "counts: do not fit"),
        ("voted", 600, "learners.learner.variant.current", lambda a: a[:, :1], "too many classes"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(learner, count, path, change, message):
    model = trained(learner, count)
    state, (*parents, key) = copy.deepcopy(model.state()), path.split(".")
    Model(model.settings).restore(state)
    owner = functools.reduce(operator.getitem, parents, state)
    owner[key] = change(owner[key])
    with pytest.raises(SchemaError, match=message):
        Model(model.settings).restore(state)
