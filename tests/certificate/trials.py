"""Trials of the certificate through the whole pipeline. The tests run a few, the benchmark many."""

from itertools import groupby, islice

import numpy as np
import orjson
from scipy import stats

from stream_perc.core.arrays import Spans
from stream_perc.core.records import Records
from stream_perc.demo.scenarios import SCENARIOS
from stream_perc.model.model import Model
from stream_perc.pipeline import Pipeline
from stream_perc.settings import ModelSettings
from tests.certificate import exact
from tests.streams import as_events, planted

WINDOW = ModelSettings().window
EXPECTED = {
    "separable": {"separable", "converged"},
    "noisy": {"noisy"},
    "xor": {"nonlinear"},
    "drift": {"drifting"},
    "tight": {"converged"},
}


class Run:
    """A pipeline that serves with the perceptron, unless told otherwise."""

    def __init__(self, events=(), model=None, **settings):
        self.model = model or Model(ModelSettings(**{"learner": "perceptron", **settings}))
        self._pipeline = Pipeline(self.model, baselines="none")
        self.feed(events)

    def feed(self, events):
        events = iter(events)
        while values := [orjson.dumps(event) for event in islice(events, 10_000)]:
            records = Records.of(Spans.of(values), self.model.events + 1)
            self._pipeline.step(self._pipeline.decode(records), publish=False)
        return self

    def passes(self, events, most):
        for _ in range(most):
            self.model.begin_pass()
            self.feed(events)
            if self.model.end_pass():
                break
        return self

    def report(self, ended=False):
        return self.model._monitor.report(ended)

    def reports(self, events, every=WINDOW):
        """A report after each so many events."""
        events = iter(events)
        while some := list(islice(events, every)):
            yield self.feed(some).report()


def margin_excess(points, labels, ended=True):
    """How far the reported margin is above γ, as a share of it, at the least and at the most."""
    low, high = exact.margin(exact.signed(points, labels))
    found = Run(as_events(points, labels), scale="none").report(ended)["margin"]
    return found / high - 1, found / low - 1


def flipped_label(seed, count, gap=0.0):
    """Whether one flipped label leaves the stream separable, and whether a witness holds its record."""
    points, labels = planted(seed, count, 20, margin=gap)
    flipped = np.random.default_rng(seed).integers(len(labels))
    labels[flipped] ^= 1
    events = as_events(points, labels)
    report = Run(events).report(ended=True)
    witness = report["witness"] or report["last_witness"]
    if witness:
        exact.check_witness(witness, events)
    named = events[flipped]["id"] in [entry["id"] for entry in witness]
    return exact.separable(exact.signed(points, labels)), named


def scenario_is_named(name, seed):
    """With the scenario's own settings. Drift must be named within a window of the change, and not before."""
    scenario = SCENARIOS[name]
    run, events = Run(model=Model(scenario.settings)), scenario.events(seed)
    if scenario.period:
        before = run.feed(islice(events, scenario.period)).report()["verdict"]
        return before != "drifting" and run.feed(islice(events, WINDOW)).report()["verdict"] == "drifting"
    return run.feed(islice(events, 5 * WINDOW)).report()["verdict"] in EXPECTED[name]


def share_drifting(seed, count, noise, learner):
    """The share of the windows of a stationary stream that end as `drifting`."""
    points, labels = planted(seed, count, 20, noise=noise)
    run, cuts = Run(learner=learner), [slice(at, at + WINDOW) for at in range(0, count, WINDOW)]
    verdicts = [run.feed(as_events(points[cut], labels[cut])).report()["verdict"] for cut in cuts]
    return verdicts.count("drifting") / len(verdicts)


def after_one_bad_label(seed):
    """The verdict at the end of each window of a clean stream with one early label flipped."""
    scenario = SCENARIOS["separable"]
    events = list(islice(scenario.events(seed), 12 * WINDOW))
    events[300]["label"] = scenario.labels[events[300]["label"] == scenario.labels[0]]
    return [report["verdict"] for report in Run(learner="auto").reports(events)]


def rare_class(kind, seed, count, width=5, share=0.01):
    """Points and labels of a steady stream in which class 1 is rare."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, width)).round(4)
    if kind == "separable":
        labels = points[:, 0] > stats.norm.isf(share)
        points[:, 0] += labels / 2
    elif kind == "noisy":
        labels = 2 * points[:, 0] + rng.normal(size=count) > 5**0.5 * stats.norm.isf(share)
    else:
        labels = np.square(points[:, :2]).sum(axis=1) > stats.chi2.isf(share, 2)
    return points, labels * 1


def delayed(events, delay):
    """The same events, each with its label so many events later."""
    for i, event in enumerate(events):
        yield {key: value for key, value in event.items() if key != "label" or not delay}
        if delay and i >= delay:
            yield {key: events[i - delay][key] for key in ("id", "label")}


def verdicts_in_turn(events, every=WINDOW, **settings):
    """The verdicts once warm, without repeats."""
    verdicts = (report["verdict"] for report in Run(**settings).reports(events, every))
    return [verdict for verdict, _ in groupby(verdicts) if verdict != "warming_up"]


def with_a_rare_class(kind, seed, delay, learner):
    """The verdicts in turn over 100,000 labels once warm, one in a hundred of them rare."""
    events = as_events(*rare_class(kind, seed, 103_000 + delay, [2, 5, 12][seed % 3]))
    return verdicts_in_turn(delayed(events, delay), learner=learner)


def with_a_missed_class(seed, common):
    """The verdicts, from the rare class's second example on, when nothing marks that class out."""
    points, labels = planted(seed, 20 * WINDOW, 4, margin=0.5)
    labels = labels % common
    labels[100 :: 3 * WINDOW] = labels[200] = common
    return [report["verdict"] for report in Run().reports(as_events(points, labels), 500)]
