// Enrols several photos under one name, once they have been compared with each other.
import { call } from "./api.js";
import { counted, element, question, say } from "./dom.js";
import { canEnrol, enrol } from "./enrol.js";
import { verdict } from "./scores.js";

const [MOST_SHOWN, ALL] = [12, "Enrol them all"];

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

function askAbout(strays, others) {
  const figures = strays.slice(0, MOST_SHOWN).map((photo) => element("figure", {}, photo.face().picture, element("figcaption", {}, photo.file.name)));
  const doubt = others ? `${counted(strays.length, "photo")} ${strays.length > 1 ? "do" : "does"} not look like the person in the other ${others}.` : "These photos do not look like one person.";
  return question(`${doubt} Nothing is saved yet.`, [...(others ? [`Enrol the other ${others}`] : []), ALL], element("div", { className: "row" }, ...figures));
}

/** Gives what `nameForm` takes. */
export async function enrolTogether(photos, label, message, isStopped) {
  const left = new Map(photos.map((photo) => [photo, obstacle(photo)]).filter(([, reason]) => reason));
  const usable = photos.filter((photo) => !left.has(photo));
  const strays = isStopped() ? [] : await straysAmong(usable);
  const choice = strays.length ? await askAbout(strays, usable.length - strays.length) : ALL;
  if (isStopped() || !choice) return { text: "Nothing was saved." };
  for (const photo of choice === ALL ? [] : strays) left.set(photo, "unlike the others");
  const queue = usable.filter((photo) => !left.has(photo)).toSorted((a, b) => strays.includes(a) - strays.includes(b));
  let [count, failure] = [0, null];
  for (const [photo, face] of queue.map((photo) => [photo, photo.face()])) {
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
