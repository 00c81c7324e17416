// The labelling page: it starts its parts, and keeps asking the server for news.
import { act, card } from "./acts.js";
import { ask, showProblem, state } from "./api.js";
import "./card.js";
import "./choosing.js";
import "./finishing.js";
import { loadDescriptions } from "./names.js";
import "./progress.js";
import "./review.js";

async function poll() {
  try {
    await ask("state");
    if (state.ready && card === undefined) {
      await loadDescriptions();
      await act("next");
    }
  } catch (error) {
    showProblem(error.message);
  }
  setTimeout(poll, state.busy && !state.person ? 250 : 1000);
}

poll();
