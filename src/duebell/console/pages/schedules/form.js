import { toast } from "../../components/actions.js";
import { card, columns, heading, notice } from "../../components/common.js";
import { field, input, select } from "../../components/fields.js";
import { call, get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { go, linkButton, schedulePath } from "../../lib/links.js";
import { hasRole, session } from "../../session.js";
import {
  blankSchedule,
  formValues,
  hasHiddenParts,
  MISFIRES,
  OVERLAPS,
  toPreview,
  toRequest,
} from "./draft.js";
import { livePreview } from "./preview.js";

const DIALECTS = [
  ["", "Detect"],
  ["unix", "Unix"],
  ["spring", "Spring"],
  ["quartz", "Quartz"],
  ["aws", "EventBridge"],
];

export function scheduleFormPage(query, id) {
  const title = id ? `Edit ${id}` : "New schedule";
  async function load() {
    const schedule = id ? await get(schedulePath(id)) : blankSchedule();
    return [
      heading(
        title,
        id && "Only what you change is saved. Settings that are not shown here are kept.",
      ),
      form(schedule),
    ];
  }
  return { title, load, still: true };
}

function form(schedule) {
  const { id, owner } = schedule;
  const barred = owner
    ? `Owned by ${owner}, so change it there.`
    : !hasRole("producer") && "Saving needs a key with the role producer.";
  const preview = livePreview();
  const errorBox = h("div");
  const submit = h(
    "button",
    { class: "primary", disabled: Boolean(barred) },
    id ? "Save changes" : "Create schedule",
  );
  const element = h(
    "form",
    { oninput, onsubmit },
    barred && notice("warn", barred),
    columns(sections(schedule), card("Next times", preview.element)),
    errorBox,
    h(
      "div",
      { class: "actions" },
      submit,
      linkButton("Discard", id ? schedulePath(id) : "schedules"),
    ),
  );

  const read = () =>
    Object.fromEntries(
      [...element.querySelectorAll("[name]")].map(({ name, value }) => [name, value]),
    );
  const before = read();

  function oninput() {
    const values = read();
    const shown = {
      cron: values.repeat === "cron",
      every: values.repeat === "every",
      task: values.target === "task",
      url: values.target === "url",
    };
    for (const [name, visible] of Object.entries({ ...shown, dialect: shown.cron })) {
      element.elements[name].parentElement.hidden = !visible;
      element.elements[name].required = visible && name in shown;
    }
    preview.show(toPreview(values, schedule));
  }

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      go(schedulePath(await (id ? save(id, read(), before) : create(read(), schedule))));
    } catch (error) {
      errorBox.replaceChildren(notice("bad", error.message));
      errorBox.scrollIntoView({ block: "nearest" });
      submit.disabled = false;
    }
  }

  oninput();
  return element;
}

async function create(values, blank) {
  const id = values.id.trim();
  // PUT would replace a schedule that has this id.
  const { items } = await get("schedules", { prefix: id, limit: 1 });
  if (items[0]?.id === id)
    throw new Error(`id: schedule ${id} exists; edit it, or choose another id`);
  await call("PUT", schedulePath(id), toRequest(values, null, blank.job));
  toast(`Created schedule ${id}.`);
  return id;
}

async function save(id, values, before) {
  const { job } = await get(schedulePath(id));
  await call("PATCH", schedulePath(id), toRequest(values, before, job));
  toast(`Saved schedule ${id}.`);
  return id;
}

function sections(schedule) {
  const values = formValues(schedule);
  const text = (name, label, hint, attributes) =>
    field(label, input(name, values[name], attributes), hint);
  const choice = (name, label, choices) => field(label, select(name, values[name], choices));
  const group = (...fields) => h("fieldset", fields);
  const queues = [...new Set([values.queue, ...session.status.queues.map((queue) => queue.name)])];
  const locked = hasHiddenParts(schedule.job);
  return [
    card(
      "Schedule",
      group(
        text("id", "Id", "Letters, digits and . _ : @ + = -", {
          required: true,
          readonly: Boolean(schedule.id),
        }),
        text("name", "Name", "Optional."),
      ),
    ),
    card(
      "Timing",
      group(
        choice("repeat", "Repeat", [
          ["cron", "By a cron expression"],
          ["every", "At an interval"],
        ]),
        text("cron", "Cron expression", "Minute, hour, day, month, weekday.", { class: "mono" }),
        text("every", "Interval", "Such as 30s, 15m or 1h30m."),
        text("timezone", "Time zone", null, { list: "zones" }),
        choice("dialect", "Dialect", DIALECTS),
        h(
          "datalist",
          { id: "zones" },
          ["UTC", ...Intl.supportedValuesOf("timeZone")].map((value) => h("option", { value })),
        ),
      ),
    ),
    card("Job", [
      locked &&
        notice(
          "plain",
          "This job has parts that the console cannot read, such as webhook headers. It is kept as it is; change it through the API.",
        ),
      h(
        "fieldset",
        { disabled: locked },
        choice("target", "Run", [
          ["task", "A task"],
          ["url", "A webhook"],
        ]),
        text("task", "Task"),
        text("url", "URL"),
        choice(
          "queue",
          "Queue",
          queues.map((name) => [name, name]),
        ),
        field(
          "Payload",
          h("textarea", { name: "payload", rows: 5, spellcheck: "false" }, values.payload),
          "JSON. Optional.",
        ),
      ),
    ]),
    card(
      "Policies",
      group(
        choice("overlap", "If runs overlap", Object.entries(OVERLAPS)),
        choice("misfire", "After an outage", Object.entries(MISFIRES)),
        text("jitter", "Jitter", "Start up to this much later, such as 30s."),
        text("alert_after", "Alert after", "If a time has had no success for this long."),
        text("pause_after_failures", "Pause after failures", "In a row.", {
          type: "number",
          min: 1,
        }),
        text("max_runs", "Most runs", "The schedule then ends.", { type: "number", min: 1 }),
      ),
    ),
  ];
}
