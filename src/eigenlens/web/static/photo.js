// A picture that was dropped, chosen or pasted: its answers, their evidence, and enrolment.
import { call } from "./api.js";
import { Card } from "./card.js";
import { element, thumbnail } from "./dom.js";
import { canEnrol, enrol, nameForm, sourceName } from "./enrol.js";
import { model } from "./model.js";
import { evidenceFigure, hasEvidence } from "./scores.js";

export class Photo extends Card {
  etag = null; // of the model that answered, or that refused the file

  constructor(file) {
    super(file.name, element("img", { alt: `${file.name}, as the server saw it` }));
    this.file = file;
  }

  async ask() {
    const [{ etag, task, editable }, isFirst] = [model, !this.picture.src];
    this.heading.ariaBusy = "true";
    try {
      const result = await call("POST", "predict", { evidence: Boolean(task), picture: isFirst, embedding: editable }, { body: this.file });
      if (isFirst) await Object.assign(this.picture, { src: result.picture }).decode();
      this.etag = etag;
      this.say(result.warnings?.join("\n"));
      this.fit(result.width, result.height);
      this.show(result);
    } catch (error) {
      this.etag = error.mayPass ? null : etag;
      this.show(null);
      this.say(error.mayPass ? "Waiting for the server." : error.message, !error.mayPass);
    }
    this.heading.ariaBusy = null;
  }

  complete(row, answer, face) {
    const isGroup = this.result.answers.length > 1;
    if (!canEnrol(answer)) row.action.replaceChildren();
    else if (!row.action.firstChild) row.action.append(nameForm(isGroup ? `Enrol face ${face}` : "Enrol", this.file.name, (label) => this.enrol(label, face)));
    const [best] = answer.candidates;
    if (answer.reason === "stranger" && best?.photo === sourceName(this.file, isGroup && face)) {
      const text = `${best.label} has a photo of this name. An enrolled photo is still unknown if it is unlike most of the person's others.`;
      row.scores.append(element("p", { className: "message" }, text));
    }
    row.isExplained = !hasEvidence(answer);
    row.evidence.replaceChildren(...(row.isExplained ? [] : [evidenceFigure(answer)]));
  }

  /** A map takes fifty predictions, so only the one in view is asked for. */
  async explain() {
    const [result, row, index] = [this.result, this.chosen, this.rows.indexOf(this.chosen)];
    if (!this.node.isConnected || !row || row.isExplained) return;
    row.isExplained = true;
    try {
      const answer = (await call("POST", "predict", { evidence: true, face: index + 1 }, { body: this.file })).answers[index];
      if (result === this.result && answer?.evidence) row.evidence.replaceChildren(evidenceFigure(answer));
    } catch (error) {
      row.isExplained = !error.mayPass;
      if (!error.mayPass) row.evidence.replaceChildren(element("p", { className: "message error" }, error.message));
    }
  }

  /** As `enrol` takes it. */
  face(face = 1) {
    const { answers } = this.result;
    return { file: this.file, face, isGroup: answers.length > 1, picture: thumbnail(this.picture, this.result, answers[face - 1].box) };
  }

  async enrol(label, face) {
    const own = this.face(face);
    const [what, reply] = [own.isGroup ? `face ${face}` : "this photo", await enrol(own, label)];
    return { text: { added: `Enrolled ${what} as ${label}.`, known: `${label} already has ${what}.` }[reply] ?? "Nothing was saved.", isDone: Boolean(reply) };
  }
}
