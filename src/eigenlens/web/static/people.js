// The list of labels, with their photos, renaming and removal.
import { call } from "./api.js";
import { busy, byId, counted, element, question } from "./dom.js";
import { nameInput, tidy } from "./enrol.js";
import { model, onChange, sayOutcome } from "./model.js";

const MOST_LISTED = 500;
const UNSPLIT = { ø: "o", ł: "l", đ: "d", ß: "ss", æ: "ae", œ: "oe", ı: "i" }; // Unicode takes no accent off these
const [list, filter] = [byId("people"), byId("filter")];
const opened = new Set();

const bare = (text) => String(text).toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "").replace(/./g, (letter) => UNSPLIT[letter] ?? letter);
const keyed = (node, ...key) => Object.assign(node, { key: JSON.stringify(key) });
const stops = () => [...list.querySelectorAll("summary, button")].filter((node) => !node.closest("details:not([open]) ul"));

function questionFor(label, photos, photo) {
  if (photo === undefined) return `Remove ${label} and ${photos.length === 1 ? "the one photo" : `all ${photos.length} photos`}?`;
  const left = photos.length - 1;
  return `Remove ${photo} from ${label}? ${left ? `That leaves ${counted(left, "photo")}.` : `It is the only photo, so ${label} goes too.`}`;
}

/** `edit` gives what to say, and may give the key of what should have the focus if the button goes. */
function editButton(action, ariaLabel, key, edit) {
  const button = keyed(element("button", { ariaLabel }, action), ...key);
  button.onclick = async () => {
    // Focus goes to the next row of the same list, or else to the one before.
    const row = button.closest("li");
    const neighbour = (row.nextElementSibling ?? row.previousElementSibling ?? row.parentNode.closest("li")?.nextElementSibling)?.querySelector(":scope > button:last-child");
    const headers = { "If-Match": model.etag };
    const send = (method, query) => busy(button, () => call(method, "people", query, { headers }));
    const { text, warnings = [], next, isError } = (await edit(send).catch((error) => ({ text: error.message, isError: true }))) ?? {};
    if (text) await sayOutcome(byId("people-message"), [text, ...warnings].join("\n"), isError);
    if (document.activeElement === document.body || !button.isConnected) focusOn(JSON.stringify(next), button.key, neighbour?.key);
  };
  return button;
}

function removeButton(label, photos, photo) {
  return editButton("Remove", photo ? `Remove ${photo} from ${label}` : `Remove ${label}`, ["remove", label, photo], async (send) => {
    const last = model.recipe === "faces" && model.labels.length === 1 && (!photo || photos.length === 1);
    if (!(await question(questionFor(label, photos, photo) + (last ? ` Nothing is left then, so ${model.name} is deleted.` : ""), ["Remove"]))) return;
    const { photos: count, warnings } = await send("DELETE", { label, last, ...(photo && { photo }) });
    return { text: `Removed ${counted(count, "photo")} of ${label}.`, warnings };
  });
}

function renameButton(label) {
  return editButton("Rename", `Rename ${label}`, ["rename", label], async (send) => {
    const input = Object.assign(nameInput("The new name", "The new name"), { value: label, required: true, pattern: ".*\\S.*", onfocus: () => input.select() });
    if (!(await question(`Rename ${label} to:`, ["Rename"], input))) return;
    const to = tidy(input.value);
    if (to === String(label)) return;
    const done = (text) => ({ warnings }) => ({ text, warnings, next: ["rename", to] });
    return send("PATCH", { label, to, ask: true }).then(done(`Renamed ${label} to ${to}.`), async (error) => {
      if (!error.warnings) throw error;
      const [choice, text] = error.warnings[0].startsWith("The model has") ? ["Merge", `Merged ${label} into ${to}.`] : ["Rename", `Renamed ${label} to ${to}.`];
      if (await question(error.warnings.join("\n"), [choice])) return send("PATCH", { label, to, merge: true }).then(done(text));
    });
  });
}

function focusOn(...keys) {
  const all = stops();
  (keys.map((key) => all.find((node) => node.key === key)).find(Boolean) ?? byId("people-title")).focus({ preventScroll: true });
}

function rowFor({ label, photos }) {
  if (!model.editable) return element("li", {}, element("span", {}, String(label)));
  const own = element("ul");
  const summary = keyed(element("summary", {}, `${label} `, element("small", {}, counted(photos.length, "photo"))), "open", label);
  const details = element("details", { open: opened.has(label) }, summary, own);
  details.ontoggle = () => {
    opened[details.open ? "add" : "delete"](label);
    if (!details.open || own.children.length) return;
    own.append(...photos.map((name) => element("li", {}, element("span", {}, name || "(no name)"), name && removeButton(label, photos, name))));
  };
  details.ontoggle();
  return element("li", {}, details, renameButton(label), removeButton(label, photos));
}

function listPeople() {
  const wanted = bare(filter.value.trim());
  const found = model.labels.filter(({ label }) => bare(label).includes(wanted));
  const [place, focused] = [list.scrollTop, list.contains(document.activeElement) && document.activeElement];
  list.replaceChildren(...found.slice(0, MOST_LISTED).map(rowFor));
  list.scrollTop = place;
  if (focused && !focused.disabled) focusOn(focused.key);
  const more = found.length - MOST_LISTED;
  byId("unlisted").textContent = more > 0 ? `Search for the other ${more.toLocaleString("en")}.` : found.length ? "" : wanted ? "Nothing matches." : "Nobody yet.";
}

filter.oninput = listPeople;
onChange(() => {
  byId("people-title").textContent = model.people ? "People" : "Labels";
  filter.hidden = model.labels.length <= 10 && !filter.value;
  byId("known").replaceChildren(...model.labels.map(({ label }) => element("option", { value: label })));
  listPeople();
});
