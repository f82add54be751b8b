import { badge, card, empty, heading, pager, subline, table } from "../components/common.js";
import { getPage } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, relative } from "../lib/format.js";

const CELLS = {
  Worker: (worker) => [h("strong", worker.name), subline(worker.id)],
  State: (worker) => badge(worker.alive ? "alive" : "gone"),
  Busy: ({ alive, running, concurrency }) =>
    alive && [
      h("progress", { value: running, max: concurrency, "aria-label": "Slots in use" }),
      subline(`${running} of ${concurrency}`),
    ],
  Queues: (worker) => worker.queues.join(", "),
  Tasks: ({ tasks }) =>
    h(
      "details",
      h("summary", count(tasks.length, "task")),
      tasks.map((task) => subline(task)),
    ),
  Started: (worker) => relative(worker.started_at),
  "Last seen": (worker) => relative(worker.last_seen),
  Clock: ({ clock_offset: offset }) =>
    offset != null && `${duration(Math.abs(offset))} ${offset < 0 ? "behind" : "ahead"}`,
};

export function workersPage(query) {
  async function load() {
    const { items, cursor } = await getPage("workers", query);
    const nothing = empty(
      "No workers",
      "Jobs that run in Lambda need none. Start one with ",
      h("code", "duebell worker"),
      ".",
    );
    return [
      card(null, items.length ? table(items, CELLS) : nothing),
      pager("workers", query, cursor),
    ];
  }
  return {
    title: "Workers",
    top: heading("Workers", "Long-running consumers seen in the last six hours."),
    load,
  };
}
