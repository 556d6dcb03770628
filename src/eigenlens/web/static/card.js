// One picture with its numbered boxes, and beside it an answer for each.
import { element, say, thumbnail } from "./dom.js";
import { explanation, tone, verdict } from "./scores.js";

const percents = (box, { width, height }) => box.map((value, index) => (100 * value) / (index % 2 ? height : width));
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function placed(node, box, result) {
  const [left, top, width, height] = percents(box, result).map((value) => `${value}%`);
  Object.assign(node.style, { left, top, width, height });
  return node;
}

function markFor(answer, number, result) {
  const [left, top, wide, tall] = percents(answer.box, result);
  const tag = element("span", { className: "tag" }, number, element("span", {}, `${number && ". "}${verdict(answer)}`));
  // Centred below its box, as far as that keeps it inside the picture.
  const [x, y] = [left + wide / 2, top + tall].map((share) => Math.min(Math.max(share, 0), 100));
  Object.assign(tag.style, { left: `${x}%`, top: `${y}%`, translate: `clamp(${-x}cqw, -50%, ${100 - x}cqw - 100%) min(0px, ${100 - y}cqh - 100%)` });
  return element("div", { className: tone(answer) }, placed(element("div", { className: "box" }), answer.box, result), tag);
}

/** A map over the whole picture, and a box round each flaw. */
function mapOf({ map, boxes = [] }, result) {
  const heat = map ? [element("img", { className: "heat", src: map, alt: "" })] : [];
  return [...heat, ...boxes.map((box) => placed(element("div", { className: "flaw unnamed" }), box, result))];
}

/** One answer: a tab in the list of faces, and what is shown when that is chosen. */
class Row {
  tab = element("button");
  title = element("div", { className: "title" });
  scores = element("div");
  action = element("div");
  evidence = element("div");
  node = element("article", { tabIndex: -1 }, this.title, this.scores, this.action, this.evidence);
}

export class Card {
  // The tabs serve the keyboard and screen readers, and outlive a webcam's frames.
  marks = element("div", { className: "marks", ariaHidden: "true" });
  tabs = element("div", { className: "faces", role: "group", ariaLabel: "The faces" });
  answers = element("div");
  message = element("p", { className: "message" });
  rows = [];
  result = null;

  constructor(title, picture) {
    this.picture = picture;
    this.heading = element("h2", {}, title);
    this.frame = element("div", { className: "frame", hidden: true }, picture, this.marks);
    this.view = element("div", { className: "view" }, this.frame, this.tabs);
    const panes = element("div", { className: "panes" }, this.view, this.answers);
    this.node = element("section", { className: "card", ariaLabel: title }, this.heading, this.message, panes);
    const rowAt = (target) => this.rows.find(({ node, tab, mark }) => [node, tab, mark].some((part) => part?.contains(target)));
    this.node.onpointerover = ({ target, pointerType }) => this.light({ pointed: pointerType === "mouse" && rowAt(target) });
    this.node.onpointerleave = () => this.light({ pointed: null });
    this.node.addEventListener("focusin", ({ target }) => this.light({ focused: rowAt(target) }));
    this.node.addEventListener("focusout", () => this.light({ focused: null }));
    this.marks.onclick = this.tabs.onclick = ({ target }) => rowAt(target) && this.goTo(rowAt(target));
    new ResizeObserver(() => this.fitTags()).observe(this.frame);
  }

  say(text, isError) {
    say(this.message, text, isError);
  }

  fit(width, height) {
    this.frame.hidden = false;
    this.frame.style.setProperty("--aspect", width / height);
  }

  choose(chosen) {
    this.chosen = chosen;
    for (const row of this.rows) [row.tab.ariaCurrent, row.node.hidden] = [row === chosen, row !== chosen];
    this.explain();
  }

  goTo(row) {
    this.choose(row);
    row.node.focus({ preventScroll: true });
    row.title.scrollIntoView({ block: "nearest" });
  }

  light(change) {
    Object.assign(this, change);
    for (const row of this.rows) {
      const isLit = this.rows.length > 1 && [this.pointed, this.focused].includes(row);
      for (const node of [row.tab, row.mark]) node?.classList.toggle("lit", isLit);
    }
  }

  /** A name is whole or it is left out: one that would cover another's tag or face gives way to its number. */
  fitTags() {
    const parts = [...this.marks.querySelectorAll(".tag, .box")];
    const tags = parts.filter((part) => part.matches(".tag"));
    if (tags.length < 2) return;
    for (const tag of tags) tag.parentNode.classList.remove("lit");
    for (const tag of tags) tag.classList.add("brief");
    for (const tag of tags) {
      tag.classList.remove("brief");
      const own = tag.getBoundingClientRect();
      tag.classList.toggle("brief", parts.some((part) => part.parentNode !== tag.parentNode && overlap(own, part.getBoundingClientRect())));
    }
    this.light();
  }

  /** A subclass adds to a row what it offers, and explains the chosen one. */
  complete() {}
  explain() {}

  /** Null clears it. */
  show(result) {
    const [answers, marks] = [result?.answers ?? [], []];
    this.result = result;
    for (const { node, tab } of this.rows.splice(answers.length)) for (const part of [node, tab]) part.remove();
    answers.forEach((answer, index) => {
      const [row, number] = [(this.rows[index] ??= new Row()), answers.length > 1 ? `${index + 1}` : ""];
      if (!row.node.parentNode) this.tabs.append(row.tab), this.answers.append(row.node);
      const title = `${number && `${number}. `}${verdict(answer)}`;
      const face = () => (answer.box ? [thumbnail(this.picture, result, answer.box)] : []);
      row.node.className = `answer ${tone(answer)}`;
      row.title.replaceChildren(...face(), element("h3", {}, title));
      row.tab.className = `face ${tone(answer)}`;
      row.tab.replaceChildren(...face(), element("span", {}, title));
      row.scores.replaceChildren(...explanation(answer));
      row.mark = answer.box && markFor(answer, number, result);
      marks.push(...mapOf(answer, result), ...(row.mark ? [row.mark] : []));
      this.complete(row, answer, index + 1);
    });
    this.marks.replaceChildren(...marks);
    this.tabs.hidden = answers.length < 2;
    this.fitTags();
    this.choose(this.rows.includes(this.chosen) ? this.chosen : this.rows[0]);
  }

  summary() {
    return this.result?.answers.map(verdict).join("; ") ?? "";
  }
}
