// Calls to CatalogService, as JSON over HTTP.

import { token } from "./token.js";

/** Sends "unauthenticated" after a 401, and "reachable" or "unreachable" after each attempt. */
export const connection = new EventTarget();

/** A failure, with the fields of `alluvium.v1.Problem`. */
export class Problem extends Error {
  constructor({ kind, message, help, location }) {
    super(message);
    Object.assign(this, { kind, help, location });
  }
}

export async function call(method, request = {}, signal = undefined) {
  return (await post(method, request, signal)).json();
}

/** Yields each message of a streaming method. */
export async function* stream(method, request, signal) {
  const reader = (await post(method, request, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    yield* lines.filter(Boolean).map(parseMessage);
  }
  if (unfinished) yield parseMessage(unfinished);
}

function parseMessage(line) {
  const message = JSON.parse(line);
  if (message.problem) throw new Problem(message.problem);
  return message;
}

async function post(method, request, signal) {
  const headers = { "Content-Type": "application/json" };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  let response;
  try {
    response = await fetch(`api/v1/${method}`, { method: "POST", headers, body: JSON.stringify(request), signal });
  } catch {
    signal?.throwIfAborted();
    connection.dispatchEvent(new Event("unreachable"));
    const help = "check that it is still running";
    throw new Problem({ kind: "PROBLEM_KIND_UNAVAILABLE", message: "the server does not answer", help });
  }
  connection.dispatchEvent(new Event("reachable"));
  if (response.ok) return response;
  if (response.status === 401) connection.dispatchEvent(new Event("unauthenticated"));
  // A proxy in between may answer with something other than JSON.
  const body = await response.json().catch(() => ({}));
  throw new Problem({ message: `the server answered with status ${response.status}`, ...body });
}
