// A job's output, followed live. After a pause or a lost connection it goes on from the byte it had reached.

import { send, ticketPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isLive } from "../lib/live.js";

const KEPT = 200_000; // Characters.
const RETRY_MS = 2000;
const ESCAPES = /\x1b\[[0-9;?]*[A-Za-z]/g;
const followers = new Map();

export function log(id, ended, { reveal = false } = {}) {
  const draw = (element) => {
    if (!followers.has(element)) {
      followers.set(element, new Follower(element, id));
      if (reveal) requestAnimationFrame(() => element.scrollIntoView({ block: "center" }));
    }
    followers.get(element).update(ended);
  };
  return h("pre.log", {
    key: id,
    tabindex: 0,
    role: "log",
    "aria-live": "off",
    "aria-label": `Output of job ${id}`,
    draw,
  });
}

export function dropUnusedLogs() {
  for (const [element, follower] of followers) {
    if (element.isConnected) continue;
    follower.stop();
    followers.delete(element);
  }
}

/** As a terminal would show it: a progress bar that rewrites its line appears once. */
const tidy = (text) =>
  text
    .replace(ESCAPES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

class Follower {
  #decoder = new TextDecoder();
  #text = "";
  #offset = 0;
  #skipped = false;
  #retryAt = 0;
  #complete = false;
  #reading = null;
  #frame = null;

  constructor(element, id) {
    Object.assign(this, { element, id });
  }

  update(ended) {
    this.#complete &&= ended; // A job that has ended may be retried.
    if (!isLive() && this.#offset) this.stop();
    else if (!this.#reading && !this.#complete && Date.now() >= this.#retryAt) this.#read(ended);
  }

  stop() {
    this.#reading?.abort();
  }

  async #read(ended) {
    const { signal } = (this.#reading = new AbortController());
    try {
      const query = { follow: 1, offset: this.#offset, tail: KEPT };
      const response = await send("GET", `${ticketPath(this.id)}/log`, { query, signal });
      const from = Number(response.headers.get("X-Log-Offset"));
      if (from > this.#offset) [this.#offset, this.#text, this.#skipped] = [from, "", true];
      const reader = response.body.getReader();
      for (let chunk; (chunk = (await reader.read()).value);) this.#add(chunk);
      this.#complete = ended;
    } catch (error) {
      if (error.status) this.element.dataset.note = error.message;
      this.#complete = ended && Boolean(error.status);
    }
    this.#retryAt = signal.aborted ? 0 : Date.now() + RETRY_MS;
    this.#reading = null;
  }

  #add(bytes) {
    this.#offset += bytes.length;
    this.#text = (this.#text + this.#decoder.decode(bytes, { stream: true })).slice(-KEPT);
    this.#frame ??= requestAnimationFrame(() => this.#show());
  }

  #show() {
    const { element } = this;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 24;
    const partial = this.#skipped || this.#text.length === KEPT;
    const cut = partial ? `… \`yourturn logs ${this.id}\` has the earlier output.\n` : "";
    const [text, shown] = [cut + tidy(this.#text), element.textContent];
    if (text.startsWith(shown))
      element.append(text.slice(shown.length)); // This keeps a selection.
    else element.textContent = text;
    element.normalize();
    if (atEnd) element.scrollTop = element.scrollHeight;
    this.#frame = null;
  }
}
