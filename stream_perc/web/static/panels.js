// The sentences, figures and tables.

import { bar, byId, element, put, table } from "./dom.js";
import { count, counted, duration, figure, percent, text } from "./format.js";
import * as say from "./sentences.js";

const MAX_ROWS = 100;
const verdictName = (verdict) => verdict.replace("_", " ");

export function show(report, history) {
  summary(report);
  timeline(history);
  figures(report);
  quality(report);
  proof(report);
  input(report);
}

function summary(report) {
  const { certificate, service } = report;
  document.title = `${verdictName(certificate.verdict)} · ${service.name}`;
  put("about", [service.topic, report.learner, service.parallel ? "whole group" : service.role].join(" · "));
  byId("verdict").dataset.verdict = certificate.verdict;
  put("verdict", verdictName(certificate.verdict));
  put("headline", say.HEADLINES[certificate.verdict]);
  put("explanation", certificate.explanation);
  put("standing", say.standing(report));
  put("advice", certificate.advice);
  put("warnings", ...say.warnings(report).map((warning) => element("li", "", warning)));
}

function timeline(history) {
  const runs = [];
  for (const { verdict } of history) {
    if (runs.at(-1)?.verdict === verdict) runs.at(-1).points += 1;
    else runs.push({ verdict, points: 1 });
  }
  put("timeline", ...runs.map(({ verdict, points }) => {
    const span = element("span");
    span.dataset.verdict = verdict;
    span.title = verdictName(verdict);
    span.style.flexGrow = points;
    return span;
  }));
  put("timeline-start", history.length ? `The verdict, from ${duration(Math.round(history.at(-1).time - history[0].time))} ago` : "");
}

function figures(report) {
  const { certificate, service } = report;
  const lag = Object.values(service.lag).reduce((sum, offsets) => sum + offsets, 0);
  const expected = certificate.expected_ratio;
  put("figures", ...[
    ["Recent error", percent(report.recent_error), `${counted(report.mistakes, "mistake")} in all`],
    ["Bound used", percent(certificate.ratio),
      expected == null ? counted(certificate.updates, "update") : `${percent(expected)} of the bound you expected`],
    ["Events", count(say.eventCount(report)), `${count(report.labelled)} labelled`],
    [service.parallel ? "Records a second, this member" : "Records a second", count(service.events_per_second), `lag ${count(lag)}`],
  ].map(([name, value, detail]) =>
    element("div", "", element("dt", "", name), element("dd", "figure", value), element("dd", "note", detail))));
}

function quality(report) {
  put("baselines-note", say.baselinesNote(report));
  table("baselines", say.baselines(report), [
    ["Baseline", ([name]) => name],
    ["Events", ([, line]) => count(line.events), "number"],
    ...(say.byRanking(report) ? [
      ["Its AP", ([, line]) => figure(line.average_precision), "number"],
      ["Our AP", ([, line]) => figure(line.twin_average_precision), "number"],
    ] : [
      ["Its error", ([, line]) => percent(line.error_rate), "number"],
      ["Ours", ([, line]) => percent(line.twin_error_rate), "number"],
    ]),
  ], Object.keys(report.baselines).length ? "No label has been scored yet." : "No baseline is running.");

  put("quality-note", say.quality(report));
  const classes = Object.entries(report.per_class).sort(([, a], [, b]) => b.support - a.support);
  table("classes", classes.slice(0, MAX_ROWS), [
    ["Class", ([name]) => name],
    ["Labels", ([, line]) => count(line.support), "number"],
    ["Precision", ([, line]) => percent(line.precision), "number"],
    ["Recall", ([, line]) => percent(line.recall), "number"],
  ], "No label yet.");

  const heaviest = Math.max(...report.top_features.map((line) => Math.abs(line.weight)));
  table("features", report.top_features, [
    ["Feature", (line) => line.feature],
    ["Class", (line) => text(line.class)],
    ["Weight", (line) => figure(line.weight), "number"],
    ["", (line) => bar(line.weight / heaviest)],
  ], "There are no weights to show.");
}

function proof(report) {
  const { certificate } = report;
  put("bound-note", say.bound(certificate));
  put("margin-note", say.margin(certificate));
  put("witness-note", say.witness(certificate));
  const records = certificate.witness.toSorted((a, b) => b.weight - a.weight);
  table("witness", records.slice(0, MAX_ROWS), [
    ["Id", (record) => text(record.id)],
    ["Label", (record) => text(record.label)],
    ["Record", place],
    ...(records[0]?.rival == null ? [] : [["Rival", (record) => text(record.rival)]]),
    ["Weight", (record) => figure(record.weight), "number"],
    ["", (record) => bar(record.weight / records[0].weight)],
  ]);

  byId("group").hidden = !report.partitions;
  table("partitions", Object.entries(report.partitions ?? {}), [
    ["Partition", ([number]) => number],
    ["Verdict", ([, own]) => verdictName(own.verdict)],
    ["R", ([, own]) => figure(own.radius), "number"],
    ["γ", ([, own]) => figure(own.margin), "number"],
    ["Updates", ([, own]) => count(own.updates), "number"],
    ["Bound used", ([, own]) => percent(own.ratio), "number"],
  ]);
}

function input(report) {
  const { join } = report;
  const late = [
    ["Events waiting for a label", join.waiting, count],
    ["Labels joined", join.joined, count],
    ["Share joined", join.share_joined, percent],
    ["Median delay", join.median_delay_seconds, duration],
    ["Given the default label", join.defaulted, count],
    ["Expired", join.expired, count],
    ["Dropped at the limit", join.dropped, count],
    ["Labels that met no event", join.unmatched, count],
    ["Changed after learning", join.changed, count],
  ];
  table("join", late.filter(([, value]) => value), [
    ["", ([name]) => name],
    ["", ([, value, format]) => format(value), "number"],
  ], "No event is waiting for a label, and no label has come late.");

  put("rejected-note", say.rejected(report));
  table("rejections", report.rejections.toReversed(), [["Record", place], ["Reason", (line) => line.reason], ["", (line) => line.message]]);
  table("fields", Object.entries(report.fields), [["Field", ([name]) => name], ["Read as", ([, how]) => how]], "No field yet.");
}

const place = (record) => (record.partition == null ? text(record.id) : `${record.partition}:${record.offset}`);
