// Enrols several photos under one name, once they have been compared with each other.
import { call } from "./api.js";
import { counted, element, question, say } from "./dom.js";
import { canEnrol, enrol } from "./enrol.js";
import { verdict } from "./scores.js";

const MOST_SHOWN = 12;

/** Which face of a group is meant, only the user can say. */
function obstacle({ result }) {
  if (!result) return "not read";
  if (result.answers.length > 1) return "several faces: open it and choose one";
  const [answer] = result.answers;
  return canEnrol(answer) ? null : answer.reason === "no face" ? verdict(answer) : answer.reason;
}

async function straysAmong(photos) {
  const embeddings = photos.map(({ result }) => result.answers[0].embedding);
  if (!embeddings.every(Boolean)) return [];
  const body = new Blob([JSON.stringify({ embeddings })], { type: "application/json" });
  return (await call("POST", "strays", {}, { body })).strays.map((index) => photos[index]);
}

function agreesToLeaveOut(strays, others) {
  const figures = strays.slice(0, MOST_SHOWN).map((photo) => element("figure", {}, photo.face().picture, element("figcaption", {}, photo.file.name)));
  const text = `${counted(strays.length, "photo")} ${strays.length > 1 ? "do" : "does"} not look like the person in the other ${others}. Nothing is saved yet.`;
  return question(text, [`Enrol the other ${others}`], element("div", { className: "row" }, ...figures));
}

/** Gives what `nameForm` takes. */
export async function enrolTogether(photos, label, message, isStopped) {
  const left = new Map(photos.map((photo) => [photo, obstacle(photo)]).filter(([, reason]) => reason));
  const usable = photos.filter((photo) => !left.has(photo));
  const strays = isStopped() ? [] : await straysAmong(usable);
  if (strays.length && strays.length === usable.length) {
    return { text: "These photos do not look like one person, so nothing was saved. Open each, and enrol it there." };
  }
  if (isStopped() || (strays.length && !(await agreesToLeaveOut(strays, usable.length - strays.length)))) return { text: "Nothing was saved." };
  for (const photo of strays) left.set(photo, "unlike the others");
  const queue = photos.filter((photo) => !left.has(photo)).map((photo) => [photo, photo.face()]);
  let [count, failure] = [0, null];
  for (const [photo, face] of queue) {
    if (isStopped()) break;
    say(message, `Enrolling ${photo.file.name} as ${label}.`);
    const reply = await enrol(face, label, "Skip it").catch((error) => void (failure = `${photo.file.name}: ${error.message}`));
    if (!reply) break;
    if (reply === "Skip it") left.set(photo, "skipped");
    else count += 1;
  }
  const reasons = [...Map.groupBy(left.keys(), (photo) => left.get(photo))].map(([reason, own]) => `Not enrolled (${reason}): ${own.map(({ file }) => file.name).join(", ")}`);
  const outcome = `${count + left.size < photos.length ? "Stopped. " : ""}${label} has ${count} of ${counted(photos.length, "photo")}.`;
  return { text: [failure, outcome, ...reasons].filter(Boolean).join("\n"), isDone: count === photos.length, isError: Boolean(failure) };
}
