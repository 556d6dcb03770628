// The photos that were dropped, chosen or pasted last.
import { call } from "./api.js";
import { Card } from "./card.js";
import { announce, byId, counted, element, say } from "./dom.js";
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
      if (!this.result) this.say(result.warnings?.join("\n"));
      this.fit(result.width, result.height);
      const action = (face) => (result.answers.length > 1 ? `Enrol face ${face}` : "Enrol");
      this.show(result, (answer, face) => canEnrol(answer) && nameForm(action(face), (label) => this.enrol(label, face).finally(refreshModel)));
    } catch (error) {
      if (!isWanted()) return;
      this.show(null);
      this.say(error.message, true);
    }
    this.heading.ariaBusy = null;
  }

  /** Gives whether the label has the photo now. */
  async enrol(label, face) {
    const what = this.result?.answers.length > 1 ? `face ${face}` : "this photo";
    try {
      const added = await enrol(this.file, label, face);
      this.say(added ? `Enrolled ${what} as ${label}.` : added === null ? "Nothing was saved." : `${label} already has ${what}.`);
      return added !== null;
    } catch (error) {
      this.say(error.message, true);
      if (!this.node.isConnected) say(byId("people-message"), `${this.file.name} was not enrolled. ${error.message}`, true);
      return false;
    }
  }
}

async function askAll() {
  const own = ++round;
  const isWanted = () => own === round;
  const fresh = cards.filter((card) => !card.image.src);
  for (const card of cards) card.heading.ariaBusy = "true";
  for (const card of model ? new Set([...fresh, ...cards]) : []) if (isWanted()) await card.ask(isWanted);
  const spoken = fresh.map((card) => `${card.file.name}: ${card.summary() || card.message.textContent}`);
  if (isWanted() && spoken.length) announce(spoken.join(". "));
}

/** Which face of a group is meant, only the user can say. */
async function enrolAll(label, message) {
  const [all, done] = [cards, []];
  for (const card of all) {
    if (!card.result) await card.ask(() => true);
    const answers = card.result?.answers ?? [];
    if (answers.length > 1) card.say("Not enrolled: choose one of its faces below.", true);
    else if (answers.length && !canEnrol(answers[0])) card.say("Not enrolled: see its answer below.", true);
    else if (answers.length && (await card.enrol(label, 1))) done.push(card);
  }
  const rest = all.length - done.length;
  say(message, `${label} has ${done.length} of these ${counted(all.length, "photo")}.${rest ? " The others say why not." : ""}`, rest > 0);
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
