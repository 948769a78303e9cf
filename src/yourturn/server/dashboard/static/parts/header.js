import { signOut } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isOffline, redraw, startOver, state, togglePause } from "../lib/live.js";
import { link, route } from "../lib/route.js";
import { theme, toggleTheme } from "../lib/theme.js";
import { badge } from "./widgets.js";

const BEHIND_S = 4;
const ICONS = {
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3l8 5-8 5z",
  moon: "M13.5 9.5a5.8 5.8 0 1 1-7-7 4.9 4.9 0 0 0 7 7z",
  sun: "M8 5.3a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M8 1v1M8 14v1M1 8h1M14 8h1M3 3l.8.8M12.2 12.2l.8.8M3 13l.8-.8M12.2 3.8l.8-.8",
};

export function header(tabs) {
  const mayRead = state.me?.may_read !== false;
  const { name, query } = route();
  const tab = ([path, page]) =>
    h(
      "a",
      { href: link(path, { span: page.spans && query.span }), "aria-current": path === name && "page" },
      page.title,
    );
  return h(
    "header.top",
    h(
      "div",
      h(
        "a.brand",
        { href: "#/" },
        h("img", { src: "dashboard/icon.svg", alt: "", width: 24, height: 24 }),
        "yourturn",
      ),
      mayRead && h("nav", { "aria-label": "Pages" }, [...tabs].map(tab)),
      h(".tools", mayRead && pulse(), themeButton(), mayRead && account(state.me)),
    ),
  );
}

function iconButton(icon, label, onclick) {
  const drawing = h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("path", { d: ICONS[icon] }),
  );
  return h("button.quiet", { onclick, title: label, "aria-label": label }, drawing);
}

function pulse() {
  const [tone, label, why] = state.paused
    ? ["wait", "Paused"]
    : isOffline()
      ? ["bad", "Reconnecting"]
      : state.data?.age_s >= BEHIND_S
        ? ["wait", `${Math.round(state.data.age_s)} s old`, "The server is busy, so it renews this less often."]
        : ["good", "Live"];
  return [
    h("span", { role: "status", title: why, "aria-live": why && "off" }, badge(tone, label)),
    state.paused
      ? iconButton("play", "Resume updates", togglePause)
      : iconButton("pause", "Pause updates", togglePause),
  ];
}

function themeButton() {
  const [icon, label] = theme() === "dark" ? ["sun", "Use the light theme"] : ["moon", "Use the dark theme"];
  return iconButton(icon, label, () => {
    toggleTheme();
    redraw();
  });
}

function account(me) {
  if (!me) return null;
  if (!me.via) return h("a.button", { href: "#/sign-in" }, "Sign in");
  return [
    h("span.who.soft", { title: me.user }, me.user, me.admin && " · admin"),
    h("button.quiet", { onclick: () => signOut().then(startOver, startOver) }, "Sign out"),
  ];
}
