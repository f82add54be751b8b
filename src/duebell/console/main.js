// Shows the page that the address names, and keeps it fresh.

import { notice } from "./components/common.js";
import { get } from "./lib/api.js";
import { h, update } from "./lib/dom.js";
import { listenForShortcuts } from "./lib/keyboard.js";
import { currentAddress } from "./lib/links.js";
import { signInForm } from "./pages/sign-in.js";
import { pageAt } from "./routes.js";
import { forgetKey, noteStatus, session, storedKey } from "./session.js";
import { drawShell } from "./shell.js";

const REFRESH_EVERY = 5000;
// The status is the costliest read, so the timer asks for it less often.
const STATUS_EVERY = 15_000;

const main = document.getElementById("page");
let view = null;
let timer;
let turn = 0;
let statusAt = 0;

/** Starts a new refresh. Responses to earlier ones are dropped when they arrive. */
function nextTurn() {
  clearTimeout(timer);
  return ++turn;
}

async function readStatus(mine) {
  const status = await get("status");
  if (mine !== turn) return;
  noteStatus(status);
  statusAt = Date.now();
}

async function open() {
  const mine = nextTurn();
  view = null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  try {
    if (!session.status) await readStatus(mine);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return askForKey();
    main.replaceChildren(notice("bad", error.message, " Trying again…"));
    timer = setTimeout(open, REFRESH_EVERY);
    return;
  }
  if (mine !== turn) return;
  const page = pageAt(currentAddress());
  const focused = document.activeElement?.id;
  view = {
    page,
    address: location.hash,
    trouble: h("div"),
    body: h("div", h("p", { class: "loading" }, "Loading…")),
  };
  main.replaceChildren(h("div", page.top), view.trouble, view.body);
  document.title = `${page.title} · ${session.status.name} · Duebell`;
  drawShell(page.section, signOut);
  scrollTo(0, 0);
  const refocus = () =>
    (document.getElementById(focused || "page") ?? main).focus({ preventScroll: true });
  refocus();
  await refresh();
  if (document.activeElement === main) refocus();
}

async function refresh({ everything = false } = {}) {
  if (view?.address !== location.hash || (view.page.still && view.loaded)) return;
  const mine = nextTurn();
  const { page, trouble, body } = view;
  try {
    if (everything || Date.now() - statusAt > STATUS_EVERY) await readStatus(mine);
    const content = await page.load();
    if (mine !== turn) return;
    update(trouble, null);
    update(body, content);
    view.loaded = true;
    drawShell(page.section, signOut);
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401) return askForKey();
    const lasting = error.status === 404 || error.status === 422;
    if (lasting || !view.loaded) update(body, null);
    const outlook = view.loaded
      ? " What is shown may be out of date. Trying again…"
      : " Trying again…";
    update(trouble, notice("bad", error.message, !lasting && outlook));
  }
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_EVERY);
}

function askForKey() {
  showSignIn(
    storedKey() && "Your key is no longer accepted. It may have expired, or been revoked.",
  );
}

function signOut() {
  showSignIn(null);
}

function showSignIn(reason) {
  nextTurn();
  view = null;
  forgetKey();
  drawShell();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.title = "Sign in · Duebell";
  main.replaceChildren(signInForm(reason, open));
  main.querySelector("input").focus();
}

addEventListener("hashchange", open);
addEventListener("refresh", () => refresh({ everything: true }));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
listenForShortcuts();
open();
