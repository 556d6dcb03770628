// The pictures that were given last: a summary with a tile for each, and one of them in full.
import { announce, byId, counted, element, thumbnail } from "./dom.js";
import { nameForm } from "./enrol.js";
import { model, onContact } from "./model.js";
import { Photo } from "./photo.js";
import { tone, verdict } from "./scores.js";
import { enrolTogether } from "./together.js";

const MOST_PHOTOS = 200;
const TONES = { Named: "named", Answered: "named", Good: "named", Unknown: "unnamed", Defect: "unnamed", "No face": "unnamed", Failed: "failed" };

/** Which of `TONES` it is listed under. A group counts as unknown if any face is. */
function kindOf({ result, etag }) {
  if (!result) return etag ? "Failed" : null;
  const doubted = result.answers.find((answer) => tone(answer) === "unnamed");
  if (!doubted) return model.task === "defects" ? "Good" : model.people ? "Named" : "Answered";
  return doubted.label !== null ? "Defect" : doubted.reason === "no face" ? "No face" : "Unknown";
}

function caption(photo) {
  const answers = photo.result?.answers ?? [];
  if (answers.length < 2) return answers.length ? verdict(answers[0]) : photo.etag ? `Failed: ${photo.file.name}` : "Not answered yet";
  const unknown = answers.filter(({ label }) => label === null).length;
  return `${answers.length} faces${unknown ? `, ${unknown} unknown` : ""}`;
}

class Batch {
  kind = "All"; // which tiles are shown
  isStopped = false;
  isEnrolling = false;
  asking = null;

  constructor(files) {
    this.photos = files.map((file) => new Photo(file));
    for (const photo of this.photos) {
      photo.tile = element("button", { title: photo.file.name, onclick: (event) => this.open(photo, event) }, element("canvas"), element("span"));
    }
    this.chips = ["All", ...Object.keys(TONES)].map((value) => element("button", { value, onclick: () => this.filter(value) }));
  }

  get shown() {
    return this.photos.filter((photo) => ["All", kindOf(photo)].includes(this.kind));
  }

  choose(photo) {
    this.chosen = photo;
    byId("cards").replaceChildren(photo.node);
    photo.explain();
    this.draw();
    this.answer();
  }

  /** The tiles stay in view for a pointer. A key goes on to the answer. */
  open(photo, { detail }) {
    this.choose(photo);
    if (!detail) photo.chosen?.node.focus({ preventScroll: true });
    photo.heading.scrollIntoView({ block: "nearest" });
  }

  filter(kind) {
    this.kind = kind;
    this.choose(this.shown.includes(this.chosen) ? this.chosen : (this.shown[0] ?? this.chosen));
  }

  /** Resolves once each picture has been tried on the model as it is now. */
  answer() {
    return (this.asking ??= this.askEach().finally(() => (this.asking = null)));
  }

  async askEach() {
    const [fresh, unreached] = [this.photos.filter((photo) => !kindOf(photo)), new Set()];
    const isDue = (photo) => photo.etag !== model.etag && !unreached.has(photo) && (!this.isStopped || kindOf(photo) || photo === this.chosen);
    for (let photo; model && batch === this && (photo = [this.chosen, ...fresh, ...this.photos].find(isDue)); ) {
      await photo.ask();
      if (!photo.etag) unreached.add(photo);
      if (photo.result) photo.tile.firstChild.replaceWith(thumbnail(photo.picture));
      this.draw();
    }
    if (batch !== this || !fresh.some(kindOf)) return;
    const kinds = this.chips.filter(({ hidden }) => !hidden).map(({ textContent }) => textContent);
    announce(this.photos.length > 1 ? kinds.join(", ") : `${this.chosen.file.name}: ${this.chosen.summary() || this.chosen.message.textContent}`);
  }

  draw() {
    if (batch !== this) return;
    const [kinds, shown, total] = [this.photos.map(kindOf), new Set(this.shown), this.photos.length];
    const isCurrent = (photo) => photo.etag && photo.etag === model.etag;
    const done = this.photos.filter(isCurrent).length;
    byId("count").textContent = `${done < total ? `${done} of ` : ""}${counted(total, "picture")}`;
    Object.assign(byId("progress"), { max: total, value: done, hidden: done === total });
    Object.assign(byId("stop"), { textContent: this.isStopped ? "Go on" : "Stop", hidden: kinds.every(Boolean) && !(this.isEnrolling && !this.isStopped) });
    for (const chip of this.chips) {
      const count = kinds.filter((kind) => ["All", kind].includes(chip.value)).length;
      Object.assign(chip, { textContent: `${chip.value} ${count}`, ariaPressed: chip.value === this.kind, hidden: !count && chip.value !== this.kind });
    }
    this.photos.forEach((photo, index) => {
      const [className, text] = [`tile ${isCurrent(photo) ? TONES[kinds[index]] : "stale"}`, caption(photo)];
      Object.assign(photo.tile, { className, ariaLabel: `${photo.file.name}: ${text}`, ariaCurrent: photo === this.chosen, hidden: !shown.has(photo) });
      photo.tile.lastChild.textContent = text;
    });
    this.offerEnrolment(shown.size);
  }

  offerEnrolment(count) {
    const place = byId("together");
    if (!model?.editable) return place.replaceChildren();
    if (!place.firstChild) place.append(nameForm("Enrol all", "Enrol all", (label, message) => this.enrol(label, message)));
    place.querySelector("form").hidden = !count && !this.isEnrolling;
    place.querySelector("button").textContent = this.kind === "All" ? `Enrol all ${count}` : `Enrol these ${count}`;
  }

  async enrol(label, message) {
    const photos = this.shown;
    Object.assign(this, { isStopped: false, isEnrolling: true }).draw();
    try {
      await this.answer();
      return await enrolTogether(photos, label, message, () => this.isStopped || batch !== this);
    } finally {
      Object.assign(this, { isEnrolling: false }).draw();
    }
  }
}

let batch = null;

export function showPhotos(files) {
  if (files.length > MOST_PHOTOS) throw new Error(`That is ${counted(files.length, "file")}. Give up to ${MOST_PHOTOS} at a time.`);
  batch = files.length ? new Batch(files) : null;
  byId("batch").hidden = files.length < 2;
  byId("tiles").replaceChildren(...(batch?.photos.map(({ tile }) => tile) ?? []));
  byId("kinds").replaceChildren(...(batch?.chips ?? []));
  byId("together").replaceChildren();
  announce("");
  batch?.choose(batch.photos[0]);
}

byId("stop").onclick = () => {
  batch.isStopped = !batch.isStopped;
  batch.draw();
  batch.answer();
};
onContact(() => {
  batch?.chosen.explain();
  batch?.draw();
  batch?.answer();
});
