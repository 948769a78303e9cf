// The frame round the pages. A page has a `title`, a `load(route)` and a `view(data, route)`.

import { signIn } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { clock } from "./lib/format.js";
import { isLive, isOffline, refresh, start, startOver, state, toast } from "./lib/live.js";
import { route } from "./lib/route.js";
import { onSystemTheme, theme } from "./lib/theme.js";
import fairness from "./pages/fairness.js";
import forecasts from "./pages/forecasts.js";
import gpus from "./pages/gpus.js";
import line from "./pages/line.js";
import overview from "./pages/overview.js";
import signInPage from "./pages/sign-in.js";
import ticket from "./pages/ticket.js";
import { dropUnusedCharts } from "./parts/chart.js";
import { header } from "./parts/header.js";
import { dropUnusedLogs } from "./parts/log.js";
import { card, empty, notice } from "./parts/widgets.js";

const TABS = new Map(Object.entries({ overview, line, fairness, gpus, forecasts }));
const PAGES = new Map([...TABS, ["ticket", ticket], ["sign-in", signInPage]]);
const NO_PAGE = {
  title: "Not found",
  view: () => card({}, empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"))),
};

let shownPath;

const wanted = () => PAGES.get(route().name) ?? NO_PAGE;
const focusPage = () => document.querySelector("main").focus({ preventScroll: true });

function draw() {
  if (route().path !== shownPath) return; // The data is another page's, and navigate() is about to run.
  const page = state.me?.may_read === false ? signInPage : wanted();
  document.documentElement.dataset.theme = theme();
  const headline = state.data && !document.hidden && page.headline?.(state.data); // Hidden, it would go stale.
  document.title = `${headline || page.title} · yourturn`;
  render(document.getElementById("app"), [
    h("button.skip", { onclick: focusPage }, "Skip to the page"),
    header(TABS),
    h("main", { tabindex: -1, class: state.error && state.data && "stale" }, trouble(page), body(page)),
    h(".toast", { role: "status" }, state.toast),
  ]);
  dropUnusedCharts();
  dropUnusedLogs();
}

function body(page) {
  if (page.missing && state.error?.status === 404) return page.missing(route());
  if (state.me && (state.data || !page.load)) return [page.view(state.data, route())];
  return !state.error && h("p.soft", "Loading…");
}

function trouble(page) {
  const { error, data, loadedAt, paused } = state;
  if (!error || error.status === 401 || (page.missing && error.status === 404)) return null;
  if (!isOffline())
    return notice("bad", error.message, " ", h("a", { href: `#/${route().path}` }, "Start again"));
  const next = paused ? "Resume to try again." : "Trying again…";
  return notice(
    "bad",
    `The server is not answering. ${data ? `This is how things stood at ${clock(loadedAt)}.` : ""} ${next}`,
  );
}

async function navigate() {
  const secret = location.hash.match(/^#sign-in=(.*)/)?.[1];
  if (secret !== undefined) return followLink(secret);
  const before = shownPath;
  shownPath = route().path;
  if (shownPath !== before) Object.assign(state, { data: null, error: null });
  draw();
  if (shownPath !== before && before !== undefined) {
    scrollTo(0, 0);
    focusPage();
  }
  await refresh();
}

async function followLink(secret) {
  history.replaceState(null, "", "#/");
  shownPath = route().path;
  const failure = await signIn({ secret }).catch((error) => error);
  state.signInNote = failure?.message ?? "";
  await startOver();
  if (failure && state.me?.may_read) toast(failure.message);
}

start({ page: wanted, draw });
onSystemTheme(draw);
addEventListener("hashchange", navigate);
setInterval(() => wanted().ticks && isLive() && !state.error && draw(), 1000);
navigate();
