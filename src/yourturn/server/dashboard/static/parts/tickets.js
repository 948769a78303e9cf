// What the line and a ticket's own page both say of a ticket, and what may be done with one.

import { call, ticketPath } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { refreshAll, toast } from "../lib/live.js";
import { badge, prose, toneOf } from "./widgets.js";

const PHASES = { prompt: ["info", "Reading the prompt"], generating: ["good", "Generating"] };

export const KINDS = { request: "Request", durable: "Durable request", job: "Job" };
export const hasEnded = ({ state }) => !["waiting", "held", "running", "stopping"].includes(state);
export const nameOf = (ticket) => `${KINDS[ticket.kind]} ${ticket.id}`;

export function stateOf({ state, phase }) {
  return (state === "running" && PHASES[phase]) || [toneOf(state), words(state)];
}

export const stateBadge = (ticket) => badge(...stateOf(ticket));

/** The server gives a ticket's id only to those who may act on it. */
export function actions(ticket, status) {
  if (!ticket.id || hasEnded(ticket) || ticket.state === "stopping") return null;
  const button = (label, onclick) => h("button", { onclick, "aria-label": `${label} ${ticket.id}` }, label);
  return h(
    ".actions",
    mayBoost(ticket, status) && button("Boost", () => boost(ticket)),
    ticket.job && ticket.state === "waiting" && button("Hold", () => hold(ticket)),
    button("Cancel", () => cancel(ticket)),
  );
}

function mayBoost(ticket, { users, tiers }) {
  const credits = users.find(({ user }) => user === ticket.user)?.boosts_left;
  return ticket.state === "waiting" && !ticket.boosted && ticket.tier !== tiers[0]?.tier && credits > 0;
}

const boost = (ticket) =>
  act(ticket, "POST", "/boost", {
    verb: "Boost",
    done: "boosted",
    effect: "It moves up a tier, for one burst credit.",
  });

const hold = (ticket) =>
  act(ticket, "POST", "/hold", {
    verb: "Hold",
    done: "held",
    effect: `It stays out of the line until \`yourturn release ${ticket.id}\`.`,
  });

function cancel(ticket) {
  const running = ticket.job ? "It gets its grace period to stop." : "Its reply is cut short.";
  const effect = ticket.state === "running" ? running : "It loses its place in the line.";
  return act(ticket, "DELETE", "", { verb: "Cancel", done: "cancelled", effect });
}

async function act(ticket, method, suffix, { verb, done, effect }) {
  if (!(await confirmed(ticket, verb, effect))) return;
  try {
    const after = await call(method, ticketPath(ticket.id) + suffix);
    const tooLate = hasEnded(after) && after.state !== done;
    toast(`${nameOf(ticket)} ${tooLate ? "had already ended" : `was ${done}`}.`);
  } catch (error) {
    toast(error.message);
  }
  await refreshAll();
}

/** Rows move under the pointer, so every action names its ticket first. */
function confirmed(ticket, verb, effect) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-labelledby", "question");
  render(dialog, [
    h("h2", { id: "question" }, `${verb} ${KINDS[ticket.kind].toLowerCase()} ${ticket.id}?`),
    h("p.soft", "It belongs to ", h("bdi", ticket.user), ". ", prose(effect)),
    h(
      ".actions",
      h("button", { onclick: () => dialog.close() }, "Leave it"),
      h(
        "button",
        { class: verb === "Cancel" ? "danger" : "primary", onclick: () => dialog.close("yes") },
        `${verb} it`,
      ),
    ),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
