// The row that is being labelled.
import { card, watchCard } from "./acts.js";
import { state } from "./api.js";
import { $, make } from "./dom.js";
import { answer, listed, votes, whole } from "./rows.js";

function about() {
  const blind = state.audit?.left ? ` · audit, ${state.audit.left} to go, with the guess hidden` : " · with the guess hidden";
  return [`Id ${card.id}${card.is_blind ? blind : ""}`, ...(card.label ? [" · labelled ", answer(card.label), card.by && ` by ${card.by}`] : [])];
}

function remarks() {
  const isNumber = state.task === "regression";
  return [
    card.votes.length > 0 && make("div", {}, "People disagree, and your label settles it.", ...votes(card)),
    isNumber && card.guess && !card.label && make("div", {}, `Likely ${card.guess}`),
    state.task !== "classes" && card.rather && make("div", {}, "The other labels suggest ", answer(card.rather)),
    ...card.hints.map(([source, hint]) => make("div", {}, `Hint from ${source}: `, answer(hint))),
  ].filter(Boolean);
}

watchCard(() => {
  $("choosing").hidden = $("accept").hidden = $("skip").hidden = !card;
  $("similar").hidden = !card || card.is_blind;
  $("remove").hidden = !card?.label;
  $("examples-title").hidden = !card?.examples.length;
  $("examples").replaceChildren(...(card?.examples ?? []).map(listed));
  $("about").replaceChildren(...(card ? about() : []));
  $("remarks").replaceChildren(...(card ? remarks() : []));
  $("item").replaceChildren(...(card ? whole(card) : ["Every row has been labelled or skipped, or is with someone else."]));
  $("item").scrollTop = 0;
});
