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

function loadCompilation(index) {
  const compilation = dataOf("compilation", index);
  let earlier = [];
  for (const stage of compilation.stages) {
    const linesOf = ([isCopied, start, end]) => (isCopied ? earlier : compilation.lines).slice(start, end);
    earlier = stage.lines = stage.runs.flatMap(linesOf);
  }
  return compilation;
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
  const lines = compilation.stages[index].lines, pane = emptied("ir"), blocks = [];
  for (const [line, change] of changes(compilation.stages[Math.max(index - 1, 0)].lines, lines)) {
    const fate = fates.get(line.allocation);
    const row = add(pane, "div", line.text, change, fate, line.block && "label", line.metadata && "metadata");
    Object.assign(row.dataset, { place: keyOf(line.at), mark: { new: "+", old: "-", shifted: "~" }[change] ?? " " });
    if (change === "old") continue;
    if (line.block) blocks.push({ name: line.block, row, targets: [] });
    if (line.targets) blocks.at(-1).targets = line.targets;
    if (fate) blocks.at(-1).fate = worse(blocks.at(-1).fate, fate);
  }
  reveal(pane.querySelector(".old.removed, .old.moved") ?? pane.querySelector(":is(.new, .old, .shifted):not(.metadata)"));
  showGraph(blocks);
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
  showTable("allocations", ["Fate", "Object", "Why", "Where"], worstFirst,
    it => [it.fate, places[it.stack[0]]?.noun, why(it), where(it.stack)]);
  showTable("exits", ["Exits", "Why", "Where", "Rebuilt"], exits.toSorted((a, b) => b.count - a.count),
    it => [it.count, it.reason, where(it.stack), it.objects.join("; ")]);
}

function showCompilation(index, stage) {
  const compilation = loadCompilation(index), stages = emptied("stages");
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
