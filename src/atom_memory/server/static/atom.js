// An atom's page: its links and lineage, its revisions, what it cites, and what forgetting it would erase.

import { api, atomsOf, card, failure, html, list, pageOf, section, svg } from "./dom.js";

const DRAWN = 10;
const LISTED = 50;

export async function atomPage(parameters) {
  const path = `atoms/${encodeURIComponent(parameters.get("ref"))}`;
  const [found, revisions, inputs] = await Promise.all([api(path), api(`${path}/revisions`), api(`${path}/inputs`)]);
  const { atom } = found;
  const latest = revisions.at(-1).ref;
  const cites = atom.sources.slice(0, LISTED);
  const cited = await atomsOf(cites.map((cite) => cite.ref));
  const [cause] = await atomsOf(found.stale_cause ? [found.stale_cause] : []);
  const history = revisions.map((revision, n) =>
    card(revision, `Revision ${n + 1}`, n ? difference(revisions[n - 1].text, revision.text) : revision.text),
  );
  return [
    html("div", { class: "lead" }, card(atom)),
    latest !== atom.ref && html("p", {}, html("a", { href: pageOf(latest) }, "This is an earlier revision. Go to the latest")),
    atom.successor && html("p", {}, html("a", { href: pageOf(atom.successor) }, "Go to its successor")),
    cause && section("Stale because of", card(cause)),
    section("Links and lineage", picture(found, cited, inputs)),
    html(
      "div",
      { class: "columns" },
      section("Revisions", list(history.slice(-LISTED))),
      section("Cited", list(cited.map((source, n) => card(source, "", highlighted(source, cites[n]))), "Nothing.")),
    ),
    forgetting(atom),
  ];
}

function picture({ atom, neighbors, cursor }, cited, inputs) {
  const required = new Set(atom.links.filter((link) => link.required).map((link) => link.ref));
  const citedRefs = new Set(cited.map((source) => source.ref));
  const linked = (direction) =>
    neighbors.flatMap(({ atom, via }) => {
      const role = via.filter((step) => step.direction === direction).map((step) => step.role).join(", ");
      return role ? [{ atom, role, kind: direction === "out" && required.has(atom.ref) ? "required" : "" }] : [];
    });
  const before = [
    ...cited.map((atom) => ({ atom, role: "cited", kind: "lineage" })),
    ...linked("in"),
    ...inputs.filter((input) => !citedRefs.has(input.ref)).map((atom) => ({ atom, role: "seen", kind: "lineage" })),
  ];
  const sides = [before, linked("out")];
  const height = 52 * Math.max(1, ...sides.map((side) => Math.min(side.length, DRAWN)));
  const drawn = sides.flatMap((side, right) =>
    side.slice(0, DRAWN).map(({ atom, role, kind }, n, all) => {
      const y = height / 2 + 52 * (n - (all.length - 1) / 2);
      const [from, to] = right ? [[640, height / 2], [720, y]] : [[280, y], [360, height / 2]];
      const curve = `M${from} C${from[0] + 40},${from[1]} ${to[0] - 40},${to[1]} ${to} m-7,-4 l7,4 l-7,4`;
      const label = kind === "required" ? `${role} (required)` : role;
      return [svg("path", { d: curve, class: kind }), box(atom, label, right ? 720 : 0, y)];
    }),
  );
  const more = cursor || sides.some((side) => side.length > DRAWN);
  return [
    svg("svg", { viewBox: `-2 0 1004 ${height}` }, drawn, svg("g", { class: "centre" }, box(atom, "this atom", 360, height / 2))),
    more && html("p", { class: "quiet" }, `Only the first ${DRAWN} on each side are drawn.`),
  ];
}

function box(atom, label, x, y) {
  return svg(
    "a",
    { href: pageOf(atom.ref), class: atom.stale ? "stale" : "" },
    svg("title", {}, atom.text.slice(0, 500)),
    svg("rect", { x, y: y - 22, width: 280, height: 44, rx: 6 }),
    svg("text", { x: x + 10, y: y - 6, class: "role" }, clipped(label)),
    svg("text", { x: x + 10, y: y + 12 }, clipped(atom.text)),
  );
}

// Cuts a text to the width of a box, since SVG text does not wrap. A wide character, as in Japanese, counts as two.
function clipped(text) {
  let width = 0;
  const all = [...text.slice(0, 100)];
  const kept = all.filter((character) => (width += character > "\u2e7f" ? 2 : 1) <= 36);
  return kept.join("") + (kept.length < all.length ? "…" : "");
}

// Marks the cited span, whose ends are in UTF-8 bytes. A blob's span lies in its data, so its text is left unmarked.
function highlighted({ text, media_type }, { start, end }) {
  if (media_type) return text;
  const bytes = new TextEncoder().encode(text);
  const piece = (from, to) => new TextDecoder().decode(bytes.slice(from, to));
  const [from, to] = [start ?? 0, end ?? bytes.length];
  return [piece(0, from), html("mark", {}, piece(from, to)), piece(to)];
}

// Marks the words that were deleted and inserted (longest common subsequence). Very long texts are both shown whole.
function difference(oldText, newText) {
  const words = (text) => Array.from(new Intl.Segmenter([], { granularity: "word" }).segment(text), (s) => s.segment);
  if (oldText === newText) return newText;
  if (oldText.length * newText.length > 1e7) return [html("del", {}, oldText), html("ins", {}, newText)];
  const [a, b] = [words(oldText), words(newText)];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const pieces = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) pieces.push(a[i++]) && j++;
    else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) pieces.push(html("del", {}, a[i++]));
    else pieces.push(html("ins", {}, b[j++]));
  }
  return pieces;
}

function forgetting(atom) {
  const result = html("div", { id: "erased" });
  const preview = async () => {
    const report = await api("purge", { refs: [atom.ref], dry_run: true });
    const calls = report.extractions + report.consolidations;
    return [
      html("p", {}, `${report.erased.length} would be erased. Organising again would take ${calls} model calls.`),
      list((await atomsOf(report.erased.slice(0, LISTED))).map((doomed) => card(doomed))),
      html("p", { class: "quiet" }, `Nothing was erased. To do it, run atom-memory forget ${atom.ref} in its policy.`),
    ];
  };
  const onclick = async () => result.replaceChildren(html("div", {}, await preview().catch(failure)));
  return section("Forgetting", html("button", { onclick }, "Preview what would be erased"), result);
}
