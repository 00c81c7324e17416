// The labelling page. Users' text only ever enters it as text nodes.
import { createMap } from "./map.js?token={{token}}";

const LOST = "The connection is lost. Your labels so far are saved. If the command has stopped, run it again and open its new address.";
const NOTES = {
  suspects: ["The other labels speak against these.", "No label is suspect."],
  novel: ["The rows farthest from every label. A class that you lack would be here.", "Label a few rows first."],
  search: ["", "Nothing matches."],
};
const $ = (id) => document.getElementById(id);
const address = (name) => `${name}?token={{token}}`;
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const hues = new Map();
let state = {}, item, choices = [], chosen = 0, tab = "map", shownClass, acting = false, failure = "";
let listings = 0, pointedRow;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

function colourOf(name) {
  if (name == null) return "#8a93a3";
  if (!hues.has(name)) hues.set(name, hues.size);
  const at = hues.get(name);
  return `oklch(${[0.62, 0.76, 0.54][at % 3]} 0.16 ${(250 + at * 137.5) % 360})`;
}

function named(name) {
  const dot = make("span", { className: "dot" });
  dot.style.background = colourOf(name);
  const pieces = name.split(/(?<=_)/).flatMap((piece) => [piece, make("wbr", {})]);
  return make("span", { className: "named" }, dot, make("bdi", {}, ...pieces));
}

// The server

async function send(name, options) {
  const response = await fetch(address(name), options).catch(() => { throw Error(LOST); });
  if (!response.ok) throw Error(await response.text());
  return response;
}

async function ask(action, fields = {}) {
  const answer = await (await send(action, { method: "POST", body: JSON.stringify(fields) })).json();
  if (answer.state && !(answer.state.version < state.version)) showState(answer.state);
  return answer.result;
}

function showProblem(error) {
  if (error !== undefined) failure = error;
  const cause = state.problem && `${state.ready ? "" : "The data cannot be used. "}${state.problem}`;
  $("problem").textContent = failure || cause || "";
  $("problem").hidden = !$("problem").textContent;
}

const attempt = (work) => async (...values) => {
  try { await work(...values); } catch (error) { showProblem(error.message); }
};

// An action that ends with another item on the card. Nothing shows as done before the answer.
async function act(action, fields, said = "") {
  if (acting) return;
  acting = true;
  const typed = $("entry").value;
  $("entry").value = "";
  try {
    showItem(await ask(action, fields));
    showProblem("");
    $("said").textContent = said;
    $("entry").focus();
  } catch (error) {
    $("entry").value = typed;
    showProblem(error.message);
    if (action === "label") await ask("item", { row: fields.row }).then(showItem, () => {});
  } finally {
    acting = false;
  }
}

async function poll() {
  try {
    await ask("state");
    if (failure === LOST) showProblem("");
    if (state.ready && item === undefined) await act("next");
  } catch (error) {
    showProblem(error.message);
  }
  setTimeout(poll, state.busy ? 250 : 1000);
}

// The card

const picture = (row) => row.picture && make("img", { src: address(`picture/${row.row}`), alt: `Picture ${row.id}`, className: row.picture });

function brief(row) {
  const what = row.text ?? (row.picture ? row.id : row.fields.map((pair) => pair.join(" ")).join(" · ") || `Row ${row.id}`);
  const isSuspect = tab === "suspects" && row.label && row.guess !== row.label && !row.isExample;
  const verdict = row.label ? [named(row.label), isSuspect && make("div", {}, "rather ", named(row.guess))] : row.guess ? ["likely ", named(row.guess)] : [];
  const button = make("button", { onclick: () => act("item", { row: row.row }) }, picture(row),
    make("span", { className: "what", dir: "auto" }, what), make("span", { className: "class" }, ...verdict));
  return make("li", {}, button);
}

