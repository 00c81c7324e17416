// Downloading all labels, and saving the model.
import { say } from "./acts.js";
import { ask, attempt, send } from "./api.js";
import { $, make } from "./dom.js";

const showingProgress = (text, work) => attempt(async () => {
  say(text);
  try {
    say(await work());
  } catch (error) {
    say("");
    throw error;
  }
});

$("download").onclick = showingProgress("Writing the labels…", async () => {
  const suffix = $("format").value, download = `all-labels.${suffix === "zarr" ? "zarr.zip" : suffix}`;
  const response = await send(`labels.${suffix}${$("keep-columns").checked ? "?columns" : ""}`);
  make("a", { href: URL.createObjectURL(await response.blob()), download }).click();
  return `Downloaded ${download}`;
});
$("save").onclick = showingProgress("Fitting the model…", async () => `Saved the model as ${await ask("save")}`);
