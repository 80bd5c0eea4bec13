"use strict";
// Text enters the page only through `append`, which never parses it as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 100;
const MOST_DIFF_CELLS = 4e6;
const state = { sort: data.sort, reversed: false, page: 0, query: "", flag: "", open: new Set() };

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== undefined) element.append(child);
  return element;
}

const block = (...children) => make("div", { class: "text", dir: "auto" }, ...children);
const tag = (text, kind = "") => make("span", { class: `tag ${kind}` }, text);
const textOf = (one) => one.text ?? one.pieces.join("");
const predictionOf = (row) => (row.chosen === undefined ? row.prediction : textOf(row.nbest[row.chosen]));

function token(text, percent) {
  const shade = data.shades.findIndex((least) => percent >= least);
  return make("span", { class: `shade${shade}`, title: `${Math.floor(percent)}%` }, text);
}

function coloured(one) {
  if (!one.pieces) return [one.text];
  // A token that shows nothing, such as half a character, counts toward the next.
  let carried = 100;
  return one.pieces.flatMap((piece, at) => {
    const percent = (carried * one.percents[at]) / 100;
    carried = piece ? 100 : percent;
    return piece ? [token(piece, percent)] : [];
  });
}

// Words with the space before them. A script that has no spaces goes letter by letter.
const WORD = /\s*(?:(?:(?![\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}])[\p{L}\p{N}\p{M}_])+|\S\p{M}*)|\s+/gu;

function difference(from, to) {
  const [a, b] = [from, to].map((text) => text.match(WORD) ?? []);
  if (a.length * b.length > MOST_DIFF_CELLS) return [to];
  const [bareA, bareB] = [a, b].map((words) => words.map((word) => word.trim()));
  // common[i][j]: the length of the longest common subsequence of a[i:] and b[j:].
  const common = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] =
        bareA[i] === bareB[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const parts = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (i < a.length && bareA[i] === bareB[j]) {
      parts.push(b[j++]);
      i++;
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1]))
      parts.push(make("del", {}, a[i++]));
    else parts.push(make("ins", {}, b[j++]));
  }
  return parts;
}

function hypotheses(row) {
  const best = predictionOf(row) ?? textOf(row.nbest[0]);
  const lines = row.nbest.map((one, index) =>
    make(
      "tr",
      {},
      make("td", { class: "number faint" }, `${index === row.chosen ? "★ " : ""}${index + 1}`),
      make("td", { class: "number faint" }, one.score?.toFixed(3)),
      make("td", {}, block(index === row.chosen ? coloured(one) : difference(best, textOf(one)))),
      make("td", { class: "notes" }, one.notes.map(([text, kind]) => tag(text, kind))),
    ),
  );
  return make("table", { class: "hypotheses" }, lines);
}

function trie(row) {
  const root = { children: [], ends: [] };
  const paths = [];
  row.nbest.forEach((one, index) => {
    const [parent, shared] = one.fork;
    const path = shared ? paths[parent].slice(0, shared) : [];
    for (let at = shared; at < (one.pieces ?? one.ids ?? []).length; at++) {
      const label = one.pieces ? one.pieces[at] : ` ${one.ids[at]}`;
      const node = { label, percent: one.percents[at] ?? 100, children: [], ends: [] };
      (path.at(-1) ?? root).children.push(node);
      path.push(node);
    }
    (path.at(-1) ?? root).ends.push(index);
    if (index === row.chosen) for (const node of [root, ...path]) node.chosen = true;
    paths.push(path);
  });
  return root;
}

// A run of tokens with no fork in it is one box.
function branch(node, row) {
  const tokens = [];
  for (;;) {
    if (node.label !== undefined) tokens.push(token(node.label || "·", node.percent));
    if (node.children.length !== 1 || node.ends.length) break;
    node = node.children[0];
  }
  const ends = node.ends.map((index) => `${index === row.chosen ? "★ " : ""}${index + 1}`);
  const below = node.children.map((child) => branch(child, row));
  return make(
    "div",
    { class: node.chosen ? "branch chosen" : "branch" },
    block(tokens.length ? tokens : "▸"),
    ends.length ? make("span", { class: "leaf" }, ends.join(", ")) : undefined,
    below.length ? make("div", { class: "children" }, below) : undefined,
  );
}

function answer(rows) {
  const lines = rows.map((cells, at) => make("tr", {}, cells.map((cell) => make(at ? "td" : "th", {}, block(cell)))));
  return make("table", { class: "answer" }, lines);
}

function details(row) {
  const parts = [];
  if (row.answer) parts.push(make("h2", {}, "Answer"), answer(row.answer));
  if (row.reference !== undefined) parts.push(make("h2", {}, "Reference"), block(row.reference));
  if (row.nbest.length) parts.push(make("h2", {}, "Hypotheses, compared with the prediction"), hypotheses(row));
  if (row.nbest.some((one) => one.percents.length))
    parts.push(make("h2", {}, "Tree of the beams"), make("div", { class: "tree" }, branch(trie(row), row)));
  if (!parts.length) parts.push(make("span", { class: "faint" }, "This row has no hypotheses."));
  return make("tr", { class: "details" }, make("td", { colspan: COLUMNS.length }, parts));
}

function predictionCell(row) {
  if (row.error !== undefined) return make("div", { class: "text bad" }, row.error);
  return block(row.chosen === undefined ? row.prediction : coloured(row.nbest[row.chosen]));
}

