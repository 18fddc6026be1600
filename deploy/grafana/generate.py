"""Write Grafana's dashboard: `python -m deploy.grafana.generate`."""

import itertools
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, VariableRefresh

FILE = Path(__file__).parent / "dashboards" / "stream-perc.json"
SOURCE = options.DataSourceRef(type_val="prometheus", uid="${source}")


def series(name: str) -> str:
    return f'stream_perc_{name}{{job="$job"}}'


def level(name: str, by: str = "job") -> str:
    """A gauge of the model. One process exports it, or briefly two during a failover."""
    return f"max by ({by}) ({series(name)})"


def rate(name: str, by: str = "job") -> str:
    return f"sum by ({by}) (rate({series(name)}[$__rate_interval]))"


def share(part: str, whole: str) -> str:
    return f"{part} / ({whole} > 0)"


def quantile(q: float, name: str) -> str:
    return f"histogram_quantile({q}, {rate(f'{name}_seconds_bucket', 'le')}) >= 0"


def filled(panel: Any, title: str, unit: str, queries: dict[str, str], instant: bool) -> Any:
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(letter)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).unit(unit).datasource(SOURCE)


def figure(title: str, unit: str, expression: str, legend: str = "") -> Any:
    """One number, or with a legend one word."""
    shown = options.BigValueTextMode.NAME if legend else options.BigValueTextMode.VALUE
    panel = stat.Panel().span(4).height(4).text_mode(shown).color_mode(options.BigValueColorMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return filled(panel, title, unit, {legend: expression}, instant=True)


def chart(title: str, unit: str, queries: dict[str, str], log: bool = False) -> Any:
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = timeseries.Panel().span(8).height(8).legend(legend).line_width(2)
    if log:
        panel.scale_distribution(common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10))
    else:
        panel.min(0)
    return filled(panel, title, unit, queries, instant=False)


EVENTS = f"{rate('events_total')} - {rate('label_records_total')}"


def overview() -> list[Any]:
    return [
        figure("Verdict", "none", f"{level('verdict', 'verdict')} == 1", "{{verdict}}"),
        figure("Recent error", "percentunit", level("recent_error")),
        figure("Mistake bound used", "percentunit", level("mistake_bound_ratio")),
        figure("Events a second", "short", EVENTS),
        figure("Consumer lag", "short", f"sum({level('consumer_lag', 'partition')})"),
        figure("Warnings", "short", level("warnings")),
    ]


def certificate() -> list[Any]:
    bound = {"updates": level("bounded_updates"), "bound": level("mistake_bound")}
    ratios = {"proven": level("mistake_bound_ratio"), "hypothesis": level("expected_bound_ratio")}
    return [
        chart("Perceptron updates and mistake bound", "short", bound, log=True),
        chart("Radius and margin", "short", {"R": level("radius"), "γ": level("margin")}, log=True),
        chart("Mistake bound used", "percentunit", ratios),
    ]


def quality() -> list[Any]:
    seen = rate("baseline_events_total", "baseline")
    scored = f"({rate('labelled_total')} - {rate('unscored_total')})"
    baselines = {
        "{{baseline}}": share(rate("baseline_mistakes_total", "baseline"), seen),
        "ours beside {{baseline}}": share(rate("baseline_twin_mistakes_total", "baseline"), seen),
    }
    rankings = {
        "{{baseline}}": level("baseline_average_precision", "baseline"),
        "ours beside {{baseline}}": level("baseline_twin_average_precision", "baseline"),
    }
    learners = f"{rate('mistakes_total', 'learner')} / on () group_left () ({scored} > 0)"
    scores = {
        "log loss": level("recent_log_loss"),
        "AUC": level("recent_auc"),
        "average precision": level("recent_average_precision"),
    }
    return [
        chart(
            "Prequential error", "percentunit", {"published": share(rate("served_mistakes_total"), scored)}
        ),
        chart("Error of the baselines, and ours on the same events", "percentunit", baselines),
        chart("Average precision of the baselines, and ours", "short", rankings),
        chart("Error of each learner, with no threshold", "percentunit", {"{{learner}}": learners}),
        chart("Verdict", "none", {"{{verdict}}": f"{level('verdict', 'verdict')} == 1"}),
        chart("Precision", "percentunit", {"{{class}}": level("precision", "class")}),
        chart("Recall", "percentunit", {"{{class}}": level("recall", "class")}),
        chart("Recent log loss, AUC and average precision", "short", scores),
    ]


def flow() -> list[Any]:
    late = {name: rate(f"join_{name}_total") for name in ("joined", "defaulted", "expired", "dropped")}
    latency = {
        "median": quantile(0.5, "end_to_end"),
        "99th percentile": quantile(0.99, "end_to_end"),
        "commit, 99th percentile": quantile(0.99, "commit"),
    }
    return [
        chart("Throughput", "cps", {"events": EVENTS, "labelled": rate("labelled_total")}),
        chart("Consumer lag", "short", {"{{partition}}": level("consumer_lag", "partition")}),
        chart("Latency, event to committed prediction", "s", latency),
        chart("Dead letters", "cps", {"{{reason}}": f"{rate('rejected_total', 'reason')} > 0"}),
        chart("Late labels", "cps", late),
        chart("Waiting for a label", "short", {"events": level("join_waiting")}),
    ]


def processes() -> list[Any]:
    recoveries = {name: f"sum({series(f'{name}_total')})" for name in ("recoveries", "inexact_recoveries")}
    throttled = f"rate({series('throttled_seconds_total')}[$__rate_interval])"
    return [
        chart("Processes by role", "short", {"{{role}}": f"sum by (role) ({series('role')}) > 0"}),
        chart("Recoveries", "short", recoveries),
        chart("Standby lag", "s", {"{{instance}}": series("standby_lag_seconds")}),
        chart("Time throttled", "percentunit", {"{{instance}}": throttled}),
        chart("Memory", "bytes", {"{{instance}}": 'process_resident_memory_bytes{job="$job"}'}),
    ]


def render() -> str:
    source = dashboard.DatasourceVariable("source").label("Prometheus").type("prometheus")
    job = dashboard.QueryVariable("job").datasource(SOURCE).query("label_values(stream_perc_alive, job)")
    board = dashboard.Dashboard("stream-perc").uid("stream-perc").refresh("10s").time("now-30m", "now")
    board.tooltip(DashboardCursorSync.CROSSHAIR)
    board.with_variable(source).with_variable(job.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))
    ids = itertools.count(1)
    for row in (overview, certificate, quality, flow, processes):
        board.with_row(dashboard.Row(row.__name__.capitalize()).id(next(ids)))
        for panel in row():
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8")
