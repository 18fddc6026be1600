// What the report means, in plain words.

import { count, counted, figure, percent, text } from "./format.js";

export const HEADLINES = {
  warming_up: "Too early to say.",
  separable: "A hyperplane fits, as far as we can see.",
  converged: "The perceptron has settled.",
  noisy: "No hyperplane fits.",
  nonlinear: "The boundary is curved.",
  drifting: "The world has changed.",
  undecided: "This stream is past what we can check.",
};

const MAJORITY = "majority";

export const eventCount = (report) => report.events - report.label_records;

/** Beside a rare class the error says little, so learners are compared by how well they rank it. */
export const byRanking = (report) =>
  report.rare_class != null && Object.values(report.baselines).some((line) => line.average_precision != null);

/** Those that have been scored, the best first. They may have seen different events, so each is measured against ours. */
export function baselines(report) {
  const ourLead = (line) =>
    (byRanking(report) ? line.twin_average_precision - line.average_precision : line.error_rate - line.twin_error_rate);
  return Object.entries(report.baselines).filter(([, line]) => line.events).sort(([, a], [, b]) => ourLead(a) - ourLead(b));
}

export function standing(report) {
  const scored = report.labelled - report.unscored;
  if (!report.labelled) return `${counted(eventCount(report), "event")} so far, and no label to learn from.`;
  if (!scored) return `${counted(report.labelled, "label")} so far, all of events that came before the first label.`;
  const lines = baselines(report).filter(([, line]) => !byRanking(report) || line.twin_average_precision != null);
  const best = lines.find(([name]) => name !== MAJORITY);
  const majority = lines.find(([name]) => name === MAJORITY);
  const compare = byRanking(report) ? (line) => byPrecision(line, report) : byError;
  const places = [
    best && compare(best[1]).join(` the best baseline, ${best[0]} `),
    majority && compare(majority[1]).join(" always guessing the majority class "),
  ].filter(Boolean).join(", and ");
  const unthresholded = report.settings.threshold != null && !byRanking(report);
  return `${results(report, scored)} ${places && `${unthresholded ? "Without the threshold, we" : "We"} are ${places}.`}`.trim();
}

function results(report, scored) {
  if (report.rare_class == null || !report.per_class[report.rare_class].support) return `We got ${count(report.mistakes)} of ${count(scored)} wrong (${percent(report.error_rate)}).`;
  const { hits, support, predicted } = report.per_class[report.rare_class];
  return `We caught ${count(hits)} of ${count(support)} of the rare class “${report.rare_class}”, with ${counted(predicted - hits, "false alarm")}.`;
}

const place = (lead, level) => (Math.abs(lead) <= level ? "about level with" : lead > 0 ? "ahead of" : "behind");

function byError({ error_rate: its, twin_error_rate: ours, events }) {
  // Two counts of mistakes, a and b, differ by √(a + b) through chance alone.
  const chance = Math.sqrt((its + ours) / events);
  return [place(its - ours, Math.max(0.02 * its, 2 * chance)), `(${percent(its)} to our ${percent(ours)} on the same events)`];
}

function byPrecision({ average_precision: its, twin_average_precision: ours, events }, report) {
  // Average precision is a mean over the positive events, and varies about as a share of that many does.
  const positives = events * report.per_class[report.positive].support / (report.labelled - report.unscored);
  const chance = Math.sqrt((its * (1 - its) + ours * (1 - ours)) / positives);
  return [place(ours - its, 2 * chance), `(average precision ${figure(its)} to our ${figure(ours)} on the same events)`];
}

export const baselinesNote = (report) =>
  `Each is compared with our learner on the same events, with the same labels known${report.settings.threshold == null ? "" : " and no threshold"}.`
  + (byRanking(report) ? " AP is average precision, where higher is better." : "");

export function warnings(report) {
  const { service, certificate } = report;
  return [
    service.problem,
    // Past a half, the report has a warning of its own.
    report.rejected > 0.01 * report.events && report.rejected <= report.events && rejected(report),
    certificate.belief_refuted && (certificate.reference_wrong
      ? `Your reference does not separate the stream: it gets record ${text(certificate.reference_wrong.id)} wrong.`
      : "The margin that you expected is proven false: the updates have passed its bound."),
    service.inexact_recoveries && "A recovery was inexact: the replayed model may differ from the one that was lost.",
    ...report.warnings,
  ].filter(Boolean);
}

export function rejected(report) {
  const [commonest] = Object.entries(report.rejected_by_reason).sort(([, a], [, b]) => b - a);
  if (!report.rejected) return "None.";
  const how = report.events ? `${count(report.rejected)} rejected` : "Every record has been rejected";
  return `${how}. The commonest reason is “${commonest[0]}” (${counted(commonest[1], "record")}).`;
}

export function bound(certificate) {
  const { kind, updates, bound } = certificate;
  if (bound == null) return "The theorem limits how often the perceptron can be wrong. There is no bound yet.";
  const used = `${counted(updates, "update")} of the ${figure(bound)}`;
  return kind === "hinge"
    ? `In the last window the perceptron made ${used} that the hinge bound allows.`
    : `The perceptron has made ${used} that (R/γ)² allows.`;
}

export function margin({ kind, radius, margin }) {
  const gap = kind === "hinge" ? "the soft margin" : "the widest gap to a boundary, estimated from above";
  return `R = ${figure(radius)} is the longest example; γ = ${figure(margin)} is ${gap}.`;
}

export function witness({ witness, witness_age: age }) {
  if (!witness.length && age != null) return `None lately. The last, from ${counted(age, "label")} ago, has aged out.`;
  if (!witness.length) return "None found. A witness is a few records that no linear classifier gets all right.";
  const found = age == null ? "" : ` The last of them came ${counted(age, "label")} ago.`;
  return `No linear classifier gets all of these ${witness.length} records right.${found}`;
}

export function quality(report) {
  const figures = (prefix) => [["log loss", "log_loss"], ["AUC", "auc"], ["average precision", "average_precision"]]
    .filter(([, key]) => report[prefix + key] != null).map(([name, key]) => `${name} ${figure(report[prefix + key])}`).join(", ");
  const partial = report.recent_labels < report.labelled - report.unscored;
  return [
    figures("") && `In all: ${figures("")}.`,
    partial && figures("recent_") && `On the last ${count(report.recent_labels)} labels: ${figures("recent_")}.`,
  ].filter(Boolean).join(" ");
}
