// Asks for a name, and saves a face under it.
import { call } from "./api.js";
import { busy, byId, element, question, say } from "./dom.js";
import { model, sayOutcome } from "./model.js";

export const canEnrol = ({ reason }) => model.editable && [undefined, "stranger"].includes(reason);
export const tidy = (name) => name.trim().replace(/\s+/g, " ").normalize();

export const sourceName = (file, face) => ([...file.name].slice(-180).join("") || "upload") + (face ? `, face ${face}` : "");

export function nameInput(prompt, ariaLabel) {
  const input = element("input", { placeholder: prompt, ariaLabel, maxLength: 200, autocomplete: "off" });
  input.setAttribute("list", "known");
  return input;
}

/** `onName` gives a text and whether all went well, or throws. Either is said below the button. */
export function nameForm(action, subject, onName) {
  const prompt = model.people ? "Who is this?" : "Its label";
  const input = nameInput(prompt, `${prompt} (${action})`);
  input.oninput = () => input.setCustomValidity("");
  const [button, message] = [element("button", {}, action), element("p", { className: "message" })];
  async function run(label) {
    say(message);
    const { text, isDone, isError } = await onName(label, message).catch((error) => ({ text: error.message, isError: true }));
    if (isDone) input.value = "";
    if (button.checkVisibility()) await sayOutcome(message, text, isError);
    else await sayOutcome(byId("people-message"), `${subject}: ${text}`, isError);
  }
  const onsubmit = (event) => {
    event.preventDefault();
    const label = tidy(input.value);
    input.setCustomValidity(label ? "" : `Type a ${model.people ? "name" : "label"} first.`);
    if (input.reportValidity()) busy(button, () => run(label));
  };
  return element("div", {}, element("form", { className: "row", onsubmit }, input, button), message);
}

/**
 * Gives "added", "known" if nothing needed changing, or else the reply to the server's doubts:
 * one of `others`, or "" for Cancel. Without a `picture` to ask over, a doubt cancels.
 */
export async function enrol({ file, face = 1, isGroup, picture }, label, ...others) {
  const name = sourceName(file, isGroup && face);
  const send = async (ask) => (await call("POST", "people", { label, face, name, move: true, ask }, { body: file })).photos;
  try {
    return (await send(true)) ? "added" : "known";
  } catch (error) {
    if (!error.warnings) throw error;
    if (!picture) return "";
    const text = `${error.warnings.join("\n")}\n\nEnrol it as ${label} all the same?`;
    const reply = await question(text, ["Enrol it", ...others], element("div", { className: "row" }, picture));
    return reply === "Enrol it" ? send(false).then(() => "added") : reply;
  }
}
