// Builds elements and calls the API. Stored text only ever becomes a text node, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const pageOf = (ref) => `#atom?${new URLSearchParams({ ref })}`;

export const section = (title, ...children) => html("section", {}, html("h2", {}, title), children);

export const list = (items, none) =>
  items.length ? html("ul", {}, items.map((item) => html("li", {}, item))) : html("p", { class: "quiet" }, none);

export const failure = (error) => html("p", { class: "alarm", role: "alert" }, error.message);

export function card(atom, note, text = atom.text) {
  const labels = [atom.time?.slice(0, 10), atom.thread_name ?? atom.thread, atom.author];
  return [
    html(
      "div",
      { class: "quiet" },
      note && html("b", {}, note),
      html("a", { href: pageOf(atom.ref) }, atom.ref),
      labels.map((label) => label && html("bdi", {}, label)),
      atom.marks.map((mark) => html("b", { class: atom.active ? "" : "alarm" }, mark)),
    ),
    html("p", { class: "text" }, text),
  ];
}

export async function api(path, body) {
  const policy = sessionStorage.getItem("policy");
  const response = await fetch(`v1/${path}${policy ? `?${new URLSearchParams({ policy })}` : ""}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Error(`${result.code}: ${result.message}`), { status: response.status });
  return result;
}

export const atomsOf = async (refs) => (refs.length ? (await api("get", { refs })).items : []);
