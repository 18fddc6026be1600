"""An online classifier for Kafka that proves what it says."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_perc.classifier import Classifier

__all__ = ["Classifier", "__version__"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Lazy, so that the command line starts without numba or river.
    if name == "Classifier":
        from stream_perc.classifier import Classifier

        return Classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
