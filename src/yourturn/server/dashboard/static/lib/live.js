// What is on show, and the one loop that keeps it fresh. It asks only for the page in view, one call at a
// time, and for nothing while paused or hidden.

import { get, Refused, Unreachable } from "./api.js";
import { route } from "./route.js";
import { recall, remember } from "./storage.js";

const EVERY_MS = 2000;
const LONGEST_RETRY_MS = 10_000;
const STATUS_EVERY_MS = 20_000;
const TOAST_MS = 6000;

export const state = {
  me: null,
  data: null,
  loadedAt: 0,
  error: null,
  paused: false,
  toast: "",
  signInNote: "",
};

let app, timer, toastTimer, status;
let turn = 0;
let failures = 0;

export const redraw = () => app.draw();
export const isLive = () => !state.paused && !document.hidden;
export const isOffline = () => state.error instanceof Unreachable;

export function start(pageAndDraw) {
  app = pageAndDraw;
  document.addEventListener("visibilitychange", () => (isLive() ? refresh() : redraw()));
  addEventListener("storage", ({ key }) => key === "yourturn.session" && startOver());
}

export async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const page = app.page();
  try {
    const me = state.me ?? (await get("me"));
    const data = me.may_read && page.load ? await page.load(route()) : null;
    if (mine !== turn) return;
    Object.assign(state, { me, data, loadedAt: Date.now(), error: null });
    failures = 0;
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401 && recall("session")) return endSession();
    if (!(error instanceof Refused || error instanceof Unreachable)) reportError(error);
    if (error.status === 404 || error.status === 401) state.data = null;
    // The server may come back with other settings.
    if (isOffline() || error.status === 401) state.me = await get("me").catch(() => state.me);
    if (mine !== turn) return;
    state.error = error;
    failures += 1;
  }
  const usual = page.everyMs ?? EVERY_MS;
  const delay = failures ? Math.min(1000 * 1.5 ** failures, LONGEST_RETRY_MS) : usual;
  timer = setTimeout(() => isLive() && refresh(), delay);
  redraw();
}

function endSession() {
  remember("session", null);
  state.signInNote = "Your session has ended. Sign in again.";
  toast(state.signInNote);
  return startOver();
}

/** Forgets all that was read as someone else. */
export function startOver() {
  Object.assign(state, { me: null, data: null, error: null });
  status = null;
  redraw();
  return refresh();
}

export function togglePause() {
  state.paused = !state.paused;
  if (!state.paused) refresh();
  else if (state.data) turn += 1; // An answer that is on its way must not move the page.
  redraw();
}

/** The status, for what changes slowly: the tiers, and who has boosts left. */
export async function slowStatus() {
  if (!status || Date.now() - status.at > STATUS_EVERY_MS)
    status = { ...(await get("status")), at: Date.now() };
  return status;
}

export function refreshAll() {
  status = null;
  return refresh();
}

export function toast(message) {
  state.toast = message;
  clearTimeout(toastTimer);
  if (message) toastTimer = setTimeout(toast, TOAST_MS, "");
  redraw();
}
