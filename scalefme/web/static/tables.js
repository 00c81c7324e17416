// The tables of classes and of people.
import { act } from "./acts.js";
import { ask, attempt, state } from "./api.js";
import { $, make, named, percent } from "./dom.js";
import { classNames, descriptions } from "./names.js";

const buttons = () => [...$("classes").querySelectorAll("button")];
const cell = (...children) => make("td", {}, ...children);

function startRenaming(name) {
  $("old-name").textContent = `Rename ${name}`;
  $("names").replaceChildren(...classNames().map((value) => make("option", { value })));
  const onclose = () => $("renaming").returnValue && act("rename", { old: name, new: $("new-name").value });
  Object.assign($("renaming"), { returnValue: "", onclose }).showModal();
  Object.assign($("new-name"), { value: name }).select();
}

export function showClasses(openGrid) {
  const focused = buttons().indexOf(document.activeElement);
  const lines = state.classes.map(([name, labels, rows]) => make("tr", {},
    cell(named(name), make("div", { className: "quiet", dir: "auto" }, descriptions[name])),
    cell(make("button", { ariaLabel: `Rows labelled ${name}`, onclick: () => openGrid("labelled", name) }, labels.toLocaleString())),
    cell(make("button", { ariaLabel: `Rows predicted as ${name}`, onclick: () => openGrid("class", name) }, rows.toLocaleString())),
    cell(!state.is_closed && make("button", { ariaLabel: `Rename or merge ${name}`, onclick: () => startRenaming(name) }, "Rename"))));
  $("classes").tBodies[0].replaceChildren(...lines);
  buttons()[focused]?.focus();
}

export const showTeam = attempt(async () => {
  const lines = (await ask("team")).map(([name, labels, compared, agreed]) => make("tr", {},
    cell(make("bdi", {}, name)), cell(labels.toLocaleString()), cell(compared ? `${percent(agreed / compared)} of ${compared}` : "–")));
  $("team").tBodies[0].replaceChildren(...lines);
});
