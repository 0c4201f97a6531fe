// Draws a unified diff.

import { h, printable } from "./dom.js";

const KINDS = { "+": "added", "-": "removed", " ": "same" };
const MOST_ROWS = 3000;

export function diffView(text, { names = false } = {}) {
  const lines = printable(text).replace(/\n$/, "").split("\n");
  const rows = [];
  let [before, after, left] = [0, 0, 0];
  for (const line of lines.slice(0, MOST_ROWS)) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    const kind = left > 0 && KINDS[line[0]];
    if (hunk) {
      [before, after, left] = [+hunk[1], +hunk[3], +(hunk[2] ?? 1) + +(hunk[4] ?? 1)];
      if (rows.length && !rows.at(-1).matches(".name")) rows.push(h("div.gap", {}, "⋯"));
    } else if (kind) {
      rows.push(row(kind, kind === "removed" ? before : after, line));
      if (kind !== "added") before++, left--;
      if (kind !== "removed") after++, left--;
    } else if (/^(---|\+\+\+) /.test(line)) {
      const name = line.slice(4).replace(/^[ab]\//, "").trimEnd();
      const repeated = rows.at(-1)?.matches(".name") && rows.at(-1).textContent === name;
      if (names && name !== "/dev/null" && !repeated) rows.push(h("div.name", {}, name));
    } else if (!/^(index |diff --git |(new|deleted) file mode 100644)/.test(line) || !names) {
      rows.push(h("div.gap", {}, line));
    } else if (line.startsWith("diff")) {
      rows.push(h("div.name", {}, line.replace(/^diff --git .* "?b\//, "")));
    }
  }
  const rest = lines.slice(MOST_ROWS).join("\n"); // plain, but there: it may need approving
  return h("div.diff", { tabIndex: 0 }, rows, rest && h("pre", {}, rest));
}

/** A saved conversation has an edit's input, but not its diff. */
export function editView(input) {
  const side = (kind, sign, text) =>
    text ? printable(text).replace(/\n$/, "").split("\n").map((l) => row(kind, "", sign + l)) : [];
  const edits = Array.isArray(input.edits) ? input.edits : [input];
  const rows = edits.flatMap((edit) => [
    ...side("removed", "-", edit?.old_string),
    ...side("added", "+", edit?.new_string ?? edit?.content),
  ]);
  return h("div.diff", { tabIndex: 0 }, rows.slice(0, MOST_ROWS));
}

function row(kind, number, line) {
  const cells = [h("i", {}, String(number)), h("b", {}, line[0]), h("span", {}, line.slice(1))];
  return h(`div.line.${kind}`, {}, cells);
}
