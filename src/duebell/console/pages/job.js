import { action, ask, toast } from "../components/actions.js";
import {
  badge,
  card,
  code,
  columns,
  facts,
  heading,
  json,
  muted,
  notice,
  toneOf,
} from "../components/common.js";
import { field, input } from "../components/fields.js";
import { payloadCard, targetOf, specFacts } from "../components/job-spec.js";
import { call, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  absolute,
  duration,
  fromLocalInput,
  localZone,
  secondsBetween,
  toLocalInput,
} from "../lib/format.js";
import { jobLink, jobPath, scheduleLink } from "../lib/links.js";

export function jobPage(query, id) {
  async function load() {
    const job = await get(jobPath(id));
    const cancelling = job.cancel_requested && !job.finished_at;
    return [
      heading(
        [h("span", { class: "mono" }, job.id), badge(job.state), cancelling && badge("cancelling")],
        targetOf(job),
        actions(job),
      ),
      notice(toneOf(job.state), job.detail),
      columns(
        [
          card("Attempts", attempts(job)),
          payloadCard(job),
          job.result !== "null" && card("Result", json(job.result)),
        ],
        card("Details", details(job)),
      ),
    ];
  }
  return { title: id, load };
}

function details(job) {
  const links = (ids) => ids.map((id) => h("div", jobLink(id)));
  return facts({
    ...specFacts(job),
    Schedule: job.schedule_id && scheduleLink(job.schedule_id),
    "Linked from": job.linked_from && jobLink(job.linked_from),
    Prerequisites: links(job.prerequisites),
    "Follow-ups": links(job.follow_ups),
    Created: absolute(job.created_at),
    "Scheduled for": job.scheduled_for !== job.run_at && absolute(job.scheduled_for),
    Due: absolute(job.run_at),
    Ended: absolute(job.finished_at),
    Replays: job.replays,
    Snoozes: job.snoozes,
    Note: job.note,
    "Idempotency key": h("span", { class: "mono" }, job.idempotency_key),
  });
}

function attempts(job) {
  if (!job.attempts.length) return h("p", { class: "muted" }, "None has started.");
  const entry = (attempt, position) =>
    h(
      "li",
      { "data-key": attempt.started_at },
      h(
        "div",
        { class: "attempt" },
        h("strong", `Attempt ${attempt.number}`),
        badge(attempt.outcome ?? "running"),
        attempt.finished_at &&
          muted(`took ${duration(secondsBetween(attempt.started_at, attempt.finished_at))}`),
        h("span", absolute(attempt.started_at)),
      ),
      attempt.error && h("p", { class: "error" }, attempt.error),
      attempt.traceback &&
        h("details", { open: position === 0 }, h("summary", "Traceback"), code(attempt.traceback)),
    );
  return h("ol", { class: "attempts" }, job.attempts.toReversed().map(entry));
}

function actions(job) {
  if (job.state === "dead") return action("Replay", () => replay(job), { tone: "primary" });
  return (
    !job.finished_at && [
      action("Move…", () => move(job), {
        barred: job.state === "running" && "It has already started",
      }),
      action("Cancel job…", () => cancel(job), {
        barred: job.cancel_requested && "It is being cancelled",
      }),
    ]
  );
}

async function replay(job) {
  await call("POST", `${jobPath(job.id)}/retry`);
  toast(`Replayed job ${job.id}.`);
}

function move(job) {
  ask({
    title: `Move job ${job.id}`,
    content: [
      field(
        "New time",
        input("time", toLocalInput(job.run_at), {
          type: "datetime-local",
          step: 1,
          required: true,
        }),
        `In ${localZone}.`,
      ),
      field("Or a delay from now", input("delay"), "Such as 90s or 2h. 0 runs the job at once."),
    ],
    verb: "Move job",
    async run({ time, delay }) {
      await call(
        "PATCH",
        jobPath(job.id),
        delay.trim() ? { delay } : { run_at: fromLocalInput(time) },
      );
      toast(`Moved job ${job.id}.`);
    },
  });
}

function cancel(job) {
  const running = job.state === "running";
  ask({
    title: `Cancel job ${job.id}`,
    content: h(
      "p",
      running
        ? "Its attempt goes on, and nothing follows it."
        : "It will not run, and cannot be replayed.",
    ),
    verb: "Cancel job",
    tone: "danger",
    async run() {
      await call("DELETE", jobPath(job.id));
      toast(`Cancelled job ${job.id}.`);
    },
  });
}
