// The list of labels, with their photos, and removal.
import { call } from "./api.js";
import { busy, byId, counted, element, say } from "./dom.js";
import { model, onChange, refreshModel } from "./model.js";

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

function removeButton(label, photos, photo) {
  const button = element("button", { ariaLabel: photo ? `Remove ${photo} from ${label}` : `Remove ${label}` }, "Remove");
  button.onclick = async () => {
    const headers = { "If-Match": model.etag };
    const last = model.recipe === "faces" && model.labels.length === 1 && (!photo || photos.length === 1);
    if (!confirm(questionFor(label, photos, photo) + (last ? ` Nothing is left then, so ${model.name} is deleted.` : ""))) return;
    // Focus goes to the next row of the same list, or else to the one before.
    const row = button.closest("li");
    const neighbour = (row.nextElementSibling ?? row.previousElementSibling ?? row.parentNode.closest("li")?.nextElementSibling)?.querySelector(":scope > button");
    await busy(button, async () => {
      try {
        const { photos: count, warnings = [] } = await call("DELETE", "people", { label, last, ...(photo && { photo }) }, { headers });
        say(byId("people-message"), [`Removed ${counted(count, "photo")} of ${label}.`, ...warnings].join("\n"));
      } catch (error) {
        say(byId("people-message"), error.message, true);
      }
      await refreshModel();
    });
    if (document.activeElement === document.body) focusOn(button.key, neighbour?.key);
  };
  return keyed(button, "remove", label, photo);
}

function focusOn(...keys) {
  const all = stops();
  (keys.map((key) => all.find((node) => node.key === key)).find(Boolean) ?? byId("people-title")).focus({ preventScroll: true });
}

function rowFor({ label, photos }) {
  if (!model.editable) return element("li", {}, String(label));
  const own = element("ul");
  const summary = keyed(element("summary", {}, `${label} `, element("small", {}, counted(photos.length, "photo"))), "open", label);
  const details = element("details", { open: opened.has(label) }, summary, own);
  details.ontoggle = () => {
    opened[details.open ? "add" : "delete"](label);
    if (!details.open || own.children.length) return;
    own.append(...photos.map((name) => element("li", {}, element("span", {}, name || "(no name)"), name && removeButton(label, photos, name))));
  };
  details.ontoggle();
  return element("li", {}, details, removeButton(label, photos));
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
