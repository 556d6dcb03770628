// Labels and file names only ever reach the page through textContent.
const byId = (id) => document.getElementById(id);
const [photo, video, frame] = ["photo", "video", "frame"].map(byId);

const offered = new URLSearchParams(location.hash.slice(1)).get("token");
if (offered) {
  sessionStorage.setItem("token", offered);
  history.replaceState(null, "", location.pathname);
}

let model = null;
let shown = null; // the file that the answers are about
let asked = 0; // counts questions, so that a slow answer cannot replace a newer one
let messageTimer = 0;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function say(text, isError = false) {
  Object.assign(byId("message"), { textContent: text, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (byId("message").textContent = ""), isError ? 12000 : 4000);
}

const reporting = (action) => async (...values) => {
  try {
    await action(...values);
  } catch (error) {
    say(error.message, true);
  }
};

async function call(method, route, query = {}, body = undefined) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { method, headers, body });
  const result = await response.json();
  if (!response.ok) throw new Error(result.detail[0]?.msg ?? result.detail);
  return result;
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const tone = (answer) => (answer.label === null ? "unnamed" : "named");
const verdict = ({ label, reason }) =>
  String(label ?? { stranger: "unknown", "no face": "no face found" }[reason] ?? `unknown (${reason})`);

function boxFor(answer, width, height) {
  const [x, y, w, h] = answer.box;
  const box = element("div", { className: `box ${tone(answer)}` }, element("span", { textContent: verdict(answer) }));
  const percent = (part, whole) => `${(100 * part) / whole}%`;
  Object.assign(box.style, { left: percent(x, width), top: percent(y, height), width: percent(w, width), height: percent(h, height) });
  return box;
}

function cardFor(answer) {
  const rows = answer.candidates.map(({ label, score, photo: source }) =>
    element(
      "tr",
      {},
      element("td", { textContent: label }, source && element("small", { textContent: source.split(/[\\/]/).slice(-2).join("/"), title: source })),
      element("td", { textContent: score.toPrecision(3) }),
    ),
  );
  const head = element("tr", {}, element("th", { textContent: "candidate" }), element("th", { textContent: model.score }));
  const evidence =
    answer.evidence &&
    element(
      "figure",
      {},
      element("img", { src: answer.evidence, alt: "Evidence map" }),
      element("figcaption", { textContent: "Red: for the first candidate. Blue: for the second." }),
    );
  const needed = answer.reason === "stranger" && element("p", { textContent: `A name needs ${answer.threshold.toPrecision(3)} or more.` });
  const text = element("div", {}, element("h3", { textContent: verdict(answer) }), rows.length && element("table", {}, head, ...rows), needed);
  return element("article", { className: `answer ${tone(answer)}` }, evidence, text);
}

async function ask(file, evidence) {
  const question = ++asked;
  const { answers } = await call("POST", "predict", { evidence }, file);
  if (question !== asked) return;
  const [width, height] = video.srcObject ? [video.videoWidth, video.videoHeight] : [photo.naturalWidth, photo.naturalHeight];
  shown = file;
  byId("boxes").replaceChildren(...answers.filter((a) => a.box && width).map((a) => boxFor(a, width, height)));
  byId("answers").replaceChildren(...answers.map(cardFor));
  byId("enrol").hidden = !model.editable;
}

function showFrame(source, width, height) {
  [photo.hidden, video.hidden] = [source !== photo, source !== video];
  frame.hidden = !width;
  frame.style.setProperty("--aspect", width / height);
  byId("invitation").hidden = Boolean(width);
}

function stopCamera() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  byId("camera").textContent = "Use the webcam";
}

async function showFile(file) {
  if (!file) return;
  stopCamera();
  asked += 1;
  shown = null;
  byId("enrol").hidden = true;
  for (const id of ["boxes", "answers"]) byId(id).replaceChildren();
  URL.revokeObjectURL(photo.src);
  photo.src = URL.createObjectURL(file);
  // The server reads formats that browsers cannot show.
  const visible = await photo.decode().then(() => true, () => false);
  showFrame(photo, visible ? photo.naturalWidth : 0, photo.naturalHeight);
  await ask(file, true);
  if (!visible) say(`This browser cannot show ${file.name}, but the answers are for it.`);
}

async function capture() {
  const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.92));
  return new File([blob], `webcam ${new Date().toISOString()}`);
}

async function toggleCamera() {
  if (video.srcObject) return showFile(await capture());
  if (!navigator.mediaDevices) throw new Error("Browsers allow the webcam only on localhost or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 640, height: 480 } });
  video.srcObject = stream;
  showFrame(video, 640, 480);
  await video.play();
  showFrame(video, video.videoWidth, video.videoHeight);
  byId("camera").textContent = "Freeze and explain";
  while (video.srcObject === stream) {
    const file = await capture();
    if (video.srcObject === stream) await ask(file, false);
    await new Promise((done) => setTimeout(done, 100));
  }
}

async function afterEdit(text) {
  await loadModel();
  if (shown && !video.srcObject) await ask(shown, true);
  say(text);
}

function removeButton(what, query) {
  const onclick = reporting(async () => {
    if (!confirm(`Remove ${what} from the model?`)) return;
    const { photos } = await call("DELETE", "people", query);
    await afterEdit(`Removed ${counted(photos, "photo")} of ${query.label}.`);
  });
  return element("button", { textContent: "Remove", ariaLabel: `Remove ${what}`, onclick });
}

function rowFor({ label, photos }) {
  if (!model.editable) return element("li", { textContent: label });
  const list = element("ul");
  const fill = () =>
    list.replaceChildren(
      ...photos.map((name) => element("li", {}, element("span", { textContent: name || "(no name)" }), name && removeButton(name, { label, photo: name }))),
    );
  const summary = element("summary", { textContent: `${label} ` }, element("small", { textContent: counted(photos.length, "photo") }));
  return element("li", {}, element("details", { ontoggle: fill }, summary, list), removeButton(label, { label }));
}

function listPeople() {
  const wanted = byId("filter").value.toLowerCase();
  byId("people").replaceChildren(...model.labels.filter(({ label }) => String(label).toLowerCase().includes(wanted)).map(rowFor));
}

async function loadModel() {
  model = await call("GET", "model");
  model.labels.sort((a, b) => String(a.label).localeCompare(String(b.label), undefined, { numeric: true }));
  byId("about").textContent = [model.name, model.recipe, counted(model.labels.length, "label")].filter(Boolean).join(" · ");
  byId("people-title").textContent = model.editable ? "People" : "Labels";
  byId("filter").hidden = model.labels.length <= 10 && !byId("filter").value;
  byId("known").replaceChildren(...model.labels.map(({ label }) => element("option", { value: label })));
  listPeople();
}

byId("choose").onclick = () => byId("file").click();
byId("camera").onclick = reporting(toggleCamera);
byId("filter").oninput = listPeople;
byId("file").onchange = reporting(({ target }) => {
  const [file] = target.files;
  target.value = ""; // so that choosing the same file again is noticed
  return showFile(file);
});
byId("enrol").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const label = byId("name").value.trim();
  const { photos } = await call("POST", "people", { label, name: shown.name.slice(-200) }, shown);
  await afterEdit(photos ? `Enrolled this photo as ${label}.` : `${label} already has this photo.`);
});
document.onpaste = reporting((event) => showFile(event.clipboardData.files[0]));
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = reporting((event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  return showFile(event.dataTransfer.files[0]);
});

reporting(loadModel)();
