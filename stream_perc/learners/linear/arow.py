"""Adaptive regularisation of weights."""

from stream_perc.learners.linear.passive_aggressive import PassiveAggressive


class Arow(PassiveAggressive):
    """Keeps a variance for each weight, and moves most those that it is least sure of.

    This is the diagonal AROW of Crammer, Kulesza and Dredze (2009), against the best rival class.
    It suits text, where most features are rare.

    >>> from river import datasets, evaluate, metrics
    >>> from stream_perc import Classifier
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier("arow"), metrics.Accuracy())
    Accuracy: 89.59%
    """

    regularisation = 4.0
