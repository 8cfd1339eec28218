// A view that is a summary above a filtered, paged table, and keeps itself current.

/** @import { Session } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { ApiError, explain, get } from "./api.js";
import { h, patch } from "./dom.js";
import { empty, number } from "./parts.js";

/** @typedef {{filter: string, offset: number}} Query */
/**
 * @template Page
 * @typedef {object} View
 * @property {string} url
 * @property {string} noun What the table lists, in the plural.
 * @property {string} filterHint
 * @property {string[]} columns
 * @property {(page?: Page) => Child[]} summary Called without a page while there is none to show.
 * @property {(page: Page) => HTMLElement[]} rows
 * @property {() => HTMLElement} nothing Shown when there are no rows and no filter.
 */

const PAGE_SIZE = 100;
const TYPING_MS = 150;
const RETRY_MS = 5000;

/**
 * Shows `view` in `root`, and returns the function that fetches it again. `query` is changed in place.
 * @template {{total: number}} Page
 * @param {HTMLElement} root @param {Session} session @param {View<Page>} view @param {Query} query
 */
export function showListing(root, session, view, query) {
  const summary = h("div", { class: "summary" }, ...view.summary());
  const notice = h("p", { id: "error", class: "notice problem", role: "alert" });
  const hint = view.filterHint;
  const filter = h("input", { id: "filter", type: "search", placeholder: hint, "aria-label": hint, maxlength: "200" });
  const results = h("div", {}, h("p", { class: "empty" }, "Loading…"));
  const range = h("span", { id: "range", class: "muted" });
  const previous = h("button", { id: "previous", "aria-label": "Previous page", disabled: "" }, "‹");
  const next = h("button", { id: "next", "aria-label": "Next page", disabled: "" }, "›");
  const toolbar = h("header", {}, filter, h("nav", { "aria-label": "Pages" }, range, previous, next));
  const card = h("section", { class: `card listing ${view.noun.toLowerCase()}` }, toolbar, results);
  root.replaceChildren(summary, notice, card);

  /** @type {AbortController | undefined} */
  let running;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let outdated = false;

  /** @param {Page} page */
  function render(page) {
    const rows = view.rows(page);
    const head = h("thead", {}, h("tr", {}, ...view.columns.map((name) => h("th", { scope: "col" }, name))));
    const none = query.filter ? empty(`No ${view.noun} match`, "Try a part of a name, or a reason.") : view.nothing();
    const end = query.offset + rows.length;
    patch(summary, ...view.summary(page));
    patch(results, rows.length ? h("table", { "aria-label": view.noun }, head, ...rows) : none);
    patch(range, rows.length > 0 && `${number(query.offset + 1)}–${number(end)} of ${number(page.total)}`);
    patch(notice);
    card.hidden = false;
    previous.disabled = query.offset === 0;
    next.disabled = end >= page.total;
  }

  /** @param {unknown} error */
  function fail(error) {
    // After any other error the last answer is still the best that there is.
    const gone = error instanceof ApiError && [403, 404].includes(error.status);
    if (gone) patch(summary, ...view.summary());
    card.hidden = gone;
    patch(notice, explain(error));
    timer = setTimeout(load, RETRY_MS);
  }

  /** Abandons the request under way, so that its answer cannot overwrite a newer one. */
  async function load() {
    clearTimeout(timer);
    running?.abort();
    const { signal } = running = new AbortController();
    const abandoned = () => signal.aborted || session.signal.aborted;
    outdated = false;
    try {
      const search = new URLSearchParams({ filter: query.filter, offset: `${query.offset}`, limit: `${PAGE_SIZE}` });
      /** @type {Page} */
      const page = await get(session, `${view.url}?${search}`, signal);
      if (abandoned()) return;
      const last = Math.max(0, Math.ceil(page.total / PAGE_SIZE) - 1) * PAGE_SIZE;
      if (query.offset > last) return ask({ offset: last });
      render(page);
    } catch (error) {
      if (abandoned()) return;
      fail(error);
    }
    running = undefined;
    if (outdated) load();
  }

  /** @param {Partial<Query>} change */
  function ask(change) {
    Object.assign(query, change);
    load();
  }

  /** @param {number} pages */
  function turn(pages) {
    ask({ offset: Math.max(0, query.offset + pages * PAGE_SIZE) });
    if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
  }

  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let typing;
  filter.value = query.filter;
  filter.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => ask({ filter: filter.value.trim(), offset: 0 }), TYPING_MS);
  });
  previous.addEventListener("click", () => turn(-1));
  next.addEventListener("click", () => turn(1));
  results.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element) || target.closest("a, .notes") || getSelection()?.toString()) return;
    target.closest("tbody")?.querySelector("a")?.click();
  });
  load();

  // A refresh waits its turn. If it abandoned the request under way, steady changes would starve a slow gateway's view.
  return () => {
    if (running) outdated = true;
    else load();
  };
}
