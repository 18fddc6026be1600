"""The page's plots, as the data and layout that plotly.js takes."""

import html
from typing import Any, TypeAlias

import numpy as np

from stream_perc.core.arrays import Floats, Longs
from stream_perc.core.examples import NUMBER
from stream_perc.explain.sample import FileSample
from stream_perc.explain.separator import matrix
from stream_perc.features.labels import text_of

Figure: TypeAlias = dict[str, Any]
Numbers: TypeAlias = dict[str, Any]

PALETTE = "#3b78d8", "#d98a1f", "#2e9e6b", "#8a68d8", "#d1504a", "#2aa0ad", "#858b98"
BLUE, AMBER, GREEN, VIOLET, RED, TEAL, GREY = PALETTE
SLATE = "#66707f"
_MAX_POINTS = 2000
_MAX_CELLS = 60
_LARGEST = 1e100


def figures(numbers: Numbers, sample: FileSample, lines: dict[str, Floats]) -> dict[str, Figure]:
    drawable = np.count_nonzero(np.abs(sample.raw.rows.data) < _LARGEST)
    flat = sample.raw.kinds.tolist() == [NUMBER, NUMBER] and drawable == 2 * sample.size
    made = {"plane": _plane(numbers, sample, lines)} if flat else {}
    made |= {"leads": _leads(sample, next(iter(lines.values()))), "orders": _orders(numbers)}
    made |= _proof(numbers) | _descent(numbers)
    if cycling := numbers["cycling"]:
        colours = {"perceptron": AMBER, "pocket": BLUE}
        curves = [_line(name, cycling["passes"], cycling[name], colour) for name, colour in colours.items()]
        made["cycling"] = _figure(curves, "passes", _percent("records wrong"))
    for name in ("means", "weights"):
        if numbers["collapse"] and (cosines := numbers["collapse"][name]["cosines"]):
            made[name] = _cosines(cosines, _class_names(sample))
    return made


def _plain(text: str) -> str:
    """plotly reads tags and entities in any text."""
    return html.escape(text[:40], quote=False)


def _class_names(sample: FileSample) -> list[str]:
    return [_plain(text_of(name)) for name in sample.model.classes.names]


def _figure(data: list[Figure], x: str | Figure, y: str | Figure, **layout: Any) -> Figure:
    x_axis, y_axis = (_axis(axis) if isinstance(axis, str) else axis for axis in (x, y))
    return {"data": data, "layout": {"xaxis": x_axis, "yaxis": y_axis, **layout}}


def _axis(title: str, **more: Any) -> Figure:
    return {"title": {"text": title}, **more}


def _log(title: str, **more: Any) -> Figure:
    return _axis(title, type="log", exponentformat="power", dtick=1, **more)


def _percent(title: str) -> Figure:
    return _axis(title, tickformat=".0%", rangemode="tozero")


def _series(x: Any, y: Any, **style: Any) -> Figure:
    return {"x": np.asarray(x).tolist(), "y": np.asarray(y).tolist(), **style}


def _line(name: str, x: Any, y: Any, colour: str, dash: str = "solid", mode: str = "lines") -> Figure:
    return _series(x, y, name=name, mode=mode, line={"color": colour, "dash": dash, "width": 2})


def _dots(name: str, points: Floats, **marker: Any) -> Figure:
    return _series(*points.T, name=name, mode="markers", marker=marker)


def _bars(x: Any, y: Any, colour: str | list[str], **style: Any) -> Figure:
    return _series(x, y, type="bar", marker={"color": colour}, **style)


def _named(sample: FileSample, records: list[dict[str, Any]]) -> Longs:
    """The positions in the sample of those of these records that are in it."""
    wanted = {(repr(record["id"]), repr(record["label"])) for record in records}
    raw, names = sample.raw, sample.model.classes.names
    keys = ((repr(raw.origins.describe(i)["id"]), repr(names[c])) for i, c in enumerate(raw.labels))
    return np.flatnonzero([key in wanted for key in keys])


