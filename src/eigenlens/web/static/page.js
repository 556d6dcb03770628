// Connects the controls to the parts of the page.
import { freeze, stopCamera, toggleCamera } from "./camera.js";
import { byId, counted, say } from "./dom.js";
import { model, onChange, watchModel } from "./model.js";
import "./people.js";
import { showPhotos } from "./photos.js";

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

onChange(() => {
  const about = [model.name, model.recipe, model.people ? counted(model.labels.length, "name") : counted(model.labels.length, "label")];
  Object.assign(byId("about"), { textContent: about.filter(Boolean).join(" · "), ariaBusy: null });
  const offer = `There is no file ${model.name} yet. To start an empty gallery there, give a photo or use the webcam, and enrol a face.`;
  Object.assign(byId("offer"), { textContent: model.saved ? "" : offer, hidden: model.saved });
});
watchModel();
