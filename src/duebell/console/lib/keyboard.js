import { refresh, showDialog } from "../components/actions.js";
import { facts } from "../components/common.js";
import { SECTIONS } from "../routes.js";
import { h } from "./dom.js";
import { go } from "./links.js";

const SHORTCUTS = {
  "/": ["Search or filter", () => document.querySelector("main input")?.focus()],
  j: ["Next row", () => step(1)],
  k: ["Previous row", () => step(-1)],
  r: ["Refresh", refresh],
  "?": ["This list", showShortcuts],
};

function step(by) {
  const rows = [...document.querySelectorAll("main :is(tbody tr, .rows li):has(a)")];
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + by)]?.querySelector("a").focus();
}

export function showShortcuts() {
  const rows = [
    ...SECTIONS.map(({ label, key }) => [label, [h("kbd", "g"), " then ", h("kbd", key)]]),
    ...Object.entries(SHORTCUTS).map(([key, [label]]) => [label, h("kbd", key)]),
  ];
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const dialog = showDialog("Keyboard shortcuts", [
    facts(Object.fromEntries(rows)),
    h("div", { class: "actions" }, close),
  ]);
}

export function listenForShortcuts() {
  let previous;
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest("input, textarea, select") || document.querySelector("dialog[open]"))
      return;
    const section = previous === "g" && SECTIONS.find(({ key }) => key === event.key);
    const run = section ? () => go(section.path) : SHORTCUTS[event.key]?.[1];
    previous = event.key;
    if (!run) return;
    event.preventDefault();
    run();
  });
}
