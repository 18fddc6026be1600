// Polls the service once a second.

import { draw } from "./charts.js";
import { byId, put } from "./dom.js";
import { percent } from "./format.js";
import { show } from "./panels.js";

const POINTS = 900;
let history = [];
let timer;

class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function fetchJson(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(15000),
  });
  const answer = await response.json();
  if (!response.ok) throw new HttpError(response.status, answer.error);
  return answer;
}

async function refresh() {
  clearTimeout(timer);
  let view;
  try {
    view = await fetchJson(`api/dashboard?after=${history.at(-1)?.time ?? 0}`);
  } catch (error) {
    if (error.status === 401) return signIn(error.message);
    showError(error);
  }
  timer = setTimeout(refresh, document.hidden ? 5000 : 1000);
  if (!view) return;
  history = [...history, ...view.history].slice(-POINTS);
  showError(null);
  byId("sign-in").hidden = true;
  byId("main").hidden = false;
  if (view.demo) showControls(view.demo);
  show(view.report, history);
  if (!document.hidden) draw(history);
}

function showError(error) {
  byId("trouble").hidden = !error;
  byId("main").classList.toggle("stale", Boolean(error));
  byId("link").classList.toggle("live", !error);
  put("link", error ? "waiting" : "live");
  if (error) put("trouble", error instanceof HttpError ? sentence(error.message) : "The service does not answer. Trying again.");
}

const sentence = (message) => `${message[0].toUpperCase()}${message.slice(1)}.`;

function signIn(message) {
  byId("main").hidden = byId("trouble").hidden = true;
  byId("sign-in").hidden = false;
  byId("link").classList.remove("live");
  put("link", "locked");
  put("refusal", sentence(message));
  byId("token").select();
}

function showControls(demo) {
  byId("demo").hidden = false;
  put("scenario", demo.summary);
  byId("bend").disabled = !demo.can_bend;
  if (document.activeElement !== byId("bend")) byId("bend").checked = demo.bend;
  if (document.activeElement !== byId("noise")) byId("noise").value = demo.noise;
  showNoise();
}

const showNoise = () => put("noise-share", percent(byId("noise").valueAsNumber));
const change = (request) => fetchJson("api/demo", request).then(showControls, showError);

byId("noise").addEventListener("input", showNoise);
byId("noise").addEventListener("change", (event) => change({ noise: event.target.valueAsNumber }));
byId("bend").addEventListener("change", (event) => change({ bend: event.target.checked }));
byId("drift").addEventListener("click", () => change({ drift: true }));
byId("plotly").addEventListener("load", () => draw(history));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  refresh();
});
refresh();
