// The history, drawn by plotly. It reads markup in names, so it is given no text that came from an event.

import { byId, element, put } from "./dom.js";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const BASELINE_COLOURS = ["amber", "violet", "teal", "red", "green", "quiet"];

export function draw(history) {
  if (!window.Plotly || !history.length) return;
  const x = history.map((point) => new Date(point.time * 1000));
  const line = (name, value, tone, style = {}, more = {}) => ({
    name, x, y: history.map(value), mode: "lines", line: { color: colour(tone), width: 2, ...style }, ...more,
  });
  const logarithmic = { type: "log", dtick: 1, hoverformat: ".3~r", exponentformat: "SI" };

  plot("bound", [
    line("updates", (point) => point.updates, "blue", {}, { fill: "tozeroy", fillcolor: `${colour("blue")}1f` }),
    line("bound", (point) => point.bound, "quiet", { dash: "dot" }),
  ], { ...logarithmic, range: decades(history.flatMap((point) => [point.updates, point.bound])) });

  plot("margin", [
    line("radius R", (point) => point.radius, "violet"),
    line("margin γ", (point) => point.margin, "teal"),
  ], { ...logarithmic, range: decades(history.flatMap((point) => [point.radius, point.margin])) });

  const shares = { tickformat: ".1~%", hoverformat: ".2~%", rangemode: "tozero" };
  plot("error", [line("stream-perc", (point) => point.error, "blue", { width: 2.5 })], shares);

  plot("baselines", [
    ...Object.keys(history.at(-1).baselines).map((name, i) =>
      line(short(name), (point) => point.baselines[name], BASELINE_COLOURS[i % BASELINE_COLOURS.length], { width: 1 }, { opacity: 0.75 })),
    line("ours on the same events", (point) => point.twin, "blue", { width: 2.5 }),
  ], shares);

  plot("flow", [
    line("records a second", (point) => point.rate, "blue"),
    line("lag, on the right", (point) => point.lag, "amber", { width: 1.5 }, { yaxis: "y2" }),
  ], { rangemode: "tozero", hoverformat: ",.0f" }, {
    yaxis2: {
      overlaying: "y", side: "right", showgrid: false, zeroline: false, automargin: true, fixedrange: true,
      range: [0, 1.1 * Math.max(10, ...history.map((point) => point.lag))], tickmode: "auto", nticks: 4, tickformat: ",.0f", tickprefix: " ",
    },
  });
}

const short = (name) => name.replace("river.", "").replace("Classifier", "");

/** Whole powers of ten around the values, so that an axis holds still and always has two marks. */
function decades(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  if (!powers.length) return [0, 1];
  return [Math.floor(Math.min(...powers)) - 0.05, Math.ceil(Math.max(...powers) + 0.02) + 0.05];
}

function plot(id, traces, yaxis, more = {}) {
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, fixedrange: true, automargin: true };
  const layout = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 11, color: colour("quiet") },
    margin: { l: 40, r: 8, t: 8, b: 24 },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") }, namelength: -1 },
    dragmode: false,
    xaxis: { ...axis, showgrid: false, showline: true, nticks: 5, tickangle: 0, tickformat: "%H:%M:%S" },
    yaxis: { ...axis, nticks: 5, ticksuffix: " ", ...yaxis },
    ...more,
  };
  window.Plotly.react(byId(`${id}-chart`), traces, layout, { displayModeBar: false, responsive: true });
  put(`${id}-legend`, ...traces.toSorted((a, b) => b.line.width - a.line.width).map(key));
}

/** One entry of a legend. As plain text it wraps on a phone, where plotly's own would cover the chart. */
function key({ name, line }) {
  const swatch = element("i");
  swatch.style.borderTop = `${Math.ceil(line.width + 0.5)}px ${line.dash ? "dotted" : "solid"} ${line.color}`;
  return element("span", "", swatch, name);
}
