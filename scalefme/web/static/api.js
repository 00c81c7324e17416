// The server, its last state, and what went wrong in talking to it.
import { $ } from "./dom.js";

const LOST = "The connection is lost. Your labels so far are saved. If the command has stopped, run it again and open its new address.";
const token = new URLSearchParams(location.hash.slice(1)).get("token");
// A reload keeps the name, and so its acts to undo. A duplicated tab gets its own.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (sessionStorage.tab = (isReload && sessionStorage.tab) || crypto.getRandomValues(new Uint32Array(3)).join("-"));
const watchers = [];
let failure = "";

export let state = { classes: [] };
export const watchState = (watcher) => watchers.push(watcher);

export async function send(name, options) {
  const headers = { Authorization: `Bearer ${token}`, "Scalefme-Tab": tab };
  const response = await fetch(name, { ...options, headers }).catch(() => { throw Error(LOST); });
  if (!response.ok) throw Error(await response.text());
  return response;
}

export async function ask(action, fields = {}) {
  const answer = await (await send(action, { method: "POST", body: JSON.stringify(fields) })).json();
  if (!(answer.state.version < state.version)) {
    const before = state;
    state = answer.state;
    showProblem(failure === LOST ? "" : failure);
    for (const watcher of watchers) watcher(before);
  }
  return answer.result;
}

export function showProblem(message) {
  failure = message;
  const cause = state.problem && `${state.ready ? "" : "The data cannot be used. "}${state.problem}`;
  $("problem").textContent = failure || cause || "";
  $("problem").hidden = !$("problem").textContent;
}

export const attempt = (work) => async (...values) => {
  try { await work(...values); } catch (error) { showProblem(error.message); }
};

addEventListener("hashchange", () => location.reload());
