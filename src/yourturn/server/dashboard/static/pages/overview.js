import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count, counted, duration, sum, words } from "../lib/format.js";
import { backends, engines } from "../parts/backends.js";
import { chart, colour, inUse, steps } from "../parts/chart.js";
import {
  card,
  empty,
  exportButton,
  heading,
  legend,
  spanChoices,
  spanOf,
  stat,
  stats,
  warnings,
} from "../parts/widgets.js";

const CHARTS = [
  {
    title: "In the line",
    about: "Peak of requests and jobs",
    none: "Nothing was in the line",
    lines: { waiting: ["Waiting", "wait-fill"], running: ["Running", "good"] },
  },
  {
    title: "Wait before starting",
    about: "Of requests",
    none: "No request has waited",
    lines: { wait_p50_s: ["p50", "good"], wait_p95_s: ["p95", "info"], wait_p99_s: ["p99", "other"] },
    yaxis: { ticksuffix: " s" },
  },
  {
    title: "Throughput",
    about: "Each second, with requests on the right",
    none: "No request has finished",
    lines: { tokens_per_s: ["Tokens", "good"], requests_per_s: ["Requests", "info", "y2"] },
  },
  {
    title: "Turned away",
    about: "Requests",
    none: "Nothing was turned away",
    lines: { refused: ["Refused", "bad"], missed: ["Missed deadlines", "wait-fill"] },
    bars: true,
  },
];

export default {
  title: "Overview",
  spans: true,
  load: ({ query }) => get("overview", { span: spanOf(query) }),
  view(data, { query }) {
    const span = spanOf(query);
    const quiet = !data.waiting && !data.running && CHARTS.every((spec) => isBlank(spec, data.series));
    return [
      heading(
        "Overview",
        `Now, and over the last ${span}.`,
        spanChoices(query),
        exportButton("overview", rows(data.series)),
      ),
      warnings(data.warnings),
      figures(data, span),
      quiet
        ? card({}, firstSteps(span))
        : h(
            ".pair",
            CHARTS.map((spec) => history(spec, data, span)),
          ),
      backends(data.backends),
      engines(data.engines),
    ];
  },
};

function figures({ waiting, running, jobs_waiting, jobs_running, recent, total }, span) {
  const split = (all, jobs) => `${counted(all - jobs, "request")}, ${counted(jobs, "job")}`;
  return stats(
    stat("Waiting", count(waiting), split(waiting, jobs_waiting)),
    stat("Running", count(running), split(running, jobs_running)),
    stat(
      "Median wait",
      duration(total.wait_p50_s),
      `p95 ${duration(total.wait_p95_s)} · p99 ${duration(total.wait_p99_s)}`,
    ),
    stat(
      "Tokens a second",
      compact(recent.tokens_per_s),
      `${compact(recent.requests_per_s * 60)} requests a minute`,
    ),
    stat("Refused", count(total.refused), `in the last ${span}`, total.refused && "bad"),
    stat("Missed deadlines", count(total.missed), `in the last ${span}`, total.missed && "wait"),
  );
}

const isBlank = ({ lines }, series) => Object.keys(lines).every((field) => !sum(series[field]));

function history(spec, { series, total }, span) {
  const { title, lines, bars, yaxis } = spec;
  const reasons = Object.entries(total.refusals).map(([code, number]) => `${words(code)}: ${count(number)}`);
  const about = (bars && reasons.join(" · ")) || spec.about;
  if (isBlank(spec, series))
    return card({ title, about }, h("p.blank.soft", `${spec.none} in the last ${span}.`));
  const x = steps(series, series.waiting);
  const traces = Object.entries(lines).map(([field, [name, tone, axis]]) => ({
    name,
    x,
    y: series[field],
    yaxis: axis,
    hovertemplate: "%{y:,.2~f}",
    ...(bars
      ? { type: "bar", marker: { color: colour(tone) } }
      : line(series[field], colour(tone), axis ? "dot" : "solid")),
  }));
  const yaxis2 = {
    overlaying: "y",
    side: "right",
    rangemode: "tozero",
    showgrid: false,
    zeroline: false,
    fixedrange: true,
    automargin: true,
    nticks: 5,
    tickmode: "auto",
    ticklabelstandoff: 6,
    tickfont: { color: colour("info") },
  };
  const aside = legend(Object.values(lines).map(([name, tone]) => ({ name, tone })));
  const xaxis = inUse(series, [
    series.running,
    series.requests_per_s,
    series.waiting,
    series.refused,
    series.missed,
  ]);
  const layout = { xaxis, yaxis: { rangemode: "tozero", ...yaxis }, yaxis2 };
  return card({ title, about, aside }, chart(`${title}, over the last ${span}`, traces, layout));
}

/** A value with no neighbour makes no line, so it gets a dot. */
function line(values, color, dash) {
  const size = values.map((_, index) => (values[index - 1] == null && values[index + 1] == null ? 6 : 0));
  return {
    mode: "lines+markers",
    line: { color, dash, width: 2 },
    marker: { color, size, opacity: 1, line: { width: 0 } },
  };
}

function firstSteps(span) {
  const base = new URL(location.pathname.includes("/u/") ? "v1" : "u/NAME/v1", location.href);
  return empty(
    `No traffic in the last ${span}`,
    "Give a client ",
    h("code", base.href),
    " as its base URL, or queue a job with `yourturn run -- COMMAND`.",
  );
}

function rows({ start, step_s, ...columns }) {
  return steps({ start, step_s }, columns.waiting).map((time, index) => ({
    time: time.toISOString(),
    ...Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[index]])),
  }));
}
