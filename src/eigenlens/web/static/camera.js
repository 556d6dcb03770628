// Live answers from the webcam, and enrolment from a few different frames.
import { call } from "./api.js";
import { showPhotos } from "./batch.js";
import { Card } from "./card.js";
import { announce, busy, byId, counted, element, pause, say, thumbnail } from "./dom.js";
import { canEnrol, enrol, nameForm } from "./enrol.js";
import { model } from "./model.js";

const PATIENCE = 4000; // milliseconds, after which an answer is about someone who may have left
const [FRAMES_WANTED, ENROL_WITHIN] = [4, 10_000];
const LEAST_CHANGE = 4; // mean grey levels between the faces of two frames
const REFUSALS = {
  NotAllowedError: "The browser may not use the webcam. Allow it beside the address bar, then try again.",
  NotFoundError: "No webcam was found.",
};
let live = null; // the stream and its video, while the camera is on
let wanted = 0; // counts starts and stops, so that a slow start cannot outlive a stop

async function capture(video) {
  const canvas = element("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.92));
  return { canvas, file: new File([blob], `webcam ${new Date().toLocaleString("sv")}`) };
}

const predict = (file) => call("POST", "predict", {}, { body: file, patience: PATIENCE });

function glimpse(canvas, box = [0, 0, canvas.width, canvas.height]) {
  const context = element("canvas", { width: 16, height: 16 }).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(canvas, ...box, 0, 0, 16, 16);
  return context.getImageData(0, 0, 16, 16).data.filter((_, index) => index % 4 === 1);
}

const differs = (one, other) => one.reduce((sum, value, index) => sum + Math.abs(value - other[index]), 0) > LEAST_CHANGE * one.length;

/** The first frame says who is meant. A later one counts only if it gets that name, and is new. */
async function enrolFrames(own, label, message) {
  const taken = [];
  for (let end = Infinity; live === own && taken.length < FRAMES_WANTED && Date.now() < end; await pause(400)) {
    const { canvas, file } = await capture(own.video);
    const [answer, another] = (await predict(file)).answers;
    if (live !== own) break;
    if (!taken.length) {
      if (another) throw new Error("Several faces are in view. Freeze the picture, and choose one.");
      if (!canEnrol(answer)) throw new Error(`Nothing was enrolled: ${answer.reason === "no face" ? "no face is in view" : `the picture is ${answer.reason}`}.`);
      if (!(await enrol({ file, picture: thumbnail(canvas, canvas, answer.box) }, label))) break;
      end = Date.now() + ENROL_WITHIN;
    } else {
      const isNew = taken.every(([box, seen]) => differs(glimpse(canvas, box), seen));
      if (another || String(answer.label) !== label || !isNew || (await enrol({ file }, label)) !== "added") continue;
    }
    taken.push([answer.box, glimpse(canvas, answer.box)]);
    say(message, `Saved ${taken.length} of ${FRAMES_WANTED} frames as ${label}. ${model.people ? "Turn your head" : "Move it"} a little.`);
  }
  return { text: taken.length ? `Enrolled ${counted(taken.length, "frame")} as ${label}.` : "Nothing was saved.", isDone: taken.length > 0 };
}

async function answerLive(own, card) {
  const enrolling = (label, message) => enrolFrames(own, label, message).finally(() => (own.doneAt = Date.now()));
  const form = model?.editable && card.view.appendChild(nameForm("Enrol from the webcam", "The webcam is off", enrolling));
  for (let said = ""; live === own; await pause(card.result ? 100 : 1000)) {
    try {
      const result = await predict((await capture(own.video)).file);
      if (result.width === own.video.videoWidth) card.show(result); // or else the device was turned
      card.say("");
    } catch (error) {
      card.show(null);
      card.say(`${error.message} Trying again.`, true);
    }
    card.heading.ariaBusy = card.result ? null : "true";
    const who = card.result?.answers.map(({ label, reason }) => label ?? reason).join() ?? "";
    if (who === said || live !== own) continue;
    if (Date.now() - own.doneAt > 2000 && !form.querySelector(":disabled")) say(form.lastChild); // it was about someone else
    if ((said = who)) announce(card.summary());
  }
}

export function stopCamera() {
  wanted += 1;
  if (!live) return;
  for (const track of live.stream.getTracks()) track.stop();
  live = null;
  byId("cards").replaceChildren();
  byId("camera").textContent = "Use the webcam";
  byId("freeze").hidden = true;
}

async function startCamera() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the webcam only on localhost or over HTTPS.");
  const start = ++wanted;
  const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 640, height: 480 } }).catch(({ name }) => {
    throw new Error(REFUSALS[name] ?? "The webcam did not start. Another program may be using it.");
  });
  if (start !== wanted) return stream.getTracks().forEach((track) => track.stop());
  const video = element("video", { srcObject: stream, muted: true, playsInline: true });
  const [own, card] = [(live = { stream, video }), new Card("Webcam", video)];
  stream.getVideoTracks()[0].onended = () => {
    stopCamera();
    say(byId("intake-message"), "The webcam was disconnected.", true);
  };
  showPhotos([]);
  byId("cards").replaceChildren(card.node);
  byId("camera").textContent = "Stop the webcam";
  byId("freeze").hidden = false;
  card.heading.ariaBusy = "true";
  video.onresize = () => {
    card.fit(video.videoWidth, video.videoHeight);
    card.show(null);
  };
  video.onplaying = () => {
    video.onplaying = null;
    answerLive(own, card);
  };
  video.play().catch(() => live === own && stopCamera());
}

/** The second click of a double click would undo the first. */
export function toggleCamera({ detail }) {
  if (detail < 2) return live ? stopCamera() : busy(byId("camera"), startCamera);
}

export async function freeze() {
  if (!live?.video.videoWidth) return;
  const { file } = await capture(live.video);
  stopCamera();
  byId("camera").focus();
  showPhotos([file]);
}
