import { action } from "../../components/actions.js";
import { card, empty, heading, pager, subline, switcher, table } from "../../components/common.js";
import { filters, textFilter } from "../../components/fields.js";
import { targetOf } from "../../components/job-spec.js";
import { getPage } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capital, relative } from "../../lib/format.js";
import { go, scheduleLink } from "../../lib/links.js";
import { healthBadges, outcomeStrip, pauseButton, runButton, successRate } from "./health.js";

const STATES = [
  [null, "All"],
  ...["active", "paused", "ended", "broken"].map((name) => [name, capital(name)]),
];
const FIELDS = [
  textFilter("prefix", "Id starts with"),
  textFilter("group", "Group"),
  textFilter("owner", "Owner"),
];

const CELLS = {
  Schedule: (schedule) => [
    scheduleLink(schedule.id),
    subline(targetOf(schedule.job), schedule.owner && ` · owned by ${schedule.owner}`),
  ],
  When: (schedule) => schedule.description,
  Health: healthBadges,
  "Recent runs": (schedule) => [outcomeStrip(schedule), subline(successRate(schedule))],
  Next: (schedule) => relative(schedule.next_run_at),
  Actions: (schedule) =>
    h("span", { class: "actions" }, pauseButton(schedule), runButton(schedule)),
};

export function schedulesPage(query) {
  const top = [
    heading(
      "Schedules",
      null,
      action("New schedule", () => go("new-schedule"), { tone: "primary" }),
    ),
    switcher("schedules", query, "state", STATES),
    filters("schedules", query, FIELDS),
  ];
  async function load() {
    const { items, cursor } = await getPage("schedules", query);
    const nothing = Object.keys(query).length
      ? empty(
          "No schedules match",
          cursor
            ? "There are more to look through; go on to the next page."
            : "Group and owner must match exactly.",
        )
      : empty(
          "No schedules yet",
          "Create one here, or declare it in code with ",
          h("code", "@app.cron"),
          ".",
        );
    return [
      card(null, items.length ? table(items, CELLS) : nothing),
      pager("schedules", query, cursor),
    ];
  }
  return { title: "Schedules", top, load };
}
