// Signing in, moving between pages, the query page and the upkeep page.

import { atomPage } from "./atom.js";
import { api, atomsOf, card, failure, html, list, section } from "./dom.js";

const main = document.querySelector("main");
const policies = document.querySelector("#policy");

function form(onValues, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onValues(new FormData(event.target));
  };
  return html("form", { onsubmit }, children);
}

function signInPage(error) {
  const signIn = (values) => {
    sessionStorage.setItem("token", values.get("token").trim());
    render();
  };
  return [
    form(
      signIn,
      html("input", { name: "token", type: "password", "aria-label": "Token", placeholder: "Token", required: "" }),
      html("button", {}, "Sign in"),
    ),
    error ? failure(error) : html("p", { class: "quiet" }, "Make one with: atom-memory token issue YOUR_NAME"),
  ];
}

async function queryPage(parameters) {
  const [query, tokens] = [parameters.get("query") ?? "", parameters.get("tokens") ?? "500"];
  const ask = (values) => {
    history.pushState(null, "", `#query?${new URLSearchParams(values)}`);
    render();
  };
  const asking = form(
    ask,
    html("input", { name: "query", value: query, "aria-label": "Query", placeholder: "Ask the memory", required: "" }),
    html("label", {}, "Budget ", html("input", { name: "tokens", type: "number", min: 0, value: tokens })),
    html("button", {}, "Read"),
  );
  return [asking, query && (await recalled(query, Number(tokens)).catch(failure))];
}

async function recalled(query, tokens) {
  const recall = await api("read", { query, tokens });
  const reasons = [
    ...recall.stale.map((ref) => [ref, "Outdated"]),
    ...recall.omitted.map(({ ref, tokens }) => [ref, tokens ? `Needs ${tokens} tokens` : "A condition is unavailable"]),
  ];
  const leftOut = await atomsOf(reasons.map(([ref]) => ref));
  const { index, warnings } = recall.diagnostics;
  return [
    section(
      `What a model would get: ${recall.token_count} of ${tokens} tokens`,
      html("pre", { id: "context" }, recall.text || "(nothing)"),
      index === "pending" && html("p", { class: "alarm" }, warnings[0] ?? "Some atoms are found by words only, for now."),
    ),
    html(
      "div",
      { class: "columns" },
      section("Entries", list(recall.items.map((atom, n) => card(atom, `[${n + 1}]`)), "None.")),
      section("Left out", list(leftOut.map((atom, n) => card(atom, reasons[n][1])), "Nothing that was tried.")),
    ),
  ];
}

async function upkeepPage(parameters, status) {
  const stale = await api("list", { state: "stale", cursor: parameters.get("cursor") });
  const { backlog } = status;
  const figures = (of) => `${of.policy}: ${of.atoms} atoms, ${of.stale} stale, ${of.pending_vectors} without a vector`;
  const failed = (of) => `Period ${of.period} (${of.messages} messages), at ${of.step}: ${of.reason}`;
  return [
    section("Policies", list(status.policies.map(figures))),
    backlog &&
      section(
        "The Writer's backlog",
        html("p", {}, `${backlog.pending} messages pending, ${backlog.periods_done} periods done`),
        list(backlog.failures.map(failed), "No period has failed."),
      ),
    section(
      "Stale atoms",
      list(stale.items.map((atom) => card(atom)), "None."),
      stale.cursor && html("a", { href: `#upkeep?${new URLSearchParams({ cursor: stale.cursor })}` }, "More"),
    ),
  ];
}

async function currentPage() {
  if (!sessionStorage.getItem("token")) return signInPage();
  const [name, parameters] = location.hash.slice(1).split("?");
  try {
    const status = await api("status");
    const names = [...new Set([...status.grant.write, ...status.grant.read])];
    policies.replaceChildren(...names.map((value) => html("option", { value }, value)));
    policies.value = sessionStorage.getItem("policy") ?? names[0];
    const page = name === "atom" ? atomPage : name === "upkeep" ? upkeepPage : queryPage;
    return await page(new URLSearchParams(parameters), status);
  } catch (error) {
    if (error.status !== 401) return [failure(error)];
    sessionStorage.clear();
    return signInPage(error);
  }
}

let latest = 0;
async function render() {
  const turn = ++latest;
  const page = await currentPage();
  if (turn !== latest) return;
  document.querySelector("nav").hidden = !sessionStorage.getItem("token");
  main.replaceChildren(html("div", {}, page));
}

policies.addEventListener("change", () => {
  sessionStorage.setItem("policy", policies.value);
  render();
});
document.querySelector("#sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  render();
});
addEventListener("hashchange", render);
render();
