"""What the certified perceptron passes to the certificate."""

from typing import NamedTuple

from stream_perc.core.arrays import Floats, Ints, Rows
from stream_perc.core.examples import Examples


class UpdateTrace(NamedTuple):
    """A run of labelled examples, in order, with what the perceptron did on each.

    The perceptron has one weight vector for each class, and an update adds x to the label's and takes it
    from the rival's. With two classes the textbook's w is that of class 1, and y is +1 for class 1.
    """

    raw: Examples
    """Every row has a label."""
    scaled: Rows
    """x: the rows under the fixed feature map, which is linear in the raw values (and in 1 for the bias and
    for each centred feature that is missing), times `shrink`. Feature 0 is the bias, absent without one;
    raw feature j is 2j + 1, and the indicator that it is missing is 2j + 2."""
    shrink: Floats
    """The positive factor by which each whole vector was multiplied."""
    squares: Floats
    """‖x‖²."""
    rival: Ints
    """The class that the update was made against, or -1 where there was no update."""