def _plane(numbers: Numbers, sample: FileSample, lines: dict[str, Floats]) -> Figure:
    points, labels = matrix(sample.raw.rows, 2).toarray(), sample.raw.labels
    low, high = points.min(axis=0) / 2, points.max(axis=0) / 2
    room = np.where(high > low, (high - low) / 4, 1.0)
    box = np.array([2 * low - room, 2 * high + room])
    shown = np.arange(sample.size) % (1 + sample.size // _MAX_POINTS) == 0
    size = 9 if sample.size < 200 else 5
    data = [
        _dots(name, points[shown & (labels == c)], color=PALETTE[c % len(PALETTE)], size=size)
        for c, name in enumerate(_class_names(sample))
    ]
    kind = "witness" if numbers["witness"] else "support"
    ringed = points[_named(sample, numbers[kind])]
    data.append(_dots(kind, ringed, symbol="circle-open", size=size + 9, color=RED, line={"width": 2}))
    for rank, (name, weights) in enumerate(lines.items()):
        rule = sample.to_raw(weights)
        x, y = _borders(rule.weights, rule.bias, box)
        data.append(_line(name, x, y, VIOLET, "dash") if rank else _line(name, x, y, SLATE))
        if rank == 0 and numbers["separable"] and sample.raw.classes == 2:
            along = points @ rule.weights[:, 1]
            edges = [
                _borders(rule.weights, np.array([edge, 0]), box)
                for edge in (along[labels == 0].max(), along[labels == 1].min())
            ]
            x, y = np.hstack(edges)
            data.append(_line("margin", x, y, SLATE, "dot"))
    axes = (
        _axis(_plain(sample.model.features.vocabulary.name(j)), range=box[:, j].tolist(), zeroline=False)
        for j in range(2)
    )
    return _figure(data, *axes)


def _borders(weights: Floats, bias: Floats, box: Floats) -> Any:
    """The x and the y of the lines on which two classes share the top score, with None between lines."""
    ends: list[Any] = []
    centre, half = box.mean(axis=0), (box[1] - box[0]) / 2
    slopes, levels = weights * half[:, None], bias + centre @ weights
    for a, b in zip(*np.triu_indices(min(len(bias), _MAX_CELLS), 1), strict=True):
        normal = slopes[:, a] - slopes[:, b]
        if length := np.hypot(*normal):
            foot, along = (levels[b] - levels[a]) / length * normal / length, normal[::-1] * [1, -1] / length
            path = foot + np.linspace(-1.5, 1.5, 600)[:, None] * along
            top = (path @ slopes + levels).argmax(axis=1)
            if len(path := path[(top == a) | (top == b)]):
                ends += [*(centre + path[[0, -1]] * half).tolist(), [None, None]]
    return np.array(ends, object).reshape(-1, 2).T


def _leads(sample: FileSample, best: Floats) -> Figure:
    leads = sample.leads(best)
    width = max(np.abs(leads).max(), 1e-300) / 30
    bins, counts = np.unique(np.ceil(leads / width), return_counts=True)
    reach = [(min(bins[0], 1) - 2) * width, (max(bins[-1], 0) + 1) * width]
    bars = [
        _bars((bins[side] - 0.5) * width, counts[side], colour, name=name, width=0.92 * width)
        for name, side, colour in [("right", bins > 0, BLUE), ("wrong", bins <= 0, RED)]
    ]
    return _figure(bars, _axis("distance from the boundary", range=reach), "records", barmode="overlay")


def _proof(numbers: Numbers) -> dict[str, Figure]:
    trace, radius, margin = numbers["trace"], numbers["radius"], numbers["margin"]
    count = np.unique(np.linspace(1, len(trace), _MAX_POINTS).round().astype(np.int64))
    squares = np.array([trace[m - 1]["norm_squared"] for m in count])
    mode = "lines+markers" if len(trace) <= 40 else "lines"
    growth = [
        _line("‖w‖²", count, squares, BLUE, mode=mode),
        _line("M·R²", count, count * radius**2, RED, "dash"),
    ]
    made = {"norm": _figure(growth, "updates, M", _axis("squared length", rangemode="tozero"))}
    if margin is None:
        return made
    alignment, length = np.array([trace[m - 1]["alignment"] for m in count]), np.sqrt(np.abs(squares))
    gain = [
        _line("w·w*", count, alignment, GREEN, mode=mode),
        _line("M·γ", count, count * margin, AMBER, "dash"),
    ]
    far = np.geomspace(1, 2 * numbers["bound"], 50)
    squeeze = [
        _line("R·√M", far, radius * np.sqrt(far), RED, "dash"),
        _line("‖w‖", count, length, BLUE, mode=mode),
        _line("w·w*", count, alignment, GREEN, mode=mode),
        _line("M·γ", far, far * margin, AMBER, "dash"),
        _dots("they meet", np.array([[numbers["bound"], numbers["bound"] * margin]]), color=GREY, size=11),
    ]
    cosines = np.array([alignment / length, np.sqrt(count) * margin / radius])
    angle, limit = np.degrees(np.arccos(np.minimum(cosines, 1)))  # Rounding can put a cosine of 1 above it.
    turning = [
        _line("angle to w*", count, angle, BLUE, mode=mode),
        _line("its bound", count, limit, RED, "dash"),
    ]
    return made | {
        "alignment": _figure(gain, "updates, M", _axis("length along w*", rangemode="tozero")),
        "squeeze": _figure(squeeze, _log("updates, M"), _log("length")),
        "angle": _figure(turning, "updates, M", _axis("degrees", range=[0, 92])),
    }


def _orders(numbers: Numbers) -> Figure:
    runs = numbers["runs"]
    bound = numbers["bound"] or numbers["hinge"]["bound"]
    names = [
        name.replace("_", " ") + ("" if run["finished"] else " (cut short)") for name, run in runs.items()
    ]
    updates = [*(run["updates"] for run in runs.values()), bound]
    colours = [*(BLUE if run["finished"] else GREY for run in runs.values()), RED]
    text = [f"{count:,.0f}" if count >= 1000 else f"{count:.4g}" for count in updates]
    bars = _bars(updates, [*names, "bound"], colours, orientation="h", text=text, textposition="auto")
    x_axis = _log("updates", range=[-0.3, np.log10(bound) + 0.1]) if numbers["bound"] else _axis("updates")
    return _figure([bars], x_axis, _axis("", autorange="reversed", ticksuffix=" "), showlegend=False)


def _descent(numbers: Numbers) -> dict[str, Figure]:
    column, y_axis = ("angle", _axis("degrees from w*", rangemode="tozero"))
    if not numbers["separable"]:
        column, y_axis = "final_error", _percent("records wrong")
    passes, values = ([look[name] for look in numbers["descent"]] for name in ("passes", column))
    if values[-1] is None:
        return {}
    return {"descent": _figure([_line("logistic descent", passes, values, BLUE)], _log("passes"), y_axis)}


def _cosines(cosines: list[list[float]], names: list[str]) -> Figure:
    shown = np.array(cosines)[:_MAX_CELLS, :_MAX_CELLS]
    cells = {"type": "heatmap", "z": shown.round(3).tolist(), "zmin": -1, "zmax": 1, "xgap": 1, "ygap": 1}
    cells |= {"colorscale": [[0, BLUE], [0.5, "#f2f1ee"], [1, RED]], "colorbar": {"thickness": 10}}
    ticks = _axis(
        "", tickvals=list(range(len(shown))), ticktext=names[:_MAX_CELLS], showgrid=False, zeroline=False
    )
    return _figure([cells], ticks, ticks | {"autorange": "reversed"})
