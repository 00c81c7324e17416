// What choosing does on the card of one class, of several labels, and of a number.
import { act, card, question, say } from "./acts.js";
import { state } from "./api.js";
import { $, percent } from "./dom.js";
import { classNames } from "./names.js";

export const save = (label, isNew = false) => act("label", { row: card.row, label, seen: card.votes.length > 0 || card.label, is_new: isNew });
const noteOf = (odds) => (odds === null ? "" : state.classes.length > 1 ? percent(odds) : "");
const guessed = () => card.choices.map(([name, odds]) => ({ name, note: noteOf(odds) }));

const classes = {
  placeholder: () => (card.choices.length ? "Enter takes the marked guess, or type a class" : "Type a class, and press Enter"),
  start() {},
  offered() {
    const voted = [...new Set(card.votes.map(([, name]) => name))].map((name) => ({ name }));
    const first = voted.length ? voted : guessed();
    const others = state.is_closed ? classNames().filter((name) => first.every((own) => own.name !== name)) : [];
    return [...first, ...others.slice(0, 200).map((name) => ({ name }))];
  },
  // Only a guess may be taken by a bare Enter: the first of a plain list is none.
  hasDefault: () => card.choices.length > 0 && !card.votes.length,
  choose: (choice) => save(choice.name, choice.isNew === true),
  accept: (choice) => choice && classes.choose(choice),
};

let marked = new Set(), added = new Set(), hasConfirmedNone = false;

const multilabel = {
  placeholder: () => "Type a label to tick it. Enter saves the ticked ones",
  start() {
    marked = new Set(card.marked ?? card.choices.filter(([, , isGuess]) => isGuess).map(([name]) => name));
    added = new Set(marked);
    hasConfirmedNone = false;
  },
  offered() {
    const notes = new Map(guessed().map(({ name, note }) => [name, note]));
    const names = new Set([...notes.keys(), ...added, ...classNames().slice(0, 200)]);
    return [...names].map((name) => ({ name, note: notes.get(name) }));
  },
  hasDefault: () => false,
  isTicked: (name) => marked.has(name),
  choose({ name }, wasTyped) {
    if (wasTyped || !marked.delete(name)) marked.add(name);
    added.add(name);
    say(marked.size ? `Ticked: ${[...marked].join(", ")}` : "Nothing is ticked.");
    $("entry").value = "";
  },
  accept() {
    if (marked.size || hasConfirmedNone) return save([...marked], true);
    hasConfirmedNone = true;
    question("Nothing is ticked. Press Enter again if no label applies.");
  },
};

const regression = {
  placeholder: () => "Type the number, and press Enter",
  start() {},
  offered: () => [],
  hasDefault: () => false,
  isFree: true,
  accept: () => say("Type the number: a guess is never saved for you."),
};

export const mode = () => ({ classes, multilabel, regression })[state.task];
