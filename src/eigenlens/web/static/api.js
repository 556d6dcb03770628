// Requests to the server, with failures in plain words.
const MAX_UPLOAD = 32 << 20;

const offered = new URLSearchParams(location.hash.slice(1)).get("token");
if (offered) {
  sessionStorage.setItem("token", offered);
  history.replaceState(null, "", location.pathname);
}

async function checkReadable(file) {
  if (file.size > MAX_UPLOAD) throw new Error("This file is larger than 32 MiB. Shrink it first.");
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("This cannot be read. If it is a folder, choose the photos in it.");
  });
}

/** Gives null for "not modified". An error has `warnings` if the server asks before it saves. */
export async function call(method, route, query = {}, { body, headers = {}, patience } = {}) {
  if (body) await checkReadable(body);
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  const signal = patience && AbortSignal.timeout(patience);
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { method, headers, body, signal }).catch(() => {
    throw Object.assign(new Error("The server does not answer. Is 'eigenlens serve' still running?"), { mayPass: true });
  });
  if (response.status === 304) return null;
  const result = await response.json().catch(() => null);
  if (response.ok && result) return result;
  const detail = result?.detail ?? "The server failed. Its terminal may say why.";
  throw Object.assign(new Error(detail), { warnings: result?.warnings });
}
