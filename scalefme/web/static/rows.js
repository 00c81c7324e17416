// A row's content: whole for the card, and brief for a list.
import { act } from "./acts.js";
import { send, state } from "./api.js";
import { make, named } from "./dom.js";

function picture(row, column) {
  const image = make("img", { alt: `Picture ${row.id}`, className: row.has_pixels ? "pixels" : "" });
  image.onload = () => URL.revokeObjectURL(image.src);
  send(`picture/${row.row}/${column}`).then((response) => response.blob()).then(
    (blob) => { image.src = URL.createObjectURL(blob); }, (error) => { image.alt = error.message; });
  return image;
}

export function answer(label) {
  if (state.task === "classes") return named(label);
  return make("bdi", {}, label === "[]" ? "no label" : label.replaceAll(";", "; "));
}

export function whole(row) {
  const isAlone = row.fields.length === 1;
  const fields = row.fields.flatMap(([name, value, isProse]) => [
    make("dt", { dir: "auto", hidden: isAlone && isProse }, name), make("dd", { dir: "auto", className: isProse ? "text" : "" }, value || (isProse && "(empty)"))]);
  const parts = [...row.pictures.map((column) => picture(row, column)), ...(fields.length ? [make("dl", {}, ...fields)] : [])];
  return parts.length ? parts : [`Row ${row.id}`];
}

export const votes = (row) => row.votes.map(([by, label]) => make("div", {}, `${by || "Earlier"}: `, answer(label)));

function verdict(row) {
  if (row.votes.length) return votes(row);
  if (row.label) return [answer(row.label), row.rather && make("div", {}, "rather ", answer(row.rather))];
  return row.guess ? ["likely ", answer(row.guess)] : [];
}

export function brief(row) {
  const text = row.fields.map(([name, value, isProse]) => (isProse ? value : `${name} ${value}`)).join(" · ");
  return [
    row.pictures.length > 0 && picture(row, row.pictures[0]),
    make("span", { className: "what", dir: "auto" }, text.slice(0, 300) || (row.pictures.length ? row.id : `Row ${row.id}`)),
    make("span", { className: "class" }, ...verdict(row)),
  ];
}

export const listed = (row) => make("li", {}, make("button", { onclick: () => act("item", { row: row.row }) }, ...brief(row)));
