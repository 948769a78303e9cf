// Numbers as people read them. Unknown is a dash, never 0.

export const UNKNOWN = "–";

const known = (show) => (value) => (value == null ? UNKNOWN : show(value));
const formatter = (options) => known(new Intl.NumberFormat("en", options).format);

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent" });
export const gib = known((mib) => `${+(mib / 1024).toFixed(1)} GiB`);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
export const clock = (ms) => new Date(ms).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });
export const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);

export const duration = known((seconds) => {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 3 * 86400 ? `${+(seconds / 3600).toFixed(1)} h` : `${Math.round(seconds / 86400)} d`;
});

const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

/** A forecast, `elapsed` seconds after it was made, as in "40–55 s" or "1:30–2:45 min". */
export function range({ eta_s, eta_max_s }, elapsed = 0) {
  if (eta_s == null) return null;
  const [low, high] = [eta_s, eta_max_s ?? eta_s].map((seconds) => Math.max(0, Math.ceil(seconds - elapsed)));
  if (high <= 1) return "a moment";
  const show = high >= 120 && high < 600 ? (seconds) => `${minutes(seconds)} min` : duration;
  const [from, to] = [show(low), show(high)];
  if (low === 0) return `under ${to}`;
  if (from === to) return `about ${to}`;
  const [number, unit] = from.split(" ");
  return to.endsWith(` ${unit}`) ? `${number}–${to}` : `${from} – ${to}`;
}