function showItem(found) {
  item = found;
  $("choosing").hidden = $("accept").hidden = $("skip").hidden = !item;
  $("remove").hidden = !item?.label;
  $("examples-title").hidden = !item?.examples.length;
  $("examples").replaceChildren(...(item?.examples ?? []).map((row) => brief({ ...row, isExample: true })));
  if (!item) {
    $("about").textContent = "";
    return $("item").replaceChildren("Every row has been labelled or skipped.");
  }
  const audit = item.audited ? ` · audit, ${state.audit.left} to go, with the guess hidden` : "";
  $("about").replaceChildren(`Id ${item.id}${audit}`, ...(item.label ? [" · labelled ", named(item.label)] : []));
  const fields = item.fields.flatMap(([name, value]) => [make("dt", { dir: "auto" }, name), make("dd", { dir: "auto" }, value)]);
  const parts = [picture(item), item.text && make("p", { className: "text", dir: "auto" }, item.text), fields.length && make("dl", {}, ...fields)].filter(Boolean);
  $("item").replaceChildren(...(parts.length ? parts : [`Row ${item.id}`]));
  $("item").scrollTop = 0;
  findChoices();
}

function findChoices() {
  const typed = $("entry").value.trim().replace(/\s+/g, " "), plain = typed.toLowerCase();
  if (!typed) {
    choices = item.guesses.map(([name, odds]) => ({ name, note: odds == null ? "suggested" : state.classes.length > 1 ? percent(odds) : "" }));
  } else {
    const rank = (name) => (name === typed ? 0 : name.toLowerCase() === plain ? 1 : name.toLowerCase().startsWith(plain) ? 2 : 3);
    const names = state.classes.map(([name]) => name).filter((name) => plain.split(" ").every((word) => name.toLowerCase().includes(word)));
    choices = names.sort((a, b) => rank(a) - rank(b) || a.length - b.length).slice(0, 50).map((name) => ({ name }));
    if (!names.includes(typed)) choices.push({ name: typed, isNew: true, note: names.length ? "new class: Shift+Enter" : "new class" });
  }
  $("entry").placeholder = choices.length ? "Enter takes the marked guess, or type a class" : "Type a class, and press Enter";
  showChoices(0);
}

function showChoices(at) {
  chosen = (at + choices.length) % (choices.length || 1);
  $("choices").replaceChildren(...choices.map((choice, index) => make("li",
    { id: `choice-${index}`, role: "option", ariaSelected: String(index === chosen), onclick: () => label(choice.name) },
    choice.isNew ? make("bdi", {}, `+ ${choice.name}`) : named(choice.name), make("span", { className: "quiet" }, choice.note))));
  $("entry").setAttribute("aria-activedescendant", choices.length ? `choice-${chosen}` : "");
  $("accept").disabled = !choices.length;
  $("choices").scrollTop = ($(`choice-${chosen}`)?.offsetTop ?? 0) - ($("choice-1")?.offsetTop ?? 0);
}

const label = (name) => act("label", { row: item.row, label: name, seen: item.label }, name ? `Saved: ${name}` : "Label removed");
const accept = () => choices.length && label(choices[chosen].name);
const skip = () => act("skip", { row: item.row }, "Skipped");
const undo = () => act("undo", {}, "Undone");

$("entry").oninput = findChoices;
$("entry").onkeydown = (event) => {
  const typed = $("entry").value.trim(), key = (event.ctrlKey || event.metaKey) && event.key === "z" ? "ArrowLeft" : event.key;
  const run = {
    Enter: () => event.repeat || (event.shiftKey && typed ? label(typed) : accept()),
    ArrowDown: () => showChoices(chosen + 1),
    ArrowUp: () => showChoices(chosen - 1),
    Escape: () => { $("entry").value = ""; findChoices(); },
    ...($("entry").value || event.repeat ? {} : { ArrowRight: skip, ArrowLeft: undo }),
  }[key];
  if (!run || event.isComposing) return;
  event.preventDefault();
  run();
};
$("accept").onclick = accept;
$("skip").onclick = skip;
$("undo").onclick = undo;
$("remove").onclick = () => label(null);
$("audit").onclick = () => act("audit");

// Progress

