"""The explanation as one HTML file that needs nothing else."""

import json
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from stream_perc.core.arrays import Floats
from stream_perc.explain.figures import figures
from stream_perc.explain.sample import FileSample
from stream_perc.features.labels import text_of


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return text.replace("-", "−")


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.3g}%"


def _text(value: Any) -> str:
    """An id or a label."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else text_of(value)


def render(title: str, numbers: dict[str, Any], sample: FileSample, lines: dict[str, Floats]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stream_perc.explain"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"number": _number, "percent": _percent, "text": _text}
    plotly = (resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    plots = figures(numbers, sample, lines)
    return environment.get_template("page.html").render(
        numbers, title=title, plots=plots, plotly=Markup(plotly)
    )
