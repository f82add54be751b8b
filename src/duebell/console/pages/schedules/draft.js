// Converts a schedule to form values, and those to a request. An edit sends only what changed.

import { exactDuration, localZone } from "../../lib/format.js";
import { indent, JsonText } from "../../lib/json.js";

export const OVERLAPS = {
  skip: "Skip the new run",
  allow: "Run both",
  buffer: "Wait for the earlier run",
  replace: "Cancel the earlier run",
};
export const MISFIRES = {
  latest: "Run the latest missed time",
  all: "Run every missed time",
  skip: "Run no missed time",
};

const TEXTS = ["name", "timezone", "overlap", "misfire", "jitter", "alert_after"];
const COUNTS = ["pause_after_failures", "max_runs"];
const JOB_FIELDS = ["target", "task", "url", "queue", "payload"];
const CHAINS = ["needs", "then", "on_failure"];

export const blankSchedule = () => ({
  cron: "0 9 * * 1-5",
  timezone: localZone,
  overlap: "skip",
  misfire: "latest",
  job: { queue: "default", payload: "null", needs: [], then: [], on_failure: [] },
});

export function formValues(schedule) {
  const { job } = schedule;
  const text = (source, names) =>
    Object.fromEntries(names.map((name) => [name, String(source[name] ?? "")]));
  return {
    ...text(schedule, ["id", "cron", "dialect", ...TEXTS, ...COUNTS]),
    ...text(job, ["task", "url", "queue"]),
    repeat: schedule.every ? "every" : "cron",
    every: exactDuration(schedule.every),
    jitter: exactDuration(schedule.jitter),
    alert_after: exactDuration(schedule.alert_after),
    target: job.url ? "url" : "task",
    payload: job.payload === "null" ? "" : indent(job.payload),
  };
}

/** The API replaces a job whole, so one with parts that it does not show cannot be sent back. */
export const hasHiddenParts = (job) =>
  job.payload_omitted ||
  Object.keys(job.headers ?? {}).length > 0 ||
  CHAINS.some((name) => job[name].some(hasHiddenParts));

/** With no `before`, the request is for a new schedule. `job` is the stored one, freshly read. */
export function toRequest(values, before, job) {
  const changed = (name) => !before || values[name] !== before[name];
  const request = ["repeat", "cron", "every", "dialect"].some(changed) ? repetition(values) : {};
  for (const name of TEXTS.filter(changed)) request[name] = values[name].trim() || null;
  for (const name of COUNTS.filter(changed))
    request[name] = values[name] ? Number(values[name]) : null;
  if (!before && namesItsZone(values)) delete request.timezone;
  if (!JOB_FIELDS.some(changed)) return request;

  if (hasHiddenParts(job))
    throw new Error(
      "job: it now has parts that the console cannot read; change it through the API",
    );
  request.job = resend(job);
  if (changed("queue")) request.job.queue = values.queue;
  if (changed("payload")) request.job.payload = readPayload(values.payload);
  if (["target", "task", "url"].some(changed)) {
    const target =
      values.target === "url"
        ? { task: null, url: values.url.trim() }
        : { task: values.task.trim(), url: null, method: null };
    Object.assign(request.job, target);
  }
  return request;
}

export function toPreview(values, schedule) {
  const { dst, calendar, start_at, end_at } = schedule;
  // An interval that is left alone keeps its beat.
  const sameBeat = values.repeat === "every" && values.every === exactDuration(schedule.every);
  const zoneIsImplied = namesItsZone(values) && values.timezone === schedule.timezone;
  return {
    ...repetition(values),
    timezone: (!zoneIsImplied && values.timezone.trim()) || null,
    start_at: start_at ?? (sameBeat ? schedule.next_run_at : null),
    end_at,
    dst,
    calendar,
  };
}

const namesItsZone = (values) => values.repeat === "cron" && /^\s*(CRON_)?TZ=/.test(values.cron);

// A new cron expression resets the dialect, so the two always travel together.
const repetition = (values) =>
  values.repeat === "every"
    ? { every: values.every }
    : { cron: values.cron.trim(), dialect: values.dialect || null };

function resend({ payload, payload_omitted, headers, ...spec }) {
  for (const name of CHAINS) spec[name] = spec[name].length ? spec[name].map(resend) : undefined;
  return { ...spec, delay: spec.delay || undefined, payload: new JsonText(payload) };
}

function readPayload(text) {
  const json = text.trim() || "null";
  try {
    JSON.parse(json);
  } catch (error) {
    throw new Error(`payload: is not valid JSON (${error.message})`);
  }
  return new JsonText(json);
}
