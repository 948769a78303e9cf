import { h } from "../lib/dom.js";
import { count, duration, percent, UNKNOWN, words } from "../lib/format.js";
import { ticketLink } from "../lib/route.js";
import { badge, card, empty, meter, prose, table, toneOf } from "./widgets.js";

const named = (name, note, detail) => [
  h("strong", name),
  h("p.soft.small", note),
  detail && h("p.small", prose(detail)),
];

export function backends(all) {
  const shown = all.filter(({ state }) => state !== "stopped");
  if (all.length && !shown.length) return null; // Managed engines, all asleep.
  const columns = {
    Backend: (backend) =>
      named(
        backend.url,
        [backend.engine, backend.models.join(", ")].filter(Boolean).join(" · "),
        backend.detail,
      ),
    State: ({ state }) => badge(toneOf(state), words(state)),
    Window: ({ in_flight, window, signal }) => [
      h(
        "p",
        `${count(in_flight)} of ${count(window)} in use `,
        h("span.soft.small", `· ${signal.replaceAll("_", " ")}`),
      ),
      meter(in_flight / window),
    ],
    "Engine queue": ({ engine_waiting }) => count(engine_waiting),
    "KV cache": ({ kv_usage }) => percent(kv_usage),
  };
  const none = empty("No backend yet", "Put yourturn in front of an engine: `yourturn serve --backend URL`");
  return card(
    { title: "Backends" },
    shown.length ? table("backends", columns, shown, ({ url }) => url) : none,
  );
}

export function engines(all) {
  const columns = {
    Engine: ({ name, models, detail }) => named(name, models.slice(1).join(", "), detail),
    Replicas: (engine) => h(".row", replicas(engine)),
    Wanted: ({ wanted, min, max }) => [wanted, h("span.soft.small", ` · from ${min} to ${max}`)],
    "Loads in": ({ load_s }) => duration(load_s),
    Log: ({ job }) => (job ? h("a", { href: ticketLink(job) }, `Job ${job}`) : UNKNOWN),
  };
  return (
    all.length > 0 &&
    card(
      { title: "Managed engines" },
      table("engines", columns, all, ({ name }) => name),
    )
  );
}

function replicas(engine) {
  const states = ["ready", "loading", "waiting", "leaving"].filter((state) => engine[state]);
  if (!states.length) return badge("soft", "Stopped");
  return states.map((state) => badge(toneOf(state), `${engine[state]} ${state}`));
}
