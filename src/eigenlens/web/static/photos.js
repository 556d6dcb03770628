// The photos that were dropped, chosen or pasted last.
import { call } from "./api.js";
import { Card } from "./card.js";
import { announce, busy, byId, counted, element, say } from "./dom.js";
import { enrol, nameForm } from "./enrol.js";
import { model, onChange, refreshModel } from "./model.js";

const MOST_PHOTOS = 200;
let cards = [];
let round = 0; // a newer round of questions ends an older one

export const canEnrol = ({ reason }) => model.editable && [undefined, "stranger"].includes(reason);

class PhotoCard extends Card {
  constructor(file) {
    const image = element("img", { alt: `${file.name}, as the server saw it` });
    super(file.name, image);
    Object.assign(this, { file, image });
  }

  async ask(isWanted) {
    const first = !this.image.src;
    try {
      const result = await call("POST", "predict", { evidence: true, picture: first }, { body: this.file });
      if (!isWanted()) return;
      if (first) this.image.src = result.picture;
      const undone = this.enrolledAs && this.enrolledAt !== model.etag && !model.labels.some(({ label, photos }) => String(label) === this.enrolledAs && photos.some((name) => name.includes(this.file.name.slice(-100))));
      if (!this.result || undone) this.say(result.warnings?.join("\n"));
      this.fit(result.width, result.height);
      const action = (face) => (result.answers.length > 1 ? `Enrol face ${face}` : "Enrol");
      this.show(result, (answer, face) => canEnrol(answer) && nameForm(action(face), (label) => this.enrol(label, face).finally(refreshModel)));
    } catch (error) {
      if (!isWanted()) return;
      this.show(null);
      this.say(error.message, true);
      if (error.mayPass) this.message.append(" ", element("button", { onclick: ({ target }) => busy(target, () => this.ask(() => true)) }, "Try again"));
    }
    this.heading.ariaBusy = null;
  }

  /** A question is asked over its own photo, or not at all. */
  agrees(question) {
    if (!this.node.isConnected) throw new Error("It needed a question, and other photos are shown now.");
    return confirm(question);
  }

  /** Gives whether the label has the photo now. */
  async enrol(label, face) {
    const what = this.result?.answers.length > 1 ? `face ${face}` : "this photo";
    try {
      const added = await enrol(this.file, label, face, (question) => this.agrees(question));
      this.say(added ? `Enrolled ${what} as ${label}.` : added === null ? "Nothing was saved." : `${label} already has ${what}.`);
      this.enrolledAs = added ? label : null;
      this.enrolledAt = model.etag;
      return added !== null;
    } catch (error) {
      this.say(error.message, true);
      if (!this.node.isConnected) say(byId("people-message"), `${this.file.name} was not enrolled. ${error.message}`, true);
      return false;
    }
  }
}

const distance = ({ node }) => Math.abs(node.getBoundingClientRect().top + node.offsetHeight / 2 - innerHeight / 2);

async function askAll() {
  const own = ++round;
  const isWanted = () => own === round;
  const fresh = cards.filter((card) => !card.image.src);
  for (const card of cards) card.heading.ariaBusy = "true";
  for (const card of model ? new Set([...fresh, ...cards.toSorted((a, b) => distance(a) - distance(b))]) : []) if (isWanted()) await card.ask(isWanted);
  const spoken = fresh.map((card) => `${card.file.name}: ${card.summary() || card.message.textContent}`);
  if (isWanted() && spoken.length) announce(spoken.join(". "));
}

/** Which face of a group is meant, only the user can say. */
async function enrolAll(label, message) {
  const [all, done] = [cards, []];
  for (const card of all) {
    if (cards !== all) break; // a question now would stand over other photos
    if (!card.result) await card.ask(() => true);
    card.node.scrollIntoView({ block: "nearest" });
    const answers = card.result?.answers ?? [];
    if (answers.length > 1) card.say("Not enrolled: choose one of its faces below.", true);
    else if (answers.length && !canEnrol(answers[0])) card.say("Not enrolled: see its answer below.", true);
    else if (answers.length && (await card.enrol(label, 1))) done.push(card);
  }
  const rest = all.length - done.length;
  const outcome = `${label} has ${done.length} of ${counted(all.length, "photo")}.`;
  if (cards === all) {
    say(message, outcome + (rest ? " The others say why not." : ""), rest > 0);
    message.scrollIntoView({ block: "nearest" });
  } else say(byId("people-message"), `"Enrol all" was stopped. ${outcome}`, rest > 0);
  await refreshModel();
  return !rest;
}

function offerAll() {
  const place = byId("together");
  place.hidden = !(cards.length > 1 && model?.editable);
  if (place.hidden || place.children.length) return;
  const message = element("p", { className: "message" });
  place.append(nameForm(`Enrol all ${cards.length} photos`, (label) => enrolAll(label, message)), message);
}

export function showPhotos(files) {
  if (files.length > MOST_PHOTOS) throw new Error(`That is ${counted(files.length, "file")}. Give up to ${MOST_PHOTOS} at a time.`);
  cards = files.map((file) => new PhotoCard(file));
  byId("cards").replaceChildren(...cards.map((card) => card.node));
  byId("together").replaceChildren();
  announce("");
  offerAll();
  return askAll();
}

onChange(offerAll);
onChange(askAll);
