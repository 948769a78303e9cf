// Every call to the server. Paths are relative, so a /u/NAME prefix carries over.

import { recall, remember } from "./storage.js";

const TIMEOUT_MS = 10_000;

export class Unreachable extends Error {}

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function send(method, path, { query = {}, body, bearer = recall("session"), signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  const response = await fetch(`api/v1/${path}${search && `?${search}`}`, {
    method,
    headers: {
      ...(bearer && { Authorization: `Bearer ${bearer}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: signal ?? AbortSignal.timeout(TIMEOUT_MS),
  }).catch(unreachable);
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  if (!refusal && response.status > 501) unreachable(); // A proxy answered in the server's place.
  const message = refusal?.error?.message ?? `The server answered ${response.status}. Its log says why.`;
  throw new Refused(response.status, message);
}

function unreachable() {
  throw new Unreachable("The server did not answer.");
}

export const call = async (...request) => (await send(...request)).json().catch(unreachable);
export const ticketPath = (id) => `tickets/${encodeURIComponent(id)}`;

/** A shared answer gets its `age_s`, by the server's clock alone, as the browser's may be wrong. */
export async function get(path, query) {
  const response = await send("GET", path, { query });
  const data = await response.json().catch(unreachable);
  return data.at ? { ...data, age_s: Date.parse(response.headers.get("Date")) / 1000 - data.at } : data;
}

/** Trades a key, or the secret of a link, for a session. The key itself is never stored. */
export async function signIn({ key = null, secret }) {
  const session = await call("POST", "sessions", { bearer: key, body: { secret } });
  remember("session", session.token);
}

export async function signOut() {
  try {
    await call("DELETE", "sessions");
  } finally {
    remember("session", null);
  }
}
