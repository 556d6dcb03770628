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
