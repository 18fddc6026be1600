"""The ensemble's members. Their order is that of the stacker's sums, and matters to no saved model."""

from stream_perc.learners.ensemble.member import EnsembleMember
from stream_perc.learners.ensemble.members.additive import Additive
from stream_perc.learners.ensemble.members.forest import Forest
from stream_perc.learners.ensemble.members.gaussian_nb import GaussianNB
from stream_perc.learners.ensemble.members.logistic import LogisticMember
from stream_perc.learners.ensemble.members.multinomial_nb import MultinomialNB
from stream_perc.learners.ensemble.members.neighbours import Neighbours
from stream_perc.learners.ensemble.members.newton import Newton, Tracker

MEMBERS: tuple[type[EnsembleMember], ...] = (
    LogisticMember,
    Additive,
    MultinomialNB,
    Newton,
    Tracker,
    Forest,
    Neighbours,
    GaussianNB,
)
