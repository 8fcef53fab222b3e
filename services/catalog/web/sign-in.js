// The form that asks for a token.

import { h } from "./dom.js";
import { field } from "./parts.js";
import { isWellFormed, keepToken, token } from "./token.js";

export function signInForm(onToken) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const complaint = h("p.complaint", { role: "alert" }, token() && "The server does not know that token.");
  const onsubmit = (event) => {
    event.preventDefault();
    const given = input.value.trim();
    if (!isWellFormed(given)) {
      complaint.textContent = "A token has only ASCII letters, digits and punctuation, and no spaces.";
      return;
    }
    keepToken(given);
    onToken();
  };
  document.title = "Sign in · Alluvium";
  return h(
    "main.gate",
    h(
      "form.card.sign-in",
      { onsubmit },
      h("img", { src: "logo.svg", alt: "", width: 40, height: 40 }),
      h("h1", "Sign in to Alluvium"),
      h("p.muted", "Use a token from the server's token file, or open the whole address that the command printed."),
      field("Token", input),
      complaint,
      h("button.button.primary", "Sign in"),
    ),
  );
}
