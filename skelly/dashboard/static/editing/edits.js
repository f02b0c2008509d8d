// Sending edits, with the token from the address that `skelly ui --edit` printed.
import { useState } from "preact/hooks";
import { about } from "#core/about.js";
import { pollNow, Refusal, request } from "#core/connection.js";

const TIMEOUT_MS = 60_000;
const KEY = `skelly-edit-${about.server}`;

/** For a browser that refuses to store anything. */
let token = "";

/** Move the token out of the address, so that a copied link does not hand it on. */
export function takeEditToken() {
  const address = new URL(location.href);
  token = address.searchParams.get("edit") ?? "";
  if (!token) return;
  address.searchParams.delete("edit");
  history.replaceState(history.state, "", address);
  try {
    localStorage.setItem(KEY, token);
    token = ""; // A later start's token, from another tab, is to win.
  } catch {
    // This tab can still edit until it is reloaded.
  }
}

function editToken() {
  try {
    return token || (localStorage.getItem(KEY) ?? "");
  } catch {
    return "";
  }
}

/** @returns {"read_only" | "no_token" | null} */
export function whyNoEditing() {
  if (!about.is_editable) return "read_only";
  return editToken() ? null : "no_token";
}

/** @typedef {{tone: "info" | "warn" | "error", kind: string, text: string}} Outcome */

/** `send` resolves to the server's reply, or to null if `outcome` says what went wrong. */
export function useEdits() {
  const [isBusy, setIsBusy] = useState(false);
  const [outcome, setOutcome] = useState(/** @type {Outcome | null} */ (null));
  /** @param {"labels" | "note"} name @param {Record<string, unknown>} fields @param {string} done */
  async function send(name, fields, done) {
    setIsBusy(true);
    setOutcome(null);
    try {
      const headers = { "X-Skelly-Edit": editToken() };
      const options = { method: "POST", body: JSON.stringify(fields), headers };
      // Never sent twice: a note whose reply was lost would be added again.
      const reply = await request(`edit/${name}`, {}, { ...options, timeoutMs: TIMEOUT_MS });
      const masked = `${done} It held what looks like a secret, which is stored masked.`;
      setOutcome(
        reply.is_masked
          ? { tone: "warn", kind: "masked", text: masked }
          : { tone: "info", kind: "saved", text: done },
      );
      return reply;
    } catch (error) {
      const unsure = "skelly ui did not answer. Once it is back, see whether this was saved.";
      const [kind, text] = error instanceof Refusal ? ["refused", error.message] : ["lost", unsure];
      setOutcome({ tone: "error", kind, text });
      return null;
    } finally {
      setIsBusy(false);
      pollNow();
    }
  }
  return { send, isBusy, outcome };
}

/** @typedef {ReturnType<typeof useEdits>} Edits */
