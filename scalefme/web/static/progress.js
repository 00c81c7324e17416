// How far the work is, and how good: the counts, the estimate, and the audit.
import { act } from "./acts.js";
import { state, watchState } from "./api.js";
import { $, counted, percent, setText } from "./dom.js";

const shares = (low, high) => `${Math.round(100 * low)}–${percent(high)}`;
const rounded = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 3 });

function quality() {
  const { audit, estimate, task } = state;
  if (audit?.interval) {
    const skipped = audit.skipped ? `, and ${audit.skipped} skipped` : "";
    const title = task === "regression" ? "Within their interval" : "Likely right";
    return [title, shares(...audit.interval), `${audit.right} of ${audit.done} audited rows were right${skipped}`];
  }
  if (!estimate) return ["Likely right", "–", "an audit measures it"];
  const [title, low, high] = estimate;
  return [title, task === "regression" ? `${rounded(low)}–${rounded(high)}` : shares(low, high), "a rough estimate: an audit measures it"];
}

function showAudit() {
  const { audit } = state, since = audit && `This is of the guesses from ${counted(audit.labels_then, "label")}, which the download keeps for the accepted rows.`;
  setText("audit", !audit ? "Audit" : audit.left ? `Go on with the audit: ${audit.left} left` : "Audit more rows");
  setText("outcome", audit?.outcome ? `${audit.outcome} ${since}` : "");
  $("audit-anew").hidden = !audit;
  $("save").disabled = $("audit").disabled = $("audit-anew").disabled = !state.has_guesses;
}

watchState(() => {
  const { changed, classes } = state, [title, figure, note] = quality(), tasks = state.status.match(/(\d+) of (\d+)/);
  const texts = {
    name: state.person ? `${state.name} · ${state.person}` : state.name,
    status: state.status,
    activity: state.notice || (state.ready && (state.busy ? "Updating…" : `Saved in ${state.file}`)) || "",
    count: state.labelled.toLocaleString(),
    "count-note": `of ${counted(state.rows, "row")}${state.task === "regression" ? "" : `, in ${counted(classes.length, "class")}`}`,
    "interval-title": title,
    interval: figure,
    "interval-note": note,
    changed: changed ? percent(changed[1]) : "–",
    "changed-note": changed ? `of the rows, by the last ${changed[0]} labels` : "known after more labels",
  };
  for (const [id, text] of Object.entries(texts)) setText(id, text);
  if (tasks) Object.assign($("bar"), { max: tasks[2], value: tasks[1] });
  $("changing").hidden = state.task === "regression";
  $("preparing").hidden = state.ready || Boolean(state.problem);
  $("card").hidden = $("side").hidden = !state.ready;
  for (const id of ["undo", "redo"]) Object.assign($(id), { disabled: !state[id], title: state[id] ?? "" });
  $("download").disabled = !state.ready || !(state.labelled || state.has_guesses);
  showAudit();
});

const audit = (anew) => act("audit", { count: Number($("audit-size").value), precision: Number($("audit-precision").value), anew });
$("audit").onclick = (event) => event.detail > 1 || audit(false);
$("audit-anew").onclick = () => confirm("Replace the audit by one of the guesses as they are now? Its labels stay.") && audit(true);
