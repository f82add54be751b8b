import { bulkReplay } from "../components/bulk.js";
import { card, empty, heading, notice, subline } from "../components/common.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, relative, words } from "../lib/format.js";
import { address, jobPath, linkButton } from "../lib/links.js";

export function deadLettersPage() {
  async function load() {
    const { items, complete } = await get("dead-letters");
    const total = items.reduce((sum, group) => sum + group.count, 0);
    const about =
      total > 0 &&
      `${count(total, "dead job")}, grouped by task and error. A # stands for a number or an id.`;
    return [
      heading("Dead letters", about, total > 0 && bulkReplay("Replay all…", {})),
      !complete &&
        notice(
          "warn",
          "Only the latest dead jobs are counted here. A replay counts, and takes in, the older ones too.",
        ),
      card(
        null,
        total
          ? h("ul", { class: "rows groups" }, items.map(row))
          : empty(
              "No dead jobs",
              "A job that runs out of attempts, or gives up, waits here to be replayed.",
            ),
      ),
    ];
  }
  return { title: "Dead letters", load };
}

function row(group) {
  const { task, reason, error_group } = group;
  const filter = { task, reason, error_group };
  return h(
    "li",
    { "data-key": JSON.stringify(filter) },
    h("span", { class: "tally" }, number(group.count)),
    h(
      "div",
      h(
        "a",
        { class: "error", href: address(jobPath(group.example_id)), title: "Open the latest" },
        error_group || "No error was recorded",
      ),
      subline(
        h("strong", task ?? "webhook"),
        reason && ` · ${words(reason)}`,
        " · last ",
        relative(group.last_at),
        group.count > 1 && [" · first ", relative(group.first_at)],
      ),
    ),
    h(
      "span",
      { class: "actions" },
      linkButton("List jobs", "jobs", { state: "dead", ...filter }),
      bulkReplay("Replay…", filter),
    ),
  );
}
