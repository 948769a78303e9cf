import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, duration, percent } from "../lib/format.js";
import { chart, colour } from "../parts/chart.js";
import { card, empty, exportButton, heading, legend, stat, stats } from "../parts/widgets.js";

const SHORTEST_S = 0.1; // A logarithmic axis has no 0.
const TICKS = {
  0.1: "0.1 s",
  1: "1 s",
  3: "3 s",
  10: "10 s",
  30: "30 s",
  120: "2 min",
  600: "10 min",
  3600: "1 h",
  21600: "6 h",
  86400: "1 d",
};
const GROUPS = [
  {
    name: "Within the range",
    tone: "good",
    symbol: "circle",
    has: ({ waited_s, eta_max_s }) => waited_s <= eta_max_s,
  },
  {
    name: "Waited longer",
    tone: "bad",
    symbol: "diamond",
    has: ({ waited_s, eta_max_s }) => waited_s > eta_max_s,
  },
];

export default {
  title: "Forecasts",
  everyMs: 4000,
  load: () => get("accuracy"),
  view: ({ requests, jobs }) => [
    heading(
      "Forecasts",
      "What people were told on arrival, against how long they then waited.",
      exportButton("forecasts", [...exported("request", requests), ...exported("job", jobs)]),
    ),
    h(
      ".pair",
      score(
        "Requests",
        requests,
        "A request counts here once it has waited its turn and started. Send more than the engine takes at once.",
      ),
      score(
        "Jobs",
        jobs,
        "Forecasts learn from jobs that have ended. `yourturn run --estimate 10m` gives them a start.",
      ),
    ),
  ],
};

function score(
  title,
  { count, target, coverage, within_2x, error_p50_s, error_p90_s, bias_s, outcomes },
  next,
) {
  if (!count) return card({ title }, empty("No forecast to judge yet", next));
  const lean = bias_s > 0 ? "later than told" : "sooner than told";
  return card(
    { title, about: `The latest ${counted(count, "forecast")}. The dotted line is a perfect one.` },
    stats(
      stat(
        "Within the range",
        percent(coverage),
        `the aim is ${percent(target)}`,
        coverage < target - 0.05 && "wait",
      ),
      stat("Within a factor of 2", percent(within_2x), "of the expected wait"),
      stat("Median error", duration(error_p50_s), `p90 ${duration(error_p90_s)}`),
      stat("Typical start", duration(Math.abs(bias_s)), lean),
    ),
    scatter(title, outcomes),
    legend(GROUPS),
  );
}

function scatter(title, outcomes) {
  const seconds = (value) => Math.max(SHORTEST_S, value);
  const all = outcomes.flatMap(({ eta_s, waited_s }) => [eta_s, waited_s].map(seconds));
  const ends = [Math.min(...all) / 2, Math.max(...all) * 2];
  const perfect = {
    x: ends,
    y: ends,
    mode: "lines",
    hoverinfo: "skip",
    line: { color: colour("soft"), width: 1, dash: "dot" },
  };
  const dots = GROUPS.map(({ tone, symbol, has }) => {
    const group = outcomes.filter(has);
    return {
      mode: "markers",
      x: group.map(({ eta_s }) => seconds(eta_s)),
      y: group.map(({ waited_s }) => seconds(waited_s)),
      text: group.map(
        (one) =>
          `Told ${duration(one.eta_s)} to ${duration(one.eta_max_s)}, waited ${duration(one.waited_s)}`,
      ),
      hoverinfo: "text",
      marker: { color: colour(tone), symbol, size: 7, opacity: 0.7 },
    };
  });
  const axis = (text) => ({
    type: "log",
    title: { text },
    range: ends.map(Math.log10),
    tickvals: Object.keys(TICKS).map(Number),
    ticktext: Object.values(TICKS),
  });
  const layout = { xaxis: axis("Expected wait"), yaxis: axis("Actual wait"), hovermode: "closest" };
  return h(".tall", chart(`${title}: expected against actual wait`, [perfect, ...dots], layout));
}

const exported = (kind, { outcomes }) =>
  outcomes.map(({ at, ...outcome }) => ({ kind, time: new Date(at * 1000).toISOString(), ...outcome }));
