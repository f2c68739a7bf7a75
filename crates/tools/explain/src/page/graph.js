const [WIDTH, HEIGHT, GAP, ROW, MARGIN] = [48, 18, 12, 38, 30];

function draw(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// Puts `blocks` in rows, each below all that lead to it but by a back edge. One sweep does that, as
// they come in reverse postorder. An edge has a node of no width in each row that it passes, which
// all edges to its target share, so that none runs behind a block.
function rank(blocks) {
  const nodes = blocks.map((block, order) => ({ block, order, rank: 0, width: WIDTH, above: [], passing: [] }));
  const named = new Map(nodes.map(node => [node.block.name, node]));
  const edges = nodes.flatMap(from => from.block.targets.map(name => [from, named.get(name)]));
  const isForward = ([from, to]) => to.order > from.order, forward = edges.filter(isForward), rows = [];
  for (const [from, to] of forward) to.rank = Math.max(to.rank, from.rank + 1);
  for (const node of nodes) (rows[node.rank] ??= []).push(node);
  for (const [from, to] of forward) {
    while (to.rank - to.passing.length > from.rank + 1) {
      const below = to.passing.at(-1) ?? to, node = { rank: below.rank - 1, width: 0, above: [] };
      below.above.push(node);
      to.passing.push(node);
      rows[node.rank].push(node);
    }
    (to.passing[to.rank - from.rank - 2] ?? to).above.push(from);
  }
  return { rows, backEdges: edges.filter(edge => !isForward(edge)) };
}

// Centres each row on zero, in the order of what is above its nodes. Gives the greatest width.
function place(rows) {
  const pull = ({ above }) => above.reduce((sum, it) => sum + it.x / above.length, 0);
  let widest = 0;
  for (const row of rows) {
    const width = row.reduce((sum, node) => sum + node.width + GAP, 0);
    let left = -width / 2;
    for (const node of row.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(node, { x: left + (node.width + GAP) / 2, y: 10 + node.rank * ROW });
      left += node.width + GAP;
    }
    widest = Math.max(widest, width);
  }
  return widest;
}

function showGraph(blocks) {
  const { rows, backEdges } = rank(blocks), side = place(rows) / 2 + MARGIN, height = rows.length * ROW + 10;
  const pane = emptied("graph");
  const svg = draw(pane, "svg", { width: 2 * side, height, viewBox: `${-side} 0 ${2 * side} ${height}` });
  const arrow = draw(svg, "marker", { id: "arrow", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto" });
  draw(arrow, "path", { d: "M0 0L6 3L0 6z" });
  for (const [from, to] of backEdges) {
    const d = `M${from.x + WIDTH / 3} ${from.y + HEIGHT}v4H${side - 12}V${to.y - 8}H${to.x + WIDTH / 3}v8`;
    draw(svg, "path", { d, class: "back" });
  }
  for (const { x, y, above, block } of rows.flat()) {
    const curves = above.map(from => `M${from.x} ${from.y + HEIGHT}C${from.x} ${y - 10} ${x} ${y - 10} ${x} ${y}`);
    if (curves.length) draw(svg, "path", { d: curves.join("") + (block ? "" : `v${HEIGHT}`), class: block ? "" : "passing" });
    if (!block) continue;
    const node = draw(svg, "g", { class: block.fate ?? "" });
    draw(node, "rect", { x: x - WIDTH / 2, y, width: WIDTH, height: HEIGHT, rx: 3 });
    draw(node, "text", { x, y: y + 13 }).textContent = block.name;
    node.onclick = () => reveal(block.row);
  }
  pane.scrollLeft = side - pane.clientWidth / 2;
}
