// What the report means, in plain words.

import { count, counted, figure, percent, text } from "./format.js";

export const HEADLINES = {
  warming_up: "Too early to say.",
  separable: "A hyperplane fits, as far as we can see.",
  converged: "The perceptron has settled.",
  noisy: "The labels contradict each other.",
  nonlinear: "The boundary is curved.",
  drifting: "The world has changed.",
  undecided: "This stream is past what we can check.",
};

const MAJORITY = "majority";

export function standing(report) {
  if (!report.labelled) return `${counted(report.events, "event")} so far, and no label to learn from.`;
  const ours = `We got ${count(report.mistakes)} of ${count(report.labelled)} wrong (${percent(report.error_rate)}).`;
  const scored = Object.entries(report.baselines).filter(([, line]) => line.error_rate != null);
  const [best] = scored.filter(([name]) => name !== MAJORITY).sort(([, a], [, b]) => lead(a) - lead(b));
  const majority = scored.find(([name]) => name === MAJORITY);
  return [
    ours,
    best && `We are ${place(best[1])} the best baseline, ${best[0]} (${pair(best[1])})`
      + (majority ? `, and ${place(majority[1])} always guessing the majority class (${percent(majority[1].error_rate)}).` : "."),
  ].filter(Boolean).join(" ");
}

const lead = (line) => line.error_rate - line.twin_error_rate;
const pair = (line) => `${percent(line.error_rate)} to our ${percent(line.twin_error_rate)} on the same events`;

function place(line) {
  // Two counts of mistakes, a and b, differ by √(a + b) through chance alone.
  const chance = Math.sqrt((line.error_rate + line.twin_error_rate) / line.events);
  if (Math.abs(lead(line)) <= Math.max(0.02 * line.error_rate, 2 * chance)) return "about level with";
  return lead(line) > 0 ? "ahead of" : "behind";
}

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

export function quality({ log_loss: loss, auc, average_precision: precision }) {
  const figures = [["Log loss", loss], ["AUC", auc], ["average precision", precision]];
  return figures.filter(([, value]) => value != null).map(([name, value]) => `${name} ${figure(value)}`).join(", ");
}
