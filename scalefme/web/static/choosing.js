// The card's entry, its list of choices, and its keys.
import { act, card, isTooSoon, question, say, watchCard } from "./acts.js";
import { state } from "./api.js";
import { $, make, named } from "./dom.js";
import { mode, save } from "./modes.js";
import { classNames, descriptions, sameClass, similarClasses, tidy } from "./names.js";

let choices = [], chosen = -1;
const typed = () => tidy($("entry").value);
// Where classes begin with digits, a digit is typed like any other letter.
const digitsChoose = () => !mode().isFree && !classNames().some((name) => /^\d/.test(name));

function findChoices() {
  const text = typed();
  if (!text || mode().isFree) {
    choices = mode().offered();
    return showChoices(mode().hasDefault() ? 0 : -1);
  }
  const similar = similarClasses(text), isKnown = sameClass(text) !== undefined;
  choices = similar.map((name) => ({ name }));
  if (!isKnown && !state.is_closed) choices.push({ name: text, isNew: true, note: similar.length ? "new class: Shift+Enter" : "new class" });
  const starts = similar.filter((name) => name.toLowerCase().startsWith(text.toLowerCase()));
  showChoices(isKnown || (state.is_closed ? starts.length === 1 : !similar.length) ? 0 : -1);
}

function option(choice, at) {
  const isTicked = mode().isTicked?.(choice.name), hasKey = !typed() && at < 9;
  const onclick = () => choose(choice);
  return make("li", { id: `choice-${at}`, role: "option", ariaSelected: String(at === chosen), ariaChecked: isTicked?.toString() ?? null, onclick },
    hasKey && make("kbd", {}, `${digitsChoose() ? "" : "Alt+"}${at + 1}`),
    mode().isTicked && make("span", { className: "tick", ariaHidden: "true" }, isTicked ? "☑" : "☐"),
    choice.isNew ? make("bdi", {}, `+ ${choice.name}`) : named(choice.name),
    make("span", { className: "description quiet", dir: "auto", title: descriptions[choice.name] ?? "" }, descriptions[choice.name]),
    make("span", { className: "note quiet" }, choice.note));
}

function showChoices(at) {
  chosen = at;
  $("choices").hidden = Boolean(mode().isFree);
  $("choices").replaceChildren(...choices.map(option));
  $("entry").placeholder = mode().placeholder();
  $("entry").setAttribute("aria-activedescendant", at < 0 ? "" : `choice-${at}`);
  if (at >= 0) $("choices").scrollTop = $(`choice-${at}`).offsetTop - $(`choice-${Math.min(at, 1)}`).offsetTop;
}

function move(step) {
  if (choices.length) showChoices(chosen < 0 && step < 0 ? choices.length - 1 : (chosen + step + choices.length) % choices.length);
}

function choose(choice) {
  const wasTyped = Boolean(typed()), at = chosen;
  mode().choose(choice, wasTyped);
  if (!mode().isTicked) return;
  findChoices();
  if (!wasTyped) showChoices(at);
  $("entry").focus();
}

function askWhich() {
  const lack = `No class is called “${typed()}”.`;
  if (!choices.length) return say(lack);
  showChoices(0);
  question(`${lack} Enter takes “${choices[0].name}”${state.is_closed ? "" : ", and Shift+Enter makes a new class"}.`);
}

function enter(event) {
  if (!typed()) return mode().accept(choices[chosen]);
  if (mode().isFree) return save(typed());
  const choice = (event.shiftKey && choices.find((own) => own.isNew)) || choices[chosen];
  return choice ? choose(choice) : askWhich();
}

const skip = () => act("skip", { row: card.row });
const undo = () => act("undo");
const redo = () => act("redo");

function actionOf(event) {
  const isEmpty = !$("entry").value, digit = /^Digit[1-9]$/.test(event.code) && event.altKey ? event.code.at(-1) : event.key;
  if (event.key === "Enter" || (event.key === ";" && mode().isTicked && !isEmpty)) return () => enter(event);
  if (event.key === "ArrowDown" || event.key === "ArrowUp") return () => move(event.key === "ArrowUp" ? -1 : 1);
  if (event.key === "Escape") return () => { $("entry").value = ""; findChoices(); };
  if (!isEmpty) return null;
  if (event.repeat) return () => {};
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? redo : undo, y: redo }[event.key.toLowerCase()];
  if (event.key === " " && mode().isTicked && chosen >= 0) return () => choose(choices[chosen]);
  if (/^[1-9]$/.test(digit) && choices[digit - 1] && (event.altKey || digitsChoose())) return () => isTooSoon(event) || choose(choices[digit - 1]);
  return { ArrowRight: skip, ArrowLeft: event.shiftKey ? redo : undo }[event.key];
}

$("entry").oninput = findChoices;
$("entry").onkeydown = (event) => {
  const action = !event.isComposing && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
};
$("accept").onclick = enter;
$("skip").onclick = skip;
$("undo").onclick = undo;
$("redo").onclick = redo;
$("remove").onclick = () => save(null);

watchCard(() => {
  if (!card) return;
  mode().start();
  findChoices();
});
