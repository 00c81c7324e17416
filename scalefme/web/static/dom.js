// Small pieces of the page. Users' text only ever enters it as text nodes.

const hues = new Map();

export const $ = (id) => document.getElementById(id);
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export function colourOf(name) {
  if (!name) return "#8a93a3";
  if (!hues.has(name)) hues.set(name, hues.size);
  const at = hues.get(name);
  return `oklch(${[0.62, 0.76, 0.54][at % 3]} 0.16 ${(250 + at * 137.5) % 360})`;
}

export function named(name) {
  const dot = make("span", { className: "dot" });
  dot.style.background = colourOf(name);
  const pieces = name.split(/(?<=_)/).flatMap((piece) => [piece, make("wbr", {})]);
  return make("span", { className: "named" }, dot, make("bdi", {}, ...pieces));
}
