"""The perceptron and its variants, their fixed scaler, and calibration."""

import numpy as np

from stream_perc.core.state import State
from stream_perc.persistence.format_1.certificate import NO_CASES
from stream_perc.persistence.format_1.common import csr, named, origins, renamed


def scaled(old: State, variant: str) -> State:
    rows, labels = old["kept"] or (NO_CASES["raw"], np.zeros(0, np.int32))
    return {
        "scaler": {"map": old["scale"]},
        "variant": _variant(old["form"], variant),
        "warming": old["warming"],
        "warm_up_labels": len(labels),
        "warm_up": {"examples": {"rows": csr(rows), "labels": labels}},
    }


def certified(old: State, rest: State) -> State:
    """The warm-up's ids were stored end to end, so their starts are not needed."""
    if rest:
        warm_up_origins = origins(rest["ids"][0], rest["ids"][2], *rest["columns"])
    else:
        warm_up_origins = origins(NO_CASES["ids"], *NO_CASES["columns"][:4])
    return scaled(old, "perceptron") | {"warm_up_origins": warm_up_origins}


def calibrator(old: State) -> State:
    # A gradient of zero was left out, and release 0.1.0 had none. Its first number was the slope's.
    gradient = old.get("gradient", np.zeros(1))
    shared = named("classes seen scale streak slope slope_curvature", old["shared"])
    return {
        "shared": shared | {"slope_gradient": float(gradient[0])},
        "by_class": named("offset curvature coupling gradient", [*old["by_class"].T, gradient[1:]]),
    }


def _variant(old: State, variant: str) -> State:
    if variant == "pocket":
        sample = renamed(old["sample"], indptr="bounds", indices="feature", data="value")
        padded = np.pad(sample.pop("counts"), (0, 7))[:7]
        counts = named("oldest seen written errors pocket_errors run bar", padded)
        return old | {"sample": sample, "counts": counts}
    return renamed(old, time_weighted="timed")
