// The tabs beside the card.
import { act, card } from "./acts.js";
import { ask, attempt, state, watchState } from "./api.js";
import { $, colourOf, setText } from "./dom.js";
import { showGrid } from "./grid.js";
import { createMap } from "./map.js";
import { listed } from "./rows.js";
import { showClasses, showTeam } from "./tables.js";

const MAP_EVERY = 3000; // ms, since a team changes it all the time
const buttons = [...document.querySelectorAll("[data-tab]")];
let tab = "map", pointedRow, mapTimer;

const drawMap = createMap($("map"), colourOf, {
  point: attempt(async (row) => {
    const found = await ask("item", { row: (pointedRow = row) });
    if (row === pointedRow) $("pointed").replaceChildren(listed(found.card));
  }),
  choose: (row) => act("item", { row }),
  enclose: (rows) => showTab("lasso", rows),
});
const showMap = attempt(async () => drawMap(await ask("map")));

function refresh() {
  if (tab === "classes") showClasses(showTab);
  if (tab === "disputed") showTeam();
  if (tab === "map") mapTimer ??= setTimeout(() => { mapTimer = undefined; showMap(); }, state.person ? MAP_EVERY : 200);
}

function showTab(name, subject) {
  tab = name;
  const parent = { class: "classes", labelled: "classes", lasso: "map" }[tab] ?? tab;
  for (const button of buttons) button.ariaPressed = String(button.dataset.tab === parent);
  $("map-panel").hidden = tab !== "map";
  $("classes").hidden = tab !== "classes";
  $("team").hidden = tab !== "disputed";
  $("search").hidden = tab !== "search";
  $("grid").hidden = tab === "map" || tab === "classes";
  if (!$("grid").hidden) showGrid(tab, tab === "search" ? $("search").value : subject);
  if (subject !== undefined) $("list-note").focus();
  return tab === "map" ? showMap() : refresh();
}

for (const button of buttons) {
  button.onclick = () => {
    showTab(button.dataset.tab);
    if (tab === "search") $("search").focus();
  };
}
$("search").oninput = () => showTab("search");
$("similar").onclick = () => showTab("neighbours", card.row);

watchState((before) => {
  $("team-tab").hidden = !state.person && !state.disputed;
  $("classes-tab").hidden = state.task === "regression";
  setText("team-tab", state.disputed ? `Team: ${state.disputed} to settle` : "Team");
  if (state.ready && !before.ready) showTab(tab);
  else if (state.ready && (state.version !== before.version || state.mapped !== before.mapped)) refresh();
});
