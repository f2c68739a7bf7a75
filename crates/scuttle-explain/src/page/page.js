"use strict";
const byId = id => document.getElementById(id);
const dataOf = (kind, index) => JSON.parse(document.querySelectorAll(`script.${kind}`)[index].textContent);
const run = dataOf("run", 0);
// `start` and `end` count the bytes of a line, in UTF-8.
const places = run.places.map(([file, line, start, end, name, noun]) => ({ file, line, start, end, name, noun }));
// Where copies differ, the colour is that of the last of these.
const FATES = ["removed", "moved", "tenured", "kept"];
const worse = (a, b) => FATES.indexOf(a) > FATES.indexOf(b) ? a : b;
const keyOf = at => places[at] ? `${places[at].file}:${places[at].line}` : "";

function add(parent, tag, text, ...classes) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.classList.add(...classes.filter(Boolean));
  return element;
}

function draw(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function emptied(id) {
  byId(id).replaceChildren();
  return byId(id);
}

function reveal(row) {
  if (row) row.parentNode.scrollTop = row.offsetTop - row.parentNode.clientHeight / 4;
}

// Marks a source line and its instructions, and scrolls the panes that were not clicked in.
function choose(key, clicked) {
  for (const pane of [byId("source"), byId("ir")]) {
    for (const row of pane.children) row.classList.toggle("chosen", !!key && row.dataset.place === key);
    if (pane !== clicked) reveal(pane.querySelector(".chosen"));
  }
}

// Fills `row` with `text`, in which each allocation has the colour of its fate.
function colour(row, text, allocations) {
  const bytes = new TextEncoder().encode(text), fates = new Array(bytes.length);
  const spans = new Map();
  for (const { stack: [at], fate } of allocations) spans.set(places[at], worse(spans.get(places[at]), fate));
  // Inner allocations are painted over outer ones.
  for (const [{ start, end }, fate] of [...spans].sort(([a], [b]) => (b.end - b.start) - (a.end - a.start))) {
    fates.fill(fate, start, end);
  }
  for (let start = 0, end = 1; end <= bytes.length; end++) {
    if (end < bytes.length && fates[end] === fates[start]) continue;
    add(row, "span", new TextDecoder().decode(bytes.subarray(start, end)), fates[start]);
    start = end;
  }
}

function showSource(compilation) {
  const pane = emptied("source"), byLine = items => Map.groupBy(items, it => keyOf(it.stack[0]));
  const allocations = byLine(compilation.allocations), exits = byLine(compilation.exits);
  const compiled = [compilation.entry, ...compilation.lines.map(line => line.at)].filter(at => places[at]);
  const used = new Set(compiled.map(keyOf));
  for (const file of new Set(compiled.map(at => places[at].file))) {
    const { name, text } = run.files[file];
    add(pane, "h2", text === null ? `${name} (its text is not available)` : name);
    text?.trimEnd().split(/\r?\n/).forEach((text, index) => {
      const place = `${file}:${index + 1}`, made = allocations.get(place);
      const row = add(pane, "div", made ? "" : text, !used.has(place) && "unused");
      Object.assign(row.dataset, { place, mark: index + 1 });
      if (made) colour(row, text, made);
      if (exits.has(place)) row.dataset.exits = `exits: ${exits.get(place).reduce((sum, it) => sum + it.count, 0)}`;
    });
  }
  reveal(pane.querySelector(`[data-place="${keyOf(compilation.entry)}"]`));
}

function linesOf(compilation, index) {
  return compilation.stages[index].runs.flatMap(([start, end]) => compilation.lines.slice(start, end));
}

function blocksByLine(lines) {
  let block;
  return new Map(lines.map(line => [line, block = line.block ?? block]));
}

// The lines of `after`, with those that only `before` has where they were.
function changes(before, after) {
  const had = blocksByLine(before), has = blocksByLine(after), lost = new Map();
  let anchor = null;
  for (const line of before) {
    if (has.has(line)) anchor = line;
    else if (lost.has(anchor)) lost.get(anchor).push(line);
    else lost.set(anchor, [line]);
  }
  const lostAfter = line => {
    const lines = lost.get(line) ?? [];
    lost.delete(line);
    return lines.map(old => [old, "old"]);
  };
  const change = line => !had.has(line) ? "new" : line.at && had.get(line) !== has.get(line) ? "shifted" : "";
  return lostAfter(null).concat(after.flatMap(line => [[line, change(line)], ...lostAfter(line)]));
}

function showStage(compilation, index) {
  [...byId("stages").children].forEach((button, at) => button.setAttribute("aria-pressed", at === index));
  const fates = new Map(compilation.allocations.map(it => [it.origin, it.fate]));
  const lines = linesOf(compilation, index), pane = emptied("ir"), blocks = [];
  for (const [line, change] of changes(linesOf(compilation, Math.max(index - 1, 0)), lines)) {
    const fate = fates.get(line.allocation);
    const row = add(pane, "div", line.text, change, fate, line.block && "label", line.metadata && "metadata");
    Object.assign(row.dataset, { place: keyOf(line.at), mark: { new: "+", old: "-", shifted: "~" }[change] ?? " " });
    if (change === "old") continue;
    if (line.block) blocks.push({ name: line.block, row, targets: [], rank: 0 });
    if (line.targets) blocks.at(-1).targets = line.targets;
    if (fate) blocks.at(-1).fate = worse(blocks.at(-1).fate, fate);
  }
  reveal(pane.querySelector(".old.removed, .old.moved") ?? pane.querySelector(":is(.new, .old, .shifted):not(.metadata)"));
  showGraph(blocks);
}

// The blocks come in reverse postorder, so one sweep ranks each below all but its back edges.
function showGraph(blocks) {
  const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [48, 18, 60, 38, 44];
  const named = new Map(blocks.map((block, order) => [block.name, Object.assign(block, { order })]));
  const filled = [];
  for (const block of blocks) {
    block.column = filled[block.rank] ?? 0;
    filled[block.rank] = block.column + 1;
    for (const target of block.targets.map(name => named.get(name))) {
      if (target.order > block.order) target.rank = Math.max(target.rank, block.rank + 1);
    }
  }
  const width = filled.reduce((a, b) => Math.max(a, b), 0) * COLUMN + 2 * MARGIN;
  const x = block => width / 2 + (block.column - (filled[block.rank] - 1) / 2) * COLUMN;
  const y = block => 10 + block.rank * ROW;
  const svg = draw(emptied("graph"), "svg", { width, height: filled.length * ROW + 10 });
  const arrow = draw(svg, "marker", { id: "arrow", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto" });
  draw(arrow, "path", { d: "M0 0L6 3L0 6z" });
  for (const from of blocks) {
    for (const to of from.targets.map(name => named.get(name))) {
      const [x0, y0, x1, y1] = [x(from), y(from) + HEIGHT, x(to), y(to)];
      const isBack = to.order <= from.order, bow = to.rank - from.rank > 1 ? COLUMN : 0;
      const d = isBack
        ? `M${x0 + WIDTH / 2} ${y0 - 4}C${width} ${y0} ${width} ${y1} ${x1 + WIDTH / 2} ${y1 + 4}`
        : `M${x0} ${y0}C${x0 - bow} ${y0 + 10} ${x1 - bow} ${y1 - 10} ${x1} ${y1}`;
      draw(svg, "path", { d, class: isBack ? "back" : "" });
    }
  }
  for (const block of blocks) {
    const node = draw(svg, "g", { class: block.fate ?? "" });
    draw(node, "rect", { x: x(block) - WIDTH / 2, y: y(block), width: WIDTH, height: HEIGHT, rx: 3 });
    draw(node, "text", { x: x(block), y: y(block) + 13 }).textContent = block.name;
    node.onclick = () => reveal(block.row);
  }
}

function showTable(id, headings, items, cellsOf) {
  const table = emptied(id), head = add(table, "tr", "");
  for (const heading of headings) add(head, "th", heading);
  for (const item of items) {
    const row = add(table, "tr", "");
    cellsOf(item).forEach((text, column) => add(row, "td", text, column === 0 && item.fate));
    row.onclick = () => choose(keyOf(item.stack[0]));
  }
}

function showTables({ allocations, exits }) {
  const where = stack => stack.map(at => `${places[at].name}:${places[at].line}`).join(" ← ");
  const why = ({ reason, cause }) => cause ? `${reason}, at ${where([cause.at])}${cause.detail}` : reason;
  const worstFirst = allocations.toSorted((a, b) => FATES.indexOf(b.fate) - FATES.indexOf(a.fate));
  showTable("allocations", ["Fate", "Object", "Where", "Why"], worstFirst,
    it => [it.fate, places[it.stack[0]]?.noun, where(it.stack), why(it)]);
  showTable("exits", ["Exits", "Where", "Why", "Rebuilt"], exits.toSorted((a, b) => b.count - a.count),
    it => [it.count, where(it.stack), it.reason, it.objects.join("; ")]);
}

function showCompilation(index, stage) {
  const compilation = dataOf("compilation", index), stages = emptied("stages");
  byId("compilations").selectedIndex = index;
  compilation.stages.forEach(({ name }, at) => {
    add(stages, "button", name).onclick = () => {
      history.replaceState(null, "", `#${index},${at}`);
      showStage(compilation, at);
    };
  });
  showSource(compilation);
  showTables(compilation);
  const sinking = compilation.stages.findIndex(it => it.name === "alloc-sink");
  const first = [stage, sinking, compilation.stages.length - 1].find(at => compilation.stages[at]);
  if (first !== undefined) stages.children[first].click();
  else ["ir", "graph"].forEach(emptied);
}

document.title = byId("title").textContent = run.title;
run.compilations.forEach(({ name, taken }, index) => {
  add(byId("compilations"), "option", `${index + 1}. ${name}` + (taken ? `, exits taken: ${taken}` : ""));
});
byId("compilations").onchange = event => showCompilation(event.target.selectedIndex);
byId("metadata").onchange = event => byId("ir").classList.toggle("all", event.target.checked);
for (const pane of [byId("source"), byId("ir")]) {
  pane.onclick = event => choose(event.target.closest("div")?.dataset.place, pane);
}
const [linked, linkedStage] = location.hash.slice(1).split(",").map(text => parseInt(text));
if (run.compilations.length) showCompilation(run.compilations[linked] ? linked : run.compilations.length - 1, linkedStage);
else add(byId("source"), "h2", "Nothing was compiled.");
