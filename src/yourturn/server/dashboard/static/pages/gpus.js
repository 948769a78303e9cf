import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, counted, duration, gib, percent, words } from "../lib/format.js";
import { state } from "../lib/live.js";
import { ticketLink, withFilters } from "../lib/route.js";
import { log } from "../parts/log.js";
import { hasEnded } from "../parts/tickets.js";
import {
  badge,
  card,
  empty,
  exportButton,
  heading,
  legend,
  meter,
  notice,
  prose,
  spanChoices,
  spanOf,
  toned,
  toneOf,
  warnings,
} from "../parts/widgets.js";

const STRETCHES = { waiting: "wait-fill", running: "good", preempted: "other", held: "soft" };
const SHORTEST_S = 300;

export default {
  title: "GPUs and jobs",
  spans: true,
  load: ({ query }) => get("gpus", { span: spanOf(query) }),
  view(data, { query }) {
    const { cards, timeline: jobs } = data;
    const free = cards.filter(({ card }) => card.state === "free").length;
    const followed = jobs.find(({ id }) => id && id === query.log);
    const noCards = empty(
      "This server has no GPUs",
      "`yourturn doctor` says why, and `yourturn serve --fake-gpus 4` pretends some.",
    );
    return [
      heading(
        "GPUs and jobs",
        `${counted(cards.length, "card")}, ${free} free.`,
        spanChoices(query),
        exportButton("jobs", exported(jobs)),
      ),
      warnings(data.warnings),
      cards.length
        ? h(
            ".cards",
            cards.map((report) => gpu(report, data.at)),
          )
        : card({}, noCards),
      followed && output(followed),
      timeline(data, spanOf(query)),
    ];
  },
};

function gpu({ card: gpu, holders, findings, utilization }, now) {
  const { memory_used_mib: used, memory_total_mib: total, memory_booked_mib: booked } = gpu;
  const reading = (label, value) => h("p.reading.small", h("span.soft", label), value);
  return card(
    {
      key: gpu.id,
      title: `GPU ${gpu.index}`,
      about: gpu.fake ? "Simulated" : gpu.type,
      aside: badge(toneOf(gpu.state), words(gpu.state)),
    },
    h(
      ".inside",
      reading(used == null ? "Memory booked" : "Memory used", `${gib(used ?? booked ?? 0)} of ${gib(total)}`),
      meter((used ?? booked) / total, {
        tone: "info",
        mark: used != null && booked < total && booked ? booked / total : null,
      }),
      reading("Activity", gpu.utilization == null ? "not measured" : percent(gpu.utilization / 100)),
      utilization.some((busy) => busy != null) && spark(utilization),
      h(
        "ul.holders",
        holders.map((job) => holder(job, now)),
        !holders.length && h("li.soft", "No job holds it."),
      ),
      gpu.detail && h("p.soft.small", prose(gpu.detail)),
      findings.map(({ message, fix }) => notice("wait-fill", prose(message), fix && [" ", prose(fix)])),
    ),
  );
}

function spark(samples) {
  const points = samples.map((busy, index) => `H${index}V${100 - (busy ?? 0)}`).join("");
  const viewBox = `0 0 ${samples.length || 1} 100`;
  return h(
    "svg.spark",
    { viewBox, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path", { d: `M0 100${points}H${samples.length}V100z` }),
  );
}

function jobName({ id, name, engine }) {
  const label = h("bdi", engine ?? name ?? (id ? `Job ${id}` : "A job"));
  return id ? h("a", { href: ticketLink(id) }, label) : label;
}

function holder(job, now) {
  const facts = [
    job.user,
    job.booked_mib && `${gib(job.booked_mib)} booked`,
    duration(Math.max(1, now - job.since)),
  ];
  return h("li", { key: job.id }, jobName(job), h("p.soft.small", facts.filter(Boolean).join(" · ")));
}

function output(job) {
  const aside = h("a.button", { href: withFilters({ log: "" }) }, "Close");
  return card(
    { title: `Output of job ${job.id}`, about: job.name, aside },
    log(job.id, hasEnded(job), { reveal: true }),
  );
}

/** The axis begins with the first job, so that a young timeline is not a sliver. */
function timeline({ timeline: jobs, start, at }, span) {
  if (!jobs.length) {
    const title = state.me.sees_all ? `No jobs in the last ${span}` : `You had no jobs in the last ${span}`;
    return card({ title: "Timeline" }, empty(title, "Queue one with `yourturn run --gpus 1 -- COMMAND`."));
  }
  const first = Math.min(at - SHORTEST_S, ...jobs.map(({ stretches }) => stretches[0]?.start ?? at));
  const from = Math.max(start, first);
  const place = (time) => `${(100 * (Math.max(from, time) - from)) / (at - from)}%`;
  const said = ({ state, start, end }) => `${words(state)} for ${duration(Math.max(0, (end ?? at) - start))}`;
  const bar = (stretch) => {
    const [left, right] = [place(stretch.start), `calc(100% - ${place(stretch.end ?? at)})`];
    return h("i", {
      title: said(stretch),
      style: toned(STRETCHES[stretch.state] ?? "soft", { left, right }),
    });
  };
  const row = (job) =>
    h(
      "li",
      { key: job.id },
      h("p", jobName(job), h("span.soft.small", " ", h("bdi", job.user), ` · ${counted(job.gpus, "GPU")}`)),
      h(".track", { role: "img", "aria-label": job.stretches.map(said).join(", ") }, job.stretches.map(bar)),
      badge(toneOf(job.state), words(job.state)),
      job.id && job.stretches.some(({ state }) => state === "running")
        ? h("a", { href: withFilters({ log: job.id }), "aria-label": `Log of job ${job.id}` }, "Log")
        : h("span"),
    );
  const ticks = [from, (from + at) / 2].map((time) => h("span", clock(time * 1000)));
  const aside = legend(Object.entries(STRETCHES).map(([name, tone]) => ({ name: words(name), tone })));
  return card(
    { title: "Timeline", aside },
    h(
      "ul.timeline",
      h("li.axis.soft.small", { "aria-hidden": "true" }, h("div", ticks, h("span", "now"))),
      jobs.toReversed().map(row),
    ),
  );
}

function exported(jobs) {
  const iso = (time) => time && new Date(time * 1000).toISOString();
  return jobs.flatMap(({ id, name, user, tier, gpus, stretches }) =>
    stretches.map(({ state, start, end }) => ({
      id,
      name,
      user,
      tier,
      gpus,
      state,
      start: iso(start),
      end: iso(end),
    })),
  );
}
