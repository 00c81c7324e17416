// Acts, which end with another row on the card. One is out at a time, and nothing shows as done before its answer.
import { ask, showProblem } from "./api.js";
import { $ } from "./dom.js";

const PAUSE = 500; // in typing, after which a key is meant for the card that has come meanwhile
const TOO_SOON = 250; // to have read what has just changed
const WAIT = "Wait: the last act is still being saved.", DROPPED = "What you typed while waiting was not used.";
const EARLY = "(A second key or click came too soon, and was not used.)";
const watchers = [];
let isWaiting = false, lastDropped = -Infinity, lastChange = -Infinity;

export let card;
export const watchCard = (watcher) => watchers.push(watcher);
export const say = (text) => { $("said").textContent = text; };
export const noteChange = () => { lastChange = performance.now(); };

export function question(text) {
  say(text);
  noteChange();
}

function show(next) {
  card = next;
  noteChange();
  for (const watcher of watchers) watcher();
}

function setWaiting(value) {
  isWaiting = value;
  $("card").ariaBusy = String(value);
}

export async function act(action, fields, focus = "entry") {
  if (isWaiting) return void say(WAIT);
  const typed = $("entry").value, began = performance.now();
  setWaiting(true);
  try {
    const answer = await ask(action, fields);
    $("entry").value = "";
    show(answer.card);
    showProblem("");
    say(lastDropped > began ? `${answer.said}. ${DROPPED}` : answer.said);
    $(focus)?.focus({ preventScroll: action !== "item" });
    return true;
  } catch (error) {
    const now = action === "label" && await ask("item", { row: fields.row }).catch(() => null);
    if (now && (now.card.label !== card.label || now.card.votes.length)) show(now.card);
    $("entry").value = typed;
    showProblem(error.message); // only now, since a correction typed while waiting would be dropped
    noteChange();
  } finally {
    setWaiting(false);
  }
}

// A second click or key would answer a row, or a question, that nobody has seen. Typing shows that someone has.
export function isTooSoon(event) {
  if (!(event.detail > 1 || event.repeat || performance.now() - lastChange < TOO_SOON)) return false;
  event.preventDefault();
  event.stopImmediatePropagation();
  if (!isWaiting && !event.repeat && event.detail < 2) say(`${$("said").textContent.replace(EARLY, "")} ${EARLY}`.trim());
  return true;
}

for (const id of ["card", "bulk"]) {
  $(id).addEventListener("click", (event) => event.target.closest("button, li") && isTooSoon(event), true);
  $(id).addEventListener("keydown", (event) => event.key === "Enter" && !isWaiting && isTooSoon(event), true);
  $(id).addEventListener("input", () => { lastChange = -Infinity; });
}

// Typing that began while waiting is dropped to its end, or its last letters would make another label.
function dropWhileWaiting(event) {
  if (event.key === "Tab" || (!isWaiting && performance.now() - lastDropped > PAUSE)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  say(isWaiting ? WAIT : DROPPED);
  lastDropped = performance.now() - (event.key === "Enter" && !isWaiting ? PAUSE : 0);
}

for (const kind of ["keydown", "beforeinput"]) $("entry").addEventListener(kind, dropWhileWaiting, true);
