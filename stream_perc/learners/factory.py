"""The learner that the settings name."""

from collections.abc import Callable

from stream_perc.learners.base import Learner
from stream_perc.learners.ensemble.stacked import StackedEnsemble
from stream_perc.learners.kernel import KernelLearner
from stream_perc.learners.linear.arow import Arow
from stream_perc.learners.linear.averaged import Averaged
from stream_perc.learners.linear.logistic import Logistic
from stream_perc.learners.linear.passive_aggressive import PassiveAggressive
from stream_perc.learners.linear.perceptron import Perceptron
from stream_perc.learners.linear.pocket import Pocket
from stream_perc.learners.linear.scaled import PerceptronVariant, Scaled
from stream_perc.learners.linear.voted import Voted
from stream_perc.settings import ModelSettings

_FORMS: dict[str, Callable[[], PerceptronVariant]] = {
    "perceptron": Perceptron,
    "pocket": Pocket,
    "averaged": Averaged,
    "voted": Voted,
}
_OTHERS: dict[str, Callable[[], Learner]] = {
    "auto": StackedEnsemble,
    "passive-aggressive": PassiveAggressive,
    "arow": Arow,
    "logistic": Logistic,
}


def make_learner(settings: ModelSettings) -> Learner:
    if settings.learner in _FORMS:
        return Scaled(_FORMS[settings.learner], settings.scale, settings.bias)
    if settings.learner == "kernel":
        return KernelLearner(settings.kernel)
    return _OTHERS[settings.learner]()
