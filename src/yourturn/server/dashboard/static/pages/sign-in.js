import { signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { redraw, startOver, state } from "../lib/live.js";
import { route } from "../lib/route.js";
import { notice, prose } from "../parts/widgets.js";

export default {
  title: "Sign in",
  view: () =>
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", "Sign in"),
      h(
        "p.soft",
        state.me.may_read
          ? "Anyone may look. Sign in to act on tickets and read logs."
          : "This server needs a key.",
      ),
      state.signInNote && notice("bad", prose(state.signInNote)),
      h(
        "label",
        "Key",
        h("input", { name: "secret", type: "password", autocomplete: "current-password", required: true }),
      ),
      h("button.primary", "Sign in"),
      h(
        "p.soft.small",
        prose(
          "No key? On the server, `yourturn dashboard` prints a link that signs you in, and an admin can make a key with `yourturn keys add NAME`.",
        ),
      ),
    ),
};

async function onsubmit(event) {
  event.preventDefault();
  const key = event.target.elements.secret.value.trim();
  try {
    if (!/^[!-~]+$/.test(key)) throw new Error("That is not a key. Paste it whole, with no spaces.");
    await signIn({ key });
  } catch (error) {
    state.signInNote = error.message;
    return redraw();
  }
  state.signInNote = "";
  if (route().name === "sign-in") location.replace("#/line");
  await startOver();
}
