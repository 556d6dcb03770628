// Connects the controls to the parts of the page.
import { showPhotos } from "./batch.js";
import { freeze, stopCamera, toggleCamera } from "./camera.js";
import { byId, counted, say } from "./dom.js";
import { model, onChange, watchModel } from "./model.js";
import "./people.js";

const reporting = (action) => async (event) => {
  say(byId("intake-message"));
  try {
    await action(event);
  } catch (error) {
    say(byId("intake-message"), error.message, true);
  }
};

function take(files) {
  if (!files.length) throw new Error("That was no file. Save the picture first, then drop the file.");
  stopCamera();
  return showPhotos(files);
}

byId("choose").onclick = () => byId("file").click();
byId("camera").onclick = reporting(toggleCamera);
byId("freeze").onclick = reporting(freeze);
byId("file").onchange = reporting(({ target }) => {
  const files = [...target.files];
  target.value = ""; // so that choosing the same file again is noticed
  return files.length && take(files);
});
document.onpaste = reporting(({ clipboardData: { files } }) => files.length && take([...files]));
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = reporting((event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  return take([...event.dataTransfer.files]);
});

/** What the model does, and what else a newcomer should know. */
function purpose({ task, people, faces, labels, editable, answers_unknown: refuses }) {
  const names = labels.length > 6 ? `one of ${labels.length.toLocaleString("en")} labels` : new Intl.ListFormat("en", { type: "disjunction" }).format(labels.map(({ label }) => String(label)));
  const unknown = refuses ? `${people ? "Anyone else" : "A picture unlike them all"} is "unknown".` : 'It always gives the closest, and never says "unknown".';
  const more = `A map shows what spoke for each answer.${editable ? ` To teach it ${people ? "a person" : "a label"}, give a picture and type a name.` : ""}`;
  if (task === "defects") return ["This model finds flaws in parts.", "It has learned what good ones look like. Give it pictures taken in the same way, and it marks where each one differs."];
  if (task) return ["This model divides a picture into regions.", `It marks every pixel as ${names}, and gives each one's share of the area.`];
  if (people && !labels.length) return ["This model will name the people in a photo.", 'Once it knows someone, it names them, and answers "unknown" for anyone else.'];
  if (people) return ["This model names the people in a photo.", `It knows ${labels.length === 1 ? "1 person" : `${labels.length.toLocaleString("en")} people`}. ${unknown} ${more}`];
  if (faces) return ["This model guesses from a face's appearance.", `It labels each face as ${names}. It can be wrong, and says nothing about who someone is. ${more}`];
  return ["This model says what a picture shows.", `It labels the whole picture as ${names}. ${unknown} ${more}`];
}

onChange(() => {
  const about = [model.name, model.recipe, counted(model.labels.length, model.people ? "name" : "label")];
  Object.assign(byId("about"), { textContent: about.filter(Boolean).join(" · "), ariaBusy: null });
  [byId("purpose").textContent, byId("details").textContent] = purpose(model);
  const offer = `There is no file ${model.name} yet. To start an empty gallery there, give a photo or use the webcam, and enrol a face.`;
  Object.assign(byId("offer"), { textContent: model.saved ? "" : offer, hidden: model.saved });
});
watchModel();
