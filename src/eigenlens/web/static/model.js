// What the model file holds now. The command line may change it at any time.
import { call } from "./api.js";
import { byId, pause, say } from "./dom.js";

export let model = null;
const [changeListeners, contactListeners] = [[], []];
const outcomes = new Set();
let latest = Promise.resolve();

export const onChange = (listener) => changeListeners.push(listener);
/** Whenever the server has answered, with a change or without. */
export const onContact = (listener) => contactListeners.push(listener);

async function load() {
  const headers = model ? { "If-None-Match": model.etag } : {};
  try {
    const fresh = await call("GET", "model", {}, { headers, patience: 30_000 });
    say(byId("connection"), "", true);
    if (fresh) {
      fresh.labels.sort((a, b) => String(a.label).localeCompare(String(b.label), undefined, { numeric: true }));
      model = fresh;
      for (const place of outcomes) say(place);
      outcomes.clear();
      for (const listener of changeListeners) listener();
    }
    for (const listener of contactListeners) listener();
  } catch (error) {
    say(byId("connection"), error.message, true);
  }
}

/** One at a time, so that an older reply cannot replace a newer one. */
export const refreshModel = () => (latest = latest.then(load));

/** Says how an edit went. The next change of the model takes that back, as it may no longer hold. */
export async function sayOutcome(place, text, isError) {
  await refreshModel();
  outcomes.add(place);
  say(place, text, isError);
  place.scrollIntoView({ block: "nearest" });
}

export async function watchModel() {
  for (;;) {
    if (!document.hidden || !model) await refreshModel();
    await pause(1500);
  }
}
