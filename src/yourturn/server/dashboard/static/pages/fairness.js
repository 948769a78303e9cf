import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count, percent, sum } from "../lib/format.js";
import { state } from "../lib/live.js";
import { link } from "../lib/route.js";
import { chart, colour, inUse, plain, steps } from "../parts/chart.js";
import {
  card,
  choices,
  empty,
  exportButton,
  heading,
  legend,
  meter,
  spanChoices,
  spanOf,
  table,
  toned,
} from "../parts/widgets.js";

const TONES = ["good", "info", "wait-fill", "other", "rose"];
const RESOURCES = {
  requests: { unit: "Weighted tokens", per: 1, next: "Shares appear once a request has finished." },
  gpus: { unit: "GPU-minutes", per: 60, next: "Queue a job with `yourturn run -- COMMAND`." },
};

export default {
  title: "Fairness",
  spans: true,
  everyMs: 4000,
  load: ({ query }) => get("fairness", { span: spanOf(query) }),
  view(data, { query }) {
    const usual = data.requests.users.length || !data.gpus.users.length ? "requests" : "gpus";
    const of = Object.hasOwn(RESOURCES, query.of) ? query.of : usual;
    const [{ users, teams }, resource, span] = [data[of], RESOURCES[of], spanOf(query)];
    const by = teams.length && query.by === "teams" ? "teams" : "users";
    const charted = leaders(data[of][by]);
    return [
      heading(
        "Fairness",
        `Who used what in the last ${span}, against what their weight entitles them to.`,
        choices("Resource", "of", { requests: "Requests", gpus: "GPUs" }, of),
        spanChoices(query),
        exportButton(`fairness-${of}`, exported(data[of])),
      ),
      !users.length && card({}, empty(`No use in the last ${span}`, resource.next)),
      teams.length > 0 && shares("Team", teams, resource, by === "teams" ? charted : []),
      users.length > 0 && [
        shares("User", users, resource, by === "users" ? charted : []),
        card(
          {
            title: "Use over time",
            about: `${resource.unit} in each ${data.step_s === 60 ? "minute" : `${data.step_s / 60} minutes`}`,
            aside: teams.length > 0 && choices("Divided by", "by", { users: "Users", teams: "Teams" }, by),
          },
          chart(
            "Use over time",
            charted.map((part) => bars(part, data, resource)),
            {
              xaxis: inUse(
                data,
                charted.map(({ series }) => series),
              ),
            },
          ),
          legend(charted),
        ),
      ],
    ];
  },
};

/** The heaviest few and the sum of the rest. Colours go by name, so they stay put when two change places. */
function leaders(portions) {
  const first = portions.filter(({ name }) => name !== null).slice(0, TONES.length);
  const rest = portions.filter((portion) => !first.includes(portion));
  const names = first.map(({ name }) => name).sort();
  const parts = first.map(({ name, series }) => ({ name, series, tone: TONES[names.indexOf(name)] }));
  if (!rest.length) return parts;
  const series = rest[0].series.map((_, step) => sum(rest.map((portion) => portion.series[step])));
  return [...parts, { name: "Everyone else", series, tone: "soft" }];
}

function bars({ name, series, tone }, period, { per }) {
  const y = series.map((used) => used / per);
  return {
    type: "bar",
    name: plain(name),
    x: steps(period, y),
    y,
    marker: { color: colour(tone) },
    hovertemplate: "%{y:,.1~f}",
  };
}

function shares(kind, portions, { unit, per }, charted) {
  const tone = (portion) => charted.find(({ name }) => name === portion.name)?.tone ?? "soft";
  const linked = (name) => kind === "User" && state.me.sees_all && { href: link("line", { user: name }) };
  const columns = {
    [kind]: ({ name, team }) => [
      name === null
        ? h("span.soft", "Everyone else")
        : h(linked(name) ? "a" : "strong", linked(name) || {}, h("bdi", name)),
      team && team !== name && h("span.soft.small", ` · ${team}`),
    ],
    Share: (portion) => meter(portion.share, { tone: tone(portion), mark: portion.entitled }),
    Used: ({ share }) => h("strong", percent(share)),
    Entitled: ({ entitled }) => percent(entitled),
    [unit]: ({ used }) => compact(used / per),
    Waiting: ({ waiting }) =>
      h("span", { style: toned(waiting ? "ink" : "soft", { color: "var(--tone)" }) }, count(waiting)),
  };
  const about = "The mark is the entitlement. What others leave unused, anyone may take.";
  return card(
    { title: `${kind}s`, about },
    table("shares", columns, portions, ({ name }) => name),
  );
}

function exported({ unit, teams, users }) {
  const row =
    (kind) =>
    ({ name, team, weight, used, share, entitled, waiting, running }) => ({
      kind,
      name,
      team,
      weight,
      unit,
      used,
      share,
      entitled,
      waiting,
      running,
    });
  return [...teams.map(row("team")), ...users.map(row("user"))];
}
