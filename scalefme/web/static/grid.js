// A page of rows to label in one act. It changes only when asked to, so that ticks never move to other rows.
import { act, noteChange, watchCard } from "./acts.js";
import { ask, attempt, state } from "./api.js";
import { $, counted, make } from "./dom.js";
import { classNames, sameClass, similarClasses, tidy } from "./names.js";
import { brief } from "./rows.js";

const NOTES = {
  class: ["Unlabelled rows that are predicted so, the surest first.", "No unlabelled row is predicted so."],
  labelled: ["The rows that were given this label, the newest first.", "No row has this label."],
  neighbours: ["The unlabelled rows nearest to that one.", "No row is left."],
  lasso: ["The rows of the map inside your line.", "No row lies inside your line."],
  search: ["", "Nothing matches."],
  suspects: ["The other labels speak against these.", "No label is suspect."],
  novel: ["The rows farthest from every label. A class that you lack would be here.", "Label a few rows first."],
  disputed: ["Open a row to settle it. Until then, the fit does not trust it.", "There is no disagreement to settle."],
};
const TICKED_AT_FIRST = new Set(["class", "neighbours", "lasso", "search"]);
let shown, turns = 0, hasLabelled = false, askedAbout;
const rejected = new Set(); // rows that were unticked, and must not come back ticked

const tiles = () => [...$("list").children];
const isTicked = (tile) => tile.querySelector("input").checked;
const chosen = () => tiles().filter((tile) => isTicked(tile) && tile.dataset.seen);
const typedNames = () => (state.task === "multilabel" ? $("bulk-label").value.split(";") : [$("bulk-label").value]).map(tidy).filter(Boolean);
const newNames = () => (state.task === "regression" ? [] : typedNames().filter((name) => sameClass(name) === undefined));

// A tile counts once most of it has been on the screen, with its picture.
const onScreen = new Set();
const watcher = new IntersectionObserver((changes) => {
  for (const { target, intersectionRatio, intersectionRect } of changes) {
    onScreen[intersectionRatio >= 0.6 || intersectionRect.height > 150 ? "add" : "delete"](target);
  }
  noteSeen();
}, { threshold: [0, 0.3, 0.6, 1] });

function noteSeen() {
  for (const tile of onScreen) if (tile.querySelector("img")?.naturalWidth !== 0) tile.dataset.seen = "true";
  showButton();
}

function showButton() {
  const count = chosen().length, unseen = tiles().filter(isTicked).length - count, isNew = newNames().length > 0;
  const manner = isNew ? " with a new class" : state.task === "multilabel" ? " with just these labels" : "";
  $("bulk-accept").textContent = `Label ${counted(count, "row")}${manner}`;
  $("bulk-accept").disabled = !count || !typedNames().length || (isNew && state.is_closed);
  $("bulk-note").textContent = unseen ? `${unseen} more are ticked, and count once you have scrolled to them.` : "";
}

function tileOf(row) {
  const checked = TICKED_AT_FIRST.has(shown.kind) && shown.subject !== "" && !row.label && !row.votes.length && !row.is_blind && !rejected.has(row.row);
  const box = make("input", { type: "checkbox", checked, disabled: row.is_blind, ariaLabel: `Include ${row.id}`, onchange: showButton });
  const open = make("button", { ariaLabel: `Open ${row.id}`, onclick: () => act("item", { row: row.row }) }, "Open");
  const node = make("li", {}, make("label", {}, box, ...brief(row)), open);
  node.dataset.row = row.row;
  watcher.observe(node);
  return node;
}

export const showGrid = attempt(async (kind, subject = "", page = 0) => {
  const turn = ++turns, isOther = kind !== shown?.kind || subject !== shown.subject;
  for (const tile of tiles()) rejected[isTicked(tile) ? "delete" : "add"](Number(tile.dataset.row));
  if (isOther) rejected.clear();
  watcher.disconnect();
  onScreen.clear();
  $("list").replaceChildren();
  $("bulk-said").textContent = "";
  showButton();
  const found = await ask("listing", { kind, subject, page });
  if (turn !== turns) return;
  shown = { kind, subject, page: found.page };
  hasLabelled = false;
  if (isOther) $("bulk-label").value = kind === "class" ? subject : "";
  $("bulk-label").placeholder = { classes: "A class", multilabel: "Labels, joined by ;", regression: "A number" }[state.task];
  $("names").replaceChildren(...classNames().map((value) => make("option", { value })));
  $("list-note").textContent = `${["class", "labelled"].includes(kind) ? `${subject}: ` : ""}${NOTES[kind][Number(!found.total)]}`;
  $("list").replaceChildren(...found.rows.map(tileOf));
  $("list").scrollTop = 0;
  $("bulk").hidden = $("paging").hidden = !found.total;
  $("page").textContent = `${found.start + 1} to ${found.start + found.rows.length} of ${found.total.toLocaleString()}`;
  $("earlier").disabled = !found.page;
  $("later").disabled = found.start + found.rows.length >= found.total;
  showButton();
});

// A new class is made only after a question, which names any class that it is like.
function needsQuestion() {
  const [name] = newNames(), [similar] = name === undefined ? [] : similarClasses(name);
  if (name === undefined || askedAbout === $("bulk-label").value) return false;
  askedAbout = $("bulk-label").value;
  $("bulk-said").textContent = `No class is called “${name}”.${similar ? ` Is it “${similar}”?` : ""} Press again to make a new class.`;
  noteChange();
  return true;
}

async function labelChosen() {
  if ($("bulk-accept").disabled || needsQuestion()) return;
  const labelled = chosen(), rows = labelled.map((own) => Number(own.dataset.row)), names = typedNames();
  const label = state.task === "multilabel" ? names : names[0];
  if (!await act("label_many", { rows, label, is_new: newNames().length > 0 }, null)) return;
  // The tiles keep their places, or unseen ones would slide under a second click.
  for (const tile of labelled) Object.assign(tile.querySelector("input"), { checked: false, disabled: true });
  $("bulk-said").textContent = $("said").textContent;
  hasLabelled = true;
  $("later").disabled = false;
  showButton();
}

function turnPage(step) {
  // Rows that were just labelled have left these lists, so the next ones have moved up to this page.
  const isAgain = step > 0 && hasLabelled && ["class", "neighbours", "novel"].includes(shown.kind);
  showGrid(shown.kind, shown.subject, isAgain ? shown.page : shown.page + step);
}

$("bulk-accept").onclick = labelChosen;
$("bulk-label").oninput = showButton;
$("bulk-label").onkeydown = (event) => {
  if (event.key === "Enter") labelChosen();
};
$("tick-all").onclick = () => {
  const boxes = [...$("list").querySelectorAll("input:enabled")], checked = !boxes.some((box) => box.checked);
  for (const box of boxes) box.checked = checked;
  showButton();
};
$("list").addEventListener("load", noteSeen, true);
$("earlier").onclick = () => turnPage(-1);
$("later").onclick = () => turnPage(1);
watchCard(() => { $("bulk-said").textContent = ""; });
