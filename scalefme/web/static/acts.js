// Acts, which end with another row on the card. One is out at a time, and nothing shows as done before its answer.
import { ask, showProblem } from "./api.js";
import { $ } from "./dom.js";

const PAUSE = 500; // in typing, after which a key is meant for the card that has come meanwhile
const TOO_SOON = 250; // to have read a new row
const WAIT = "Wait: the last act is still being saved.", DROPPED = "What you typed while waiting was not used.";
const watchers = [];
let isWaiting = false, lastDropped = -Infinity, lastLabel = -Infinity;

export let card;
export const watchCard = (watcher) => watchers.push(watcher);
export const say = (text) => { $("said").textContent = text; };

function show(next) {
  card = next;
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
    if (action === "label") lastLabel = began;
    $(focus)?.focus({ preventScroll: action !== "item" });
    return true;
  } catch (error) {
    showProblem(error.message);
    const now = action === "label" && await ask("item", { row: fields.row }).catch(() => null);
    if (now && (now.card.label !== card.label || now.card.votes.length)) show(now.card);
    $("entry").value = typed;
  } finally {
    setWaiting(false);
  }
}

// A second click or Enter would land on a row that nobody has seen.
export function isTooSoon(event) {
  const isEarly = event?.detail > 1 || event?.repeat || performance.now() - lastLabel < TOO_SOON;
  if (isEarly && !isWaiting && !event?.repeat) say("That came too soon after the last label, so it was not used.");
  return isEarly;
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
