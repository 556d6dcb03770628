// An answer in words, bars and a map.
import { counted, element } from "./dom.js";
import { model } from "./model.js";

const number = (value) => value.toFixed(2).replace("-0.00", "0.00");
const percent = (share) => (share > 0.99 ? "over 99%" : share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`);
const FAULTS = {
  "no face": "The face may be too small, turned away or hidden.",
  "too small": "This is too small to be named safely.",
  blank: "This picture is blank.",
  noise: "This picture is only noise.",
  "no colour": "This picture is grey, and the model tells its labels apart by colour too.",
};

export const tone = (answer) => (answer.label === null || answer.boxes?.length ? "unnamed" : "named");

export function verdict({ label, reason, candidates, areas }) {
  if (areas) return `Largest area: ${label}`;
  if (label === null) return reason === "no face" ? "no face found" : "unknown";
  return model.score === "probability" && candidates.length ? `${label}, ${percent(candidates[0].score)}` : String(label);
}

/** A likeness is no probability, so it is told by how it stands to what a name needs. */
const STRENGTHS = [[1.5, "very strong"], [1.15, "strong"], [1, "enough"], [0.8, "too low"], [-Infinity, "weak"]];
const strength = (score, threshold) => STRENGTHS.find(([least]) => score - threshold >= (least - 1) * Math.abs(threshold))[1];

function whyNamedOrNot({ label, candidates: [best], threshold }) {
  const needed = `A name needs ${number(threshold)}, where the line is.`;
  if (label === null && best.score >= threshold) return `${best.label} scores enough, but this is too unlike their photos.`;
  const likeness = `The likeness to ${best.label}${label === null ? ", the closest," : ""} is ${strength(best.score, threshold)}.`;
  return `${likeness} ${needed} It is no probability: most strangers stay far below the line.`;
}

/** How this kind of score is written, how much of a bar it fills, and where the bar has a line. */
function scaleFor(answer) {
  const { threshold, candidates } = answer;
  const best = candidates[0].score;
  if (threshold !== undefined && model.score === "probability") {
    const why =
      answer.label === null
        ? `This is unlike all that the model was trained on. The closest is ${candidates[0].label}, which would have to pass the line.`
        : "How likely each label is. A picture that is unlike them all stays short of the line, and is unknown.";
    return { write: percent, fill: (score) => score, line: threshold, why };
  }
  if (threshold !== undefined) {
    const top = Math.max(2 * Math.abs(threshold), best);
    const write = (score) => `${strength(score, threshold)}, ${score.toFixed(number(score) === number(threshold) ? 4 : 2)}`;
    return { write, fill: (score) => score / top, line: threshold / top, why: whyNamedOrNot(answer) };
  }
  if (model.score === "probability") return { write: percent, fill: (score) => score, why: `How likely each label is, of those that the model knows.${model.faces ? " It is a guess from appearance." : ""}` };
  if (model.score === "minus distance") {
    return {
      write: (score) => (score === best ? "closest" : best ? `${(Math.round((100 * score) / best) - 100).toLocaleString("en")}% further` : "further"),
      fill: (score) => (score === best ? 1 : best / score),
      why: 'This model gives the closest label, however far that is. It never answers "unknown".',
    };
  }
  const reach = Math.max(1, ...candidates.map(({ score }) => Math.abs(score)));
  return { write: number, fill: (score) => 0.5 + score / reach / 2, line: 0.5, why: "The highest score wins. One past the line speaks for its label." };
}

function bar(share, line) {
  const width = (part) => `${100 * Math.min(Math.max(part, 0), 1)}%`;
  const [filled, mark] = [element("i"), line !== undefined && element("b")];
  filled.style.width = width(share);
  if (mark) mark.style.left = width(line);
  return element("span", { className: "bar", ariaHidden: "true" }, filled, mark);
}

/** With one label and no threshold, nothing was decided. */
export const hasEvidence = ({ candidates, threshold, reason }) => candidates.length > (threshold === undefined ? 1 : 0) && [undefined, "stranger"].includes(reason);

/** Until the map has come, a square holds its place. */
export function evidenceFigure({ evidence, label, candidates: [first, second] }) {
  const map = evidence ? element("img", { src: evidence, alt: "Evidence map" }) : element("div", { className: "waiting quiet" }, element("span", { ariaBusy: "true" }, "Finding the evidence"));
  const [green, purple] = [element("b", { className: "for" }, "Green"), element("b", { className: "against" }, "purple")];
  const rival = label !== null && second ? `for ${second.label}` : "against";
  const balance = label === null ? "Purple outweighs green, so the answer is unknown." : "Green outweighs purple.";
  return element("figure", {}, map, evidence && element("figcaption", {}, green, ` speaks for ${first.label}, and `, purple, ` ${rival}. ${balance}`));
}

function inspection({ score, threshold, boxes, reason }) {
  const found = boxes.length ? `Found ${counted(boxes.length, "flaw")}.` : "Found no flaw.";
  const why = reason ? `This picture is ${reason}.` : `${found} The map turns yellow at the threshold, and orange above it. Point at the picture to see through it.`;
  const top = Math.max(2 * threshold, score);
  const row = element("li", {}, element("span", {}, "Score"), element("span", {}, number(score)), bar(score / top, threshold / top));
  return element("div", {}, element("p", { className: "why" }, `${why} The threshold is ${number(threshold)}, where the line is.`), element("ul", { className: "scores" }, row));
}

function legend({ areas, colours }) {
  const rows = Object.entries(areas).map(([label, share]) => {
    const [key, filled] = [element("i", { className: "key" }), bar(share)];
    key.style.background = `linear-gradient(${colours[label]}) white`;
    filled.firstChild.style.background = colours[label].slice(0, 7);
    return element("li", {}, element("span", {}, key, label), element("span", {}, `${(100 * share).toFixed(1)}%`), filled);
  });
  const why = "Each label's colour, and its share of the area. Point at the picture to see through the colours.";
  return element("div", {}, element("p", { className: "why" }, why), element("ul", { className: "scores" }, ...rows));
}

export function explanation(answer) {
  if (answer.areas) return [legend(answer)];
  if (answer.boxes) return [inspection(answer)];
  if (!answer.candidates.length) return [element("p", { className: "why" }, FAULTS[answer.reason] ?? "Nobody is enrolled yet.")];
  const { write, fill, line, why } = scaleFor(answer);
  const rows = answer.candidates.map(({ label, score, photo }) =>
    element(
      "li",
      { title: photo ? `Closest photo: ${photo}` : "" },
      element("span", {}, String(label)),
      element("span", {}, write(score)),
      bar(fill(score), line),
    ),
  );
  return [element("p", { className: "why" }, FAULTS[answer.reason] ?? why), element("ul", { className: "scores" }, ...rows)];
}
