// Building blocks of the page. Labels and file names only ever reach it as text nodes.
export const byId = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Tells screen readers. */
export function announce(text) {
  byId("spoken").textContent = text;
}

/** A message stays where it belongs until the next one there. */
export function say(place, text = "", isError = false) {
  if (text && text !== place.textContent && place.isConnected) announce(text);
  place.textContent = text;
  place.classList.toggle("error", isError);
}

/** Disables a button, and shows a sign of work on it, until the work ends. */
export async function busy(button, work) {
  const hadFocus = document.activeElement === button;
  Object.assign(button, { disabled: true, ariaBusy: "true" });
  try {
    return await work();
  } finally {
    Object.assign(button, { disabled: false, ariaBusy: null });
    if (hadFocus && document.activeElement === document.body) button.focus();
  }
}

/** A square copy of a picture, or of a face in it. `box` counts in a picture of `size`. */
export function thumbnail(source, size, box) {
  const [width, height] = [source.naturalWidth ?? source.videoWidth ?? source.width, source.naturalHeight ?? source.videoHeight ?? source.height];
  const [x, y, wide, tall] = box?.map((value) => (value * width) / size.width) ?? [0, 0, width, height];
  const side = Math.max(wide, tall) * (box ? 1.3 : 1);
  const canvas = element("canvas", { width: 176, height: 176 });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(source, x + (wide - side) / 2, y + (tall - side) / 2, side, side, 0, 0, 176, 176);
  return canvas;
}

/** Asks over the page. Gives the choice that was pressed, or "" for Cancel. Enter takes the first. */
export function question(text, choices, ...shown) {
  const buttons = choices.map((value, index) => element("button", { value, className: index ? "" : "primary" }, value));
  const cancel = element("button", { value: "", formNoValidate: true }, "Cancel");
  const form = element("form", { method: "dialog" }, element("p", {}, text), ...shown, element("div", { className: "row" }, ...buttons, cancel));
  const dialog = element("dialog", { ariaLabel: text }, form);
  document.body.append(dialog);
  dialog.showModal();
  // The Enter that led here may still be held down, and must not say yes.
  (dialog.querySelector("input") ?? cancel).focus();
  return new Promise((done) => {
    dialog.onclose = () => {
      dialog.remove();
      done(dialog.returnValue);
    };
  });
}
