// Charts, drawn by plotly.js. It is large, so it is fetched when the first chart is on show.

import { h } from "../lib/dom.js";
import { theme } from "../lib/theme.js";

const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const TIME = {
  type: "date",
  tickformat: "%H:%M",
  hoverformat: "%H:%M",
  nticks: 6,
  tickangle: 0,
  showgrid: false,
};
const FEWEST_STEPS = 6;
const drawn = new Map();
let plotly;

export const colour = (tone) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`).trim();
export const steps = ({ start, step_s }, values) =>
  values.map((_, index) => new Date((start + index * step_s) * 1000));

/** A time axis that begins just before the first use, so that a new server's charts are not slivers. */
export function inUse({ start, step_s }, series) {
  const { length } = series[0];
  const first = series[0].findIndex((_, step) => series.some((values) => values[step]));
  const from = Math.max(0, Math.min(first - 1, length - FEWEST_STEPS));
  const range = [from - 0.5, length - 0.5].map((step) => new Date((start + step * step_s) * 1000));
  return { ...TIME, range };
}

/** plotly.js reads a few HTML tags in its labels. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function chart(label, traces, layout) {
  return h(".chart", { role: "img", "aria-label": label, draw: (element) => draw(element, traces, layout) });
}

async function draw(element, traces, layout) {
  const signature = JSON.stringify([theme(), traces, layout]);
  if (drawn.get(element) === signature) return;
  drawn.set(element, signature);
  try {
    await (plotly ??= load());
  } catch {
    plotly = null; // The next update tries again.
    return drawn.delete(element);
  }
  if (drawn.get(element) === signature) await Plotly.react(element, traces, themed(layout), CONFIG);
}

function load() {
  return new Promise((onload, onerror) => {
    const src = "dashboard/plotly.min.js";
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

function themed({ xaxis, yaxis, ...rest }) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("soft") };
  const axis = {
    fixedrange: true,
    automargin: true,
    zeroline: false,
    gridcolor: colour("rule"),
    ticklabelstandoff: 6,
  };
  return {
    font,
    margin: { l: 44, r: 14, t: 8, b: 26 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    dragmode: false,
    barmode: "stack",
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("rule"),
      font: { ...font, color: colour("ink") },
    },
    xaxis: { ...axis, spikethickness: 1, spikecolor: colour("soft"), ...xaxis },
    yaxis: { ...axis, rangemode: "nonnegative", nticks: 5, ...yaxis },
    ...rest,
  };
}

export function dropUnusedCharts() {
  for (const element of drawn.keys()) {
    if (element.isConnected) continue;
    drawn.delete(element);
    globalThis.Plotly?.purge(element);
  }
}
