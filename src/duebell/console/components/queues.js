// The list of queues, with pause and resume.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { relative } from "../lib/format.js";
import { link } from "../lib/links.js";
import { action, ask, toast } from "./actions.js";
import { badge, subline } from "./common.js";
import { field, input } from "./fields.js";

const KINDS = { consumer: "Run by a consumer", worker: "Run by workers", plain: "Plain SQS queue" };
const pathOf = (queue, verb) => `queues/${encodeURIComponent(queue.name)}/${verb}`;

export const queueList = (queues) => h("ul", { class: "rows" }, queues.map(row));

function row(queue) {
  const about = queue.paused
    ? ["Paused ", relative(queue.paused_at), queue.note && `: ${queue.note}`]
    : KINDS[queue.kind];
  return h(
    "li",
    { "data-key": queue.name },
    h("div", link(queue.name, "jobs", { queue: queue.name }), subline(about)),
    queue.paused && badge("paused"),
    action(queue.paused ? "Resume" : "Pause", () => (queue.paused ? resume : pause)(queue), {
      role: "admin",
    }),
  );
}

function pause(queue) {
  ask({
    title: `Pause queue ${queue.name}`,
    content: [
      h("p", "Running attempts go on. Other jobs wait as they fall due, and spend no attempts."),
      field(
        "Note",
        input("note", "", { maxlength: 500 }),
        "Optional. Shown for as long as the queue is paused.",
      ),
    ],
    verb: "Pause queue",
    async run({ note }) {
      await call("POST", pathOf(queue, "pause"), { note: note || null });
      toast(`Paused queue ${queue.name}.`);
    },
  });
}

function resume(queue) {
  ask({
    title: `Resume queue ${queue.name}`,
    content: h("p", "The jobs that fell due during the pause will start now."),
    verb: "Resume queue",
    async run() {
      await call("POST", pathOf(queue, "resume"));
      toast(`Resumed queue ${queue.name}.`);
    },
  });
}