function showState(next) {
  const before = state, { audit, interval, changed, classes } = (state = next);
  const count = classes.reduce((sum, [, labels]) => sum + labels, 0), tasks = state.status.match(/(\d+) of (\d+)/);
  const texts = {
    name: state.name,
    status: state.status,
    activity: state.notice || (state.ready && (state.busy ? "Updating…" : `Saved in ${state.file}`)) || "",
    count: count.toLocaleString(),
    "count-note": `of ${state.rows.toLocaleString()} rows, in ${classes.length} class${classes.length === 1 ? "" : "es"}`,
    interval: interval && classes.length > 1 ? `${Math.round(100 * interval[0])}–${percent(interval[1])}` : "–",
    "interval-note": audit.done ? `${audit.right} of ${audit.done} audited rows were right${state.audit_skipped ? `, and ${state.audit_skipped} skipped` : ""}` : "a rough estimate: an audit measures it",
    changed: changed ? percent(changed[1]) : "–",
    "changed-note": changed ? `of the rows, by the last ${changed[0]} labels` : "known after more labels",
  };
  for (const [id, text] of Object.entries(texts)) if ($(id).textContent !== text) $(id).textContent = text;
  if (tasks) Object.assign($("bar"), { max: tasks[2], value: tasks[1] });
  $("preparing").hidden = state.ready || Boolean(state.problem);
  $("card").hidden = $("side").hidden = !state.ready;
  $("undo").disabled = !state.can_undo;
  $("download").disabled = !state.ready || !count;
  $("save").disabled = $("audit").disabled = !state.ready || classes.length < 2;
  showProblem();
  const hasChanged = state.version !== before.version || state.mapped !== before.mapped;
  if (state.ready && hasChanged && !$("list").contains(document.activeElement)) showTab();
}

// Review

const showMap = createMap($("map"), colourOf, attempt(async (row) => {
  const found = await ask("item", { row: (pointedRow = row) });
  if (row === pointedRow) $("pointed").replaceChildren(brief({ ...found, text: found.text?.slice(0, 200), fields: found.fields.slice(0, 6) }));
}), (row) => act("item", { row }));

function showClasses() {
  const focused = [...$("classes").querySelectorAll("button")].indexOf(document.activeElement);
  $("classes").tBodies[0].replaceChildren(...state.classes.map(([name, labels, rows]) => make("tr", {},
    make("td", {}, make("button", { onclick: () => { shownClass = name; showTab("class"); } }, named(name))),
    make("td", {}, labels.toLocaleString()), make("td", {}, rows.toLocaleString()),
    make("td", {}, make("button", { ariaLabel: `Rename or merge ${name}`, onclick: () => startRenaming(name) }, "Rename")))));
  $("classes").querySelectorAll("button")[focused]?.focus();
}

const showTab = attempt(async (name = tab) => {
  const turn = ++listings, text = name === "class" ? shownClass : $("search").value;
  const isList = !["map", "classes"].includes((tab = name));
  for (const button of document.querySelectorAll("[data-tab]")) button.ariaPressed = String(button.dataset.tab.startsWith(tab));
  $("map-panel").hidden = tab !== "map";
  $("classes").hidden = tab !== "classes";
  $("search").hidden = tab !== "search";
  $("list").hidden = $("list-note").hidden = !isList;
  if (tab === "classes") return showClasses();
  const found = await (isList ? ask("listing", { kind: tab, text }) : ask("map"));
  if (turn !== listings) return;
  if (!isList) return showMap(found);
  $("list-note").textContent = tab === "class" ? `${text}: its labels, then other rows from the surest to the least sure.` : NOTES[tab][+!found.length];
  $("list").replaceChildren(...found.map(brief));
});

for (const button of document.querySelectorAll("[data-tab]")) {
  button.onclick = () => { showTab(button.dataset.tab); if (tab === "search") $("search").focus(); };
}
$("search").oninput = () => showTab();

function startRenaming(name) {
  $("old-name").textContent = `Rename ${name}`;
  $("names").replaceChildren(...state.classes.map(([value]) => make("option", { value })));
  Object.assign($("renaming"), { returnValue: "", onclose: () => {
    if ($("renaming").returnValue) act("rename", { old: name, new: $("new-name").value }, "Renamed");
  } }).showModal();
  Object.assign($("new-name"), { value: name }).select();
}

// Finishing

$("download").onclick = attempt(async () => {
  const href = URL.createObjectURL(await (await send("labels.csv")).blob());
  make("a", { href, download: "all-labels.csv" }).click();
});
$("save").onclick = attempt(async () => {
  $("said").textContent = "Fitting the model…";
  try {
    $("said").textContent = `Saved the model as ${await ask("save")}`;
  } catch (error) {
    $("said").textContent = "";
    throw error;
  }
});

poll();
