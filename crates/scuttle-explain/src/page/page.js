"use strict";
const byId = id => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
// Where copies differ, the colour is that of the last of these.
const FATES = ["removed", "moved", "tenured", "kept"];
const worse = (a, b) => FATES.indexOf(a) > FATES.indexOf(b) ? a : b;
const keyOf = place => place ? `${place[0]}:${place[1]}` : "";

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

function showSource(compilation) {
  const pane = emptied("source"), fates = new Map();
  for (const { stack, fate } of compilation.allocations) {
    fates.set(keyOf(stack[0]), worse(fates.get(keyOf(stack[0])), fate));
  }
  const places = compilation.lines.map(line => line.at).filter(Boolean);
  const used = new Set(places.map(keyOf));
  for (const file of new Set(places.map(place => place[0]))) {
    add(pane, "h2", file + (run.files[file] === null ? " (its text is not available)" : ""));
    (run.files[file]?.split(/\r?\n/) ?? []).forEach((text, index) => {
      const place = keyOf([file, index + 1]);
      const row = add(pane, "div", text, fates.get(place), !used.has(place) && "unused");
      Object.assign(row.dataset, { place, mark: index + 1 });
    });
  }
  reveal(pane.querySelector("div:not(.unused)"));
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
  const width = Math.max(...filled) * COLUMN + 2 * MARGIN;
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

function showCompilation(index, stage) {
  const compilation = run.compilations[index], stages = emptied("stages");
  const where = stack => stack.map(([, line, name]) => `${name}:${line}`).join(" ← ");
  byId("compilations").selectedIndex = index;
  compilation.stages.forEach(({ name }, at) => {
    add(stages, "button", name).onclick = () => {
      location.replace(`#${index},${at}`);
      showStage(compilation, at);
    };
  });
  showSource(compilation);
  showTable("allocations", ["Allocation", "Where", "Why"], compilation.allocations,
    it => [it.fate, where(it.stack), it.reason + (it.cause ? ` at ${where(it.cause.slice(0, 1))}` : "")]);
  showTable("exits", ["Exits taken", "Where", "Why", "Rebuilt"], [...compilation.exits].sort((a, b) => b.count - a.count),
    it => [it.count, where(it.stack), it.reason, it.objects.join("; ")]);
  const sinking = compilation.stages.findIndex(it => it.name === "alloc-sink");
  const first = [stage, sinking, compilation.stages.length - 1].find(at => compilation.stages[at]);
  if (first !== undefined) showStage(compilation, first);
}

document.title = byId("title").textContent = run.title;
run.compilations.forEach(({ name, exits }, index) => {
  const taken = exits.reduce((sum, exit) => sum + exit.count, 0);
  add(byId("compilations"), "option", `${index + 1}. ${name}` + (taken ? `, exits taken: ${taken}` : ""));
});
byId("compilations").onchange = event => showCompilation(event.target.selectedIndex);
byId("metadata").onchange = event => byId("ir").classList.toggle("all", event.target.checked);
for (const pane of [byId("source"), byId("ir")]) pane.onclick = event => choose(event.target.dataset.place, pane);
const [linked, linkedStage] = location.hash.slice(1).split(",").map(text => parseInt(text));
if (run.compilations.length) showCompilation(run.compilations[linked] ? linked : run.compilations.length - 1, linkedStage);
else add(byId("source"), "h2", "Nothing was compiled.");
