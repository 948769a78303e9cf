// Plotly reads tags and $maths$ in its labels, and names come from the trace.
function label(name) {
  const letters = [...name];
  const short = letters.length > 24 ? letters.slice(0, 23).join("") + "…" : name;
  return short.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function drawWaits() {
  const shown = runs[0].users;
  const drawn = (seconds) => (seconds === null ? null : Math.max(seconds, shortestWaitS));
  const all = runs.flatMap((run) => run.users.flatMap((user) => [user.p50_wait_s, user.p95_wait_s].map(drawn)));
  const isWide = Math.max(...all) > 3000 * Math.min(...all.filter(Boolean));
  const traces = runs.flatMap((run, index) => {
    const rows = run.users.map((_, row) => row + (0.6 * (index + 0.5)) / runs.length - 0.3);
    const color = colourOf(run);
    const common = { name: run.label, legendgroup: run.label, showlegend: false };
    const dots = (field, what, symbol) => ({
      ...common, mode: "markers", x: run.users.map((user) => drawn(user[field])), y: rows,
      customdata: run.users.map((user) => user[field]),
      text: run.users.map((user) => label(user.user)), marker: { color, symbol, size: 8 },
      hovertemplate: `%{text}<br>${what} %{customdata:,.3~r} s`,
    });
    const span = {
      ...common, mode: "lines", hoverinfo: "skip", line: { color, width: 2 }, opacity: 0.5,
      x: run.users.flatMap((user) => [user.p50_wait_s, user.p95_wait_s, null].map(drawn)),
      y: rows.flatMap((row) => [row, row, null]),
    };
    return [span, dots("p50_wait_s", "p50", "circle-open"), { ...dots("p95_wait_s", "p95", "circle"), showlegend: true }];
  });
  draw("waits", traces, {
    height: 100 + shown.length * (8 + 8 * Math.max(2, runs.length)),
    xaxis: axis({
      type: "log", dtick: isWide ? 1 : "D2", minorloglabels: "complete", tickformat: ",~r", title: { text: "seconds" },
    }),
    yaxis: axis({
      range: [shown.length - 0.5, -0.5], showgrid: false, fixedrange: true,
      tickvals: shown.map((_, row) => row),
      ticktext: shown.map((user) => `${label(user.user)} (${user.count.toLocaleString("en")}) `),
    }),
    shapes: shown.flatMap((_, row) => (row % 2 ? [] : [{
      type: "rect", layer: "below", xref: "paper", x0: 0, x1: 1, y0: row - 0.5, y1: row + 0.5,
      fillcolor: theme("--page"), line: { width: 0 },
    }])),
  });
  const some = shown.length < users ? `${shown.length} of ${users.toLocaleString("en")} users, busiest` : "Busiest";
  document.getElementById("shown").textContent = some;
}

function drawShares() {
  const names = [...busiest.map(label), ...(users > busiest.length ? ["everyone else"] : [])];
  const traces = runs.flatMap((run, index) => names.map((name, column) => ({
    name, legendgroup: `user ${column}`, showlegend: index === 0, yaxis: `y${index + 1}`,
    x: times(run), y: run.curves.service[column], mode: "lines", line: { width: 0, color: COLOURS[column] ?? GREY },
    stackgroup: run.label, groupnorm: "percent", fillcolor: COLOURS[column] ?? GREY,
  })));
  const rows = Object.fromEntries(runs.map((run, index) => [`yaxis${index + 1}`, axis({
    domain: [1 - (index + 0.9) / runs.length, 1 - index / runs.length], title: { text: run.label },
    range: [0, 100], dtick: 50, ticksuffix: "%", hoverformat: ".0f", fixedrange: true,
  })]));
  draw("shares", traces, {
    height: 90 + 170 * runs.length, hovermode: "x unified", xaxis: { ...timeAxis(), anchor: `y${runs.length}` }, ...rows,
  });
}

keepDrawn(() => {
  drawWaits();
  drawOverTime("depth", "waiting");
  drawOverTime("throughput", "throughput");
  drawShares();
});
