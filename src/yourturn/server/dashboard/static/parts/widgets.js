// The pieces that pages are made of. A tone is the name of a colour: good, wait, bad, info, other or soft.

import { saveCsv } from "../lib/csv.js";
import { h } from "../lib/dom.js";
import { filter } from "../lib/route.js";

const TONES = {
  good: ["ready", "running", "done", "busy", "shared"],
  wait: ["waiting", "loading", "draining", "stopping", "foreign"],
  bad: ["down", "stalled", "unhealthy", "failed", "expired"],
  other: ["preempted"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "soft";
export const toned = (tone, style) => ({ "--tone": `var(--${tone})`, ...style });
export const badge = (tone, label) => h("span.badge", { style: toned(tone) }, label);

/** The server's messages mark commands with backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, about, ...tools) =>
  h(".heading", h("div", h("h1", title), h("p.soft", about)), h(".row", tools));

export const card = ({ title, about, aside, key }, ...body) =>
  h(
    "section.card",
    { key, "aria-label": title },
    title && h("header", h("div", h("h2", title), about && h("p.soft.small", about)), aside),
    body,
  );

export const empty = (title, ...next) =>
  h(
    ".empty",
    h("h3", title),
    h(
      "p.soft",
      next.map((part) => (typeof part === "string" ? prose(part) : part)),
    ),
  );

export const notice = (tone, ...text) =>
  h("p.notice", { style: toned(tone), role: tone === "bad" && "alert" }, text);

export const warnings = (texts) => texts.map((text) => notice("wait-fill", prose(text)));

export const stats = (...tiles) => h("dl.stats", tiles);

export const stat = (label, value, note, tone = "ink") =>
  h(
    "div",
    h("dt.soft", label),
    h("dd.value", { style: toned(tone || "ink") }, value),
    h("dd.soft.small", note),
  );

const width = (share) => `${100 * Math.min(1, Math.max(0, share || 0))}%`;

/** It repeats figures that stand beside it, so a screen reader skips it. */
export const meter = (share, { tone = "good", mark } = {}) =>
  h(
    ".meter",
    { "aria-hidden": "true" },
    h("i", { style: toned(tone, { width: width(share) }) }),
    mark != null && h("b", { style: { left: width(mark) } }),
  );

export const legend = (entries) =>
  h(
    "ul.legend",
    entries.map(({ name, tone }) => h("li", { style: toned(tone) }, h("bdi", name))),
  );

/** `columns` maps a heading to its cell. On a phone each row becomes a block, with the headings inside it. */
export function table(name, columns, rows, keyOf = () => undefined) {
  const entries = Object.entries(columns).filter(([, cell]) => cell);
  const kind = (label) => label.toLowerCase().replaceAll(" ", "-");
  const cells = (row) =>
    entries.map(([label, cell]) => h("td", { class: kind(label), "data-label": label }, cell(row)));
  return h(
    "table",
    { class: name },
    h(
      "thead",
      h(
        "tr",
        entries.map(([label]) => h("th", { scope: "col", class: kind(label) }, h("span", label))),
      ),
    ),
    h(
      "tbody",
      rows.map((row) => h("tr", { key: keyOf(row) }, cells(row))),
    ),
  );
}

/** A few choices for one filter in the URL. */
export function choices(label, name, options, current) {
  const option = ([value, text]) =>
    h(
      "button",
      { "aria-pressed": String(value === current), onclick: () => filter({ [name]: value }) },
      text,
    );
  return h(".choices", { role: "group", "aria-label": label }, Object.entries(options).map(option));
}

export const spanOf = (query) => (query.span === "day" ? "day" : "hour");
export const spanChoices = (query) => choices("Period", "span", { hour: "Hour", day: "Day" }, spanOf(query));

export const exportButton = (name, rows) =>
  h("button", { disabled: !rows.length, onclick: () => saveCsv(name, rows) }, "Export CSV");