// Each key puts first the rows that most deserve a look.
const failed = (row) => row.flags.includes("failed");
const COLUMNS = [
  { name: "Row", width: 72, id: "row", key: (row) => row.number, number: true,
    cell: (row) => make("button", { "aria-expanded": false }, String(row.number)) },
  { name: "Input", cell: (row) => block(row.input) },
  { name: "Prediction", cell: predictionCell },
  { name: "Confidence", width: 120, id: "confidence", number: true,
    key: (row) => (failed(row) ? -1 : (row.confidence ?? 2)),
    cell: (row) => (row.confidence === undefined ? "" : `${Math.round(100 * row.confidence)}%`) },
  { name: data.quality, width: 120, id: "quality", number: true, key: (row) => row.quality,
    cell: (row) => row.quality.toFixed(1) },
  { name: "Flags", width: 130, id: "flags", key: (row) => (failed(row) ? -99 : -row.flags.length),
    cell: (row) => row.flags.map((flag) => tag(flag, "bad")) },
].filter((column) => column.name);

function rowLines(row) {
  const cells = COLUMNS.map((c) => make("td", { class: c.number ? "number" : undefined }, c.cell(row)));
  const line = make("tr", { class: "row" }, cells);
  const setOpen = (open) => {
    line.classList.toggle("open", open);
    line.querySelector("button").setAttribute("aria-expanded", open);
    state.open[open ? "add" : "delete"](row.number);
  };
  line.onclick = (event) => {
    if (event.target.tagName !== "BUTTON" && String(getSelection())) return; // text is being copied
    setOpen(!state.open.has(row.number));
    if (state.open.has(row.number)) line.after(details(row));
    else line.nextSibling.remove();
  };
  setOpen(state.open.has(row.number));
  return state.open.has(row.number) ? [line, details(row)] : [line];
}

function matches(row) {
  if (state.flag && !row.flags.includes(state.flag)) return false;
  if (!state.query) return true;
  row.searched ??= [row.input, row.prediction, row.error, ...row.nbest.map(textOf)].join("\n").toLowerCase();
  return row.searched.includes(state.query);
}

function visibleRows() {
  const { key } = COLUMNS.find((column) => column.id === state.sort);
  const sign = state.reversed ? -1 : 1;
  return data.rows.filter(matches).sort((a, b) => sign * (key(a) - key(b)) || a.number - b.number);
}

function header(column) {
  const sorted = column.id === state.sort;
  const onclick = () => update({ sort: column.id, reversed: sorted && !state.reversed });
  return make(
    "th",
    {
      class: column.number ? "number" : undefined,
      style: column.width && `width:${column.width}px`,
      "aria-sort": sorted ? (state.reversed ? "descending" : "ascending") : undefined,
    },
    column.key ? make("button", { onclick }, column.name) : column.name,
  );
}

const head = make("thead", {});
const body = make("tbody", {});
const pagers = [0, 1].map(() => {
  const turn = (name, by) =>
    make("button", { onclick: () => (update({ page: state.page + by }), scrollTo(0, 0)) }, name);
  return [turn("Previous", -1), turn("Next", 1), make("span", { class: "place faint" })];
});

// Only a page of rows is ever in the document, so its speed does not depend on their number.
function update(changes) {
  Object.assign(state, { page: 0 }, changes);
  const rows = visibleRows();
  const start = state.page * PAGE_ROWS;
  const shown = rows.slice(start, start + PAGE_ROWS);
  head.replaceChildren(make("tr", {}, COLUMNS.map(header)));
  body.replaceChildren(...shown.flatMap(rowLines));
  for (const [previous, next, place] of pagers) {
    previous.disabled = start === 0;
    next.disabled = start + PAGE_ROWS >= rows.length;
    place.textContent = rows.length ? `${start + 1} to ${start + shown.length} of ${rows.length}` : "No rows";
  }
}

function controls() {
  const flags = [...new Set(data.rows.flatMap((row) => row.flags))].sort();
  const oninput = (event) => update({ query: event.target.value.toLowerCase() });
  const legend = data.shades.map((least, at) =>
    make("span", { class: `shade${at}` }, least ? `${least}%+` : `under ${data.shades.at(-2)}%`),
  );
  return [
    make("input", { type: "search", placeholder: "Find text", "aria-label": "Find text", oninput }),
    make(
      "select",
      { "aria-label": "Flag", onchange: (event) => update({ flag: event.target.value }) },
      make("option", { value: "" }, "All rows"),
      flags.map((flag) => make("option", {}, flag)),
    ),
    ...pagers[0],
    make("span", { class: "legend" }, "Token probability: ", legend),
  ];
}

document.title = data.title;
document.body.append(
  make("h1", {}, data.title),
  make("div", { class: "faint" }, data.about),
  make(
    "div",
    { class: "figures" },
    data.figures.map(([name, value, remark]) =>
      make("span", { class: "figure", title: remark }, make("b", {}, value), name),
    ),
  ),
  make("div", { class: "controls" }, controls()),
  make("table", { class: "rows" }, head, body),
  make("div", { class: "controls" }, pagers[1]),
);

// results.html#17 opens row 17. A page of one row opens it too.
const linked = data.rows.length === 1 ? data.rows[0].number : Number(location.hash.slice(1));
state.open.add(linked);
const place = visibleRows().findIndex((row) => row.number === linked);
update({ page: Math.floor(Math.max(place, 0) / PAGE_ROWS) });
if (location.hash) body.querySelector(".details")?.scrollIntoView({ block: "nearest" });
