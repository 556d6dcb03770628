// Asks for a name, and saves a face under it.
import { call } from "./api.js";
import { busy, element } from "./dom.js";
import { model } from "./model.js";

export function nameForm(action, onName) {
  const prompt = model.people ? "Who is this?" : "Its label";
  const input = element("input", { placeholder: prompt, ariaLabel: `${prompt} (${action})`, maxLength: 200, autocomplete: "off" });
  input.setAttribute("list", "known");
  input.oninput = () => input.setCustomValidity("");
  const button = element("button", {}, action);
  const onsubmit = async (event) => {
    event.preventDefault();
    const label = input.value.trim().replace(/\s+/g, " ").normalize();
    input.setCustomValidity(label ? "" : `Type a ${model.people ? "name" : "label"} first.`);
    if (input.reportValidity() && (await busy(button, () => onName(label)))) input.value = "";
  };
  return element("form", { className: "row", onsubmit }, input, button);
}

/** Gives 0 if nothing needed changing, else 1, or null if `agree` said no to the server's doubts. */
export async function enrol(file, label, face, agree = confirm) {
  const query = { label, face, move: true, name: [...file.name].slice(-200).join("") || "upload" };
  const send = async (ask) => (await call("POST", "people", { ...query, ask }, { body: file })).photos;
  try {
    return await send(true);
  } catch (error) {
    if (!error.warnings) throw error;
    return agree(`${error.warnings.join("\n")}\n\nEnrol it as ${label} all the same?`) ? send(false).then(() => 1) : null;
  }
}
