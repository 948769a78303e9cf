import { recall, remember } from "./storage.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const usual = () => (system.matches ? "dark" : "light");

export const theme = () => recall("theme") ?? usual();
export const onSystemTheme = (listener) => system.addEventListener("change", listener);

/** Going back to the system's theme follows the system again. */
export function toggleTheme() {
  const next = theme() === "dark" ? "light" : "dark";
  remember("theme", next === usual() ? null : next);
}
