// From what is typed to a class. Only its own name, in any case or spacing, means a class unasked.
import { ask, state } from "./api.js";

export let descriptions = {};
export const loadDescriptions = async () => { descriptions = Object.assign(Object.create(null), await ask("descriptions")); };
export const tidy = (text) => text.trim().replace(/\s+/g, " ");
export const classNames = () => state.classes.map(([name]) => name);

function keyOf(name) {
  if (/^-?\d+(\.0*)?$/.test(name)) return name.replace(/\.0*$/, "").replace(/^(-?)0+(?=\d)/, "$1");
  return name.length < 3 ? name : name.toLowerCase().replace(/(?<=\p{L})[_ -](?=\p{L})/gu, "");
}

const letters = (text) => text.split("").toSorted().join("");

function editDistance(first, second) {
  let costs = Array.from({ length: second.length + 1 }, (_, at) => at);
  for (let i = 0; i < first.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < second.length; j++) next.push(Math.min(next[j] + 1, costs[j + 1] + 1, costs[j] + (first[i] !== second[j])));
    costs = next;
  }
  return costs.at(-1);
}

export const sameClass = (typed) => classNames().find((name) => name === typed) ?? classNames().find((name) => keyOf(name) === keyOf(typed));

// The classes that may be meant, the likeliest first.
export function similarClasses(typed) {
  const plain = typed.toLowerCase(), same = sameClass(typed);
  function rank(name) {
    const own = name.toLowerCase();
    if (name === same) return 0;
    if (own.startsWith(plain)) return 1;
    if (plain.split(" ").every((word) => own.includes(word))) return 2;
    const slips = plain.length < 3 || /^\d/.test(plain) ? 0 : plain.length < 5 ? 1 : 2;
    const isSwapped = slips > 0 && letters(own) === letters(plain);
    const isNear = isSwapped || (Math.abs(own.length - plain.length) <= slips && editDistance(own, plain) <= slips);
    return isNear || (own.length > 2 && plain.includes(own)) ? 3 : Infinity;
  }
  const ranked = classNames().map((name) => [rank(name), name]).filter(([place]) => place < Infinity);
  return ranked.toSorted((a, b) => a[0] - b[0] || a[1].length - b[1].length).slice(0, 50).map(([, name]) => name);
}
