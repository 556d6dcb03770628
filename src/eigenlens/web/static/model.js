// What the model file holds now. The command line may change it at any time.
import { call } from "./api.js";
import { byId, pause, say } from "./dom.js";

export let model = null;
const listeners = [];
let latest = Promise.resolve();

export const onChange = (listener) => listeners.push(listener);

async function load() {
  const headers = model ? { "If-None-Match": model.etag } : {};
  try {
    const fresh = await call("GET", "model", {}, { headers, patience: 30_000 });
    say(byId("connection"), "", true);
    if (!fresh) return;
    fresh.labels.sort((a, b) => String(a.label).localeCompare(String(b.label), undefined, { numeric: true }));
    model = fresh;
    for (const listener of listeners) listener();
  } catch (error) {
    say(byId("connection"), error.message, true);
  }
}

/** One at a time, so that an older reply cannot replace a newer one. */
export const refreshModel = () => (latest = latest.then(load));

export async function watchModel() {
  for (;;) {
    if (!document.hidden || !model) await refreshModel();
    await pause(1500);
  }
}
