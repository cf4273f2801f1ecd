// The paths behind a suggestion: a column for each hop, and a line whose width is the score that flows along it.

import { address, svg } from "./dom.js";

const [WIDTH, HEIGHT, STEP_X, STEP_Y] = [132, 30, 190, 46];

function shortened(text) {
  let room = 16;
  const kept = [...text].filter((letter) => (room -= letter > "\u2e7f" ? 2 : 1) >= 0).join("");
  return kept === text ? text : kept.trimEnd() + "…";
}

export function drawPaths(user, paths) {
  const columns = [[{ name: user }]];
  const links = new Map();
  for (const { through, score } of paths) {
    let from = columns[0][0];
    through.forEach((name, hop) => {
      const column = (columns[hop + 1] ??= []);
      const to = column.find((node) => node.name === name) ?? column[column.push({ name }) - 1];
      const key = JSON.stringify([hop, from.name, name]);
      links.set(key, { from, to, score: score + (links.get(key)?.score ?? 0) });
      from = to;
    });
    from.holder = true;
  }
  const rows = Math.max(...columns.map((column) => column.length));
  columns.forEach((column, hop) =>
    column.forEach((node, row) => {
      node.x = 2 + hop * STEP_X;
      node.y = (row + (rows - column.length + 1) / 2) * STEP_Y;
    }),
  );

  const most = Math.max(...[...links.values()].map((link) => link.score));
  const lines = [...links.values()].map(({ from, to, score }) => {
    const [start, middle] = [from.x + WIDTH, (from.x + WIDTH + to.x) / 2];
    const d = `M${start},${from.y} C${middle},${from.y} ${middle},${to.y} ${to.x},${to.y}`;
    return svg("path", { d, "stroke-width": 1.5 + (11 * score) / most }, svg("title", {}, score.toPrecision(3)));
  });
  const boxes = columns.flat().map(({ name, x, y, holder }) =>
    svg(
      "a",
      { href: address({ user: name }), class: holder ? "holder" : undefined },
      svg("title", {}, name),
      svg("rect", { x, y: y - HEIGHT / 2, width: WIDTH, height: HEIGHT, rx: HEIGHT / 2 }),
      svg("text", { x: x + WIDTH / 2, y }, shortened(name)),
    ),
  );
  const viewBox = `0 0 ${Math.max(2, columns.length - 1) * STEP_X + WIDTH + 4} ${rows * STEP_Y}`;
  return svg("svg", { class: "paths", viewBox, role: "group", "aria-label": "Paths of follows" }, lines, boxes);
}
