// Replay or cancel all that matches a filter, after a dry run has counted it.

import { call, get } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { capital, count, number, words } from "../lib/format.js";
import { action, ask, toast } from "./actions.js";
import { facts, notice } from "./common.js";

const REPLAY = {
  path: "jobs/retry",
  verb: "Replay",
  done: "Replayed",
  noun: "dead job",
  tone: "primary",
};
const CANCEL = {
  path: "jobs/cancel",
  verb: "Cancel",
  done: "Cancelled",
  noun: "unfinished job",
  tone: "danger",
};

export function bulkReplay(label, filter) {
  // A job that dies after the count is not one that was agreed to.
  const run = async () => begin(REPLAY, filter, { until: (await get("status")).now });
  return action(label, run, { role: "admin" });
}

export const bulkCancel = (label, filter, barred) =>
  action(label, () => begin(CANCEL, filter), { role: "admin", barred });

async function begin(kind, filter, bounds) {
  const given = Object.entries(filter).filter(([, value]) => value != null);
  const request = {
    ...bounds,
    ...Object.fromEntries(given),
    ...(given.length === 0 && { all: true }),
  };
  const progress = h("div", { role: "status" }, notice("plain", "Counting…"));
  const say = (tone, text) => update(progress, notice(tone, text));

  // Closing the dialog stops the work after the part in hand.
  async function walk(dry_run, report) {
    const total = { matched: 0, changed: 0, failures: [], cursor: null };
    do {
      const part = await call("POST", kind.path, { ...request, dry_run, cursor: total.cursor });
      total.matched += part.matched;
      total.changed += part.changed;
      total.failures.push(...part.failures);
      total.cursor = part.cursor;
      report(total);
    } while (total.cursor && dialog.open);
    return total;
  }

  async function run() {
    const { changed, failures, cursor } = await walk(false, (total) =>
      say("plain", `${kind.done} ${count(total.changed, "job")} so far.`),
    );
    toast(`${kind.done} ${count(changed, "job")}${cursor ? ", then stopped" : ""}.`);
    if (failures.length) {
      throw new Error(
        `${count(failures.length, "job")} refused. ${failures[0].id}: ${failures[0].error.detail}`,
      );
    }
  }

  const scope = given.length
    ? facts(
        Object.fromEntries(given.map(([name, value]) => [capital(words(name)), value || "none"])),
      )
    : h("p", `No filter is set, so this takes in every ${kind.noun}.`);
  const { dialog, confirm } = ask({
    ...kind,
    title: `${kind.verb} ${kind.noun}s`,
    content: [scope, progress],
    run,
  });
  confirm.disabled = true;
  try {
    const { matched } = await walk(true, (total) =>
      say("plain", `Counting… ${number(total.matched)}`),
    );
    say(
      matched ? "warn" : "plain",
      `A dry run found ${count(matched, kind.noun)}. Nothing has changed yet.`,
    );
    confirm.textContent = `${kind.verb} ${count(matched, "job")}`;
    confirm.disabled = matched === 0;
  } catch (error) {
    say("bad", error.message);
  }
}
