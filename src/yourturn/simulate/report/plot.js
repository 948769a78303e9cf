"use strict";

const { runs, busiest, users, shortestWaitS } = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#2f7ed8", "#e69f00", "#1fa67a", "#cc79a7", "#8a6fd1", "#56b4e9", "#d55e00"];
const GREY = "#98a1b0";
const queued = runs.filter((run) => !run.is_baseline);
const colourOf = (run) => (run.is_baseline ? GREY : COLOURS[queued.indexOf(run) % COLOURS.length]);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

const endS = Math.max(...runs.map((run) => run.curves.times_s.at(-1)));
const UNITS = [[86400, "days", 4], [3600, "hours", 3], [60, "minutes", 5]];
const [unitS, unit] = UNITS.find(([length, , fewest]) => endS > fewest * length) ?? [1, "seconds"];
const times = (run) => run.curves.times_s.map((seconds) => seconds / unitS);
const axis = (more) => ({ gridcolor: theme("--rule"), zeroline: false, automargin: true, ...more });
const timeAxis = () => axis({ title: { text: unit }, range: [0, endS / unitS], hoverformat: ".1f" });

function draw(id, traces, layout) {
  Plotly.react(id, traces, {
    height: 300,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    paper_bgcolor: theme("--card"),
    plot_bgcolor: theme("--card"),
    font: { family: "system-ui, sans-serif", size: 12, color: theme("--ink") },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...layout,
  }, { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] });
}

function drawOverTime(id, field) {
  const traces = runs.map((run) => ({
    name: run.label, mode: "lines", x: times(run), y: run.curves[field],
    line: { color: colourOf(run), width: run.is_baseline ? 4 : 1.75 },  // Others often lie on top of it.
  }));
  draw(id, traces, {
    hovermode: "x unified", xaxis: timeAxis(), yaxis: axis({ rangemode: "tozero", hoverformat: ",.1~f" }),
  });
}

function keepDrawn(drawAll) {
  drawAll();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
}
