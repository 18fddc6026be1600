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
from stream_perc.learners.linear.scaled import Scaled
from stream_perc.learners.linear.voted import Voted
from stream_perc.settings import ModelSettings

_LEARNERS: dict[str, Callable[[ModelSettings], Learner]] = {
    "auto": lambda _: StackedEnsemble(),
    "perceptron": lambda settings: Scaled(Perceptron, settings.scale, settings.bias),
    "pocket": lambda settings: Scaled(Pocket, settings.scale, settings.bias),
    "averaged": lambda settings: Scaled(Averaged, settings.scale, settings.bias),
    "voted": lambda settings: Scaled(Voted, settings.scale, settings.bias),
    "passive-aggressive": lambda _: PassiveAggressive(),
    "arow": lambda _: Arow(),
    "logistic": lambda _: Logistic(),
    "kernel": lambda settings: KernelLearner(settings.kernel),
}


def make_learner(settings: ModelSettings) -> Learner:
    return _LEARNERS[settings.learner](settings)
