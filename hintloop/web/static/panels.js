// The list of conversations, and the panel with the TODOs, the hint and the usage.

import { todoItem } from "./cards.js";
import { $, h, icon, sync } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;

/** Builds the children of an element again only when `value` has changed. */
function show(id, value, build) {
  const version = JSON.stringify(value);
  sync($(id), build().map((node, key) => ({ key, version, build: () => node })));
}

export function showState({ todos = [], hint, usage, context }) {
  const done = todos.filter((todo) => todo.status === "completed").length;
  $("progress").textContent = todos.length ? `${done} of ${todos.length}` : "";
  show("todos", todos, () => (todos.length ? todos.map(todoItem) : [h("li.none", {}, "None yet.")]));

  const text = hint?.text.replace(/<\/?system_hint>/g, "").trim();
  const absent = "What hintloop tells the model about its state, on each turn.";
  show("hint", text, () => [text ? h("pre", {}, text) : h("p.none", {}, absent)]);
  const warnings = hint?.warnings ?? [];
  show("warnings", warnings, () => warnings.map((kind) => h("span", {}, kind.replaceAll("_", " "))));

  const { input_tokens = 0, cache_read_tokens = 0, output_tokens = 0, cost = 0 } = usage ?? {};
  const rows = [
    ["Cost", cost === null ? "unknown" : dollars(cost)],
    ["Input tokens", compact(input_tokens)],
    ["Of those, cached", compact(cache_read_tokens)],
    ["Output tokens", compact(output_tokens)],
  ];
  const known = Boolean(context?.window && context.tokens);
  if (known) rows.push(["Context", `${compact(context.tokens)} of ${compact(context.window)}`]);
  show("usage", rows, () => rows.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
  Object.assign($("context"), { hidden: !known, value: known ? context.tokens / context.window : 0 });
  $("cost").textContent = cost ? dollars(cost) : "";
}

export function showThreads(threads, currentId, remove) {
  const items = threads.map(({ id, title, updated, status }) => {
    const when = { running: "Working", waiting: "Needs you" }[status] ?? ago(updated);
    const link = { href: `#thread=${id}`, title, ariaCurrent: id === currentId ? "page" : null };
    const bin = { ariaLabel: `Delete ${title}`, onclick: () => remove(id, title) };
    const build = () =>
      h(
        `li.${status}`,
        {},
        h("a", link, h("span", {}, title || "Untitled"), h("small", {}, when)),
        h("button.quiet.square", bin, icon("trash")),
      );
    return { key: id, version: `${when} ${id === currentId}`, build };
  });
  sync($("threads"), items.length ? items : [{ key: "", build: () => h("li.none", {}, "None yet.") }]);
}

function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "Just now" : `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}
