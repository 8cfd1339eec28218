// A filtered, paged table, whose filter and page are in the URL.

/** @import { Route } from "./route.js" */
import { h, patch } from "./dom.js";
import { empty, number } from "./parts.js";
import { amend } from "./route.js";

/**
 * @typedef {object} Table
 * @property {string} noun What it lists, in the plural.
 * @property {string} filterHint
 * @property {string[]} columns
 * @property {HTMLElement[]} [tools] More filters.
 * @property {() => void} load Fetches what `query` now asks for.
 */

const PAGE_SIZE = 100;
const TYPING_MS = 150;

/** @param {Route} route @param {Table} table */
export function listing(route, { noun, filterHint, columns, tools = [], load }) {
  const attributes = { id: "filter", type: "search", placeholder: filterHint, "aria-label": filterHint };
  const filter = h("input", { ...attributes, maxlength: "200" });
  const results = h("div", {}, h("p", { class: "empty" }, "Loading…"));
  const range = h("span", { id: "range", class: "muted" });
  const previous = h("button", { id: "previous", "aria-label": "Previous page", disabled: "" }, "‹");
  const next = h("button", { id: "next", "aria-label": "Next page", disabled: "" }, "›");
  const toolbar = h("header", {}, filter, ...tools, h("nav", { "aria-label": "Pages" }, range, previous, next));
  const card = h("section", { class: `card listing ${noun.toLowerCase()}` }, toolbar, results);

  const page = () => Math.min(Math.max(1, parseInt(route.params.get("page") ?? "") || 1), 1e6);
  const offset = () => (page() - 1) * PAGE_SIZE;

  /** @param {Record<string, string | number | undefined>} change It leads to the first page, unless it names one. */
  function ask(change) {
    amend(route, { page: undefined, ...change });
    load();
  }

  /** @param {number} wanted */
  function turnTo(wanted) {
    ask({ page: wanted > 1 ? wanted : undefined });
    if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
  }

  /** @param {HTMLElement[]} rows @param {number} total @param {HTMLElement} nothing Shown if nothing is filtered out. */
  function render(rows, total, nothing) {
    const last = Math.max(1, Math.ceil(total / PAGE_SIZE));
    if (page() > last) return turnTo(last);
    const head = h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name))));
    const none = route.params.size ? empty(`No ${noun} match`, "Try a part of a name, or a reason.") : nothing;
    const end = offset() + rows.length;
    patch(results, rows.length ? h("table", { "aria-label": noun }, head, ...rows) : none);
    patch(range, rows.length > 0 && `${number(offset() + 1)}–${number(end)} of ${number(total)}`);
    card.hidden = false;
    previous.disabled = page() === 1;
    next.disabled = end >= total;
  }

  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let typing;
  filter.value = route.params.get("q") ?? "";
  filter.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => filter.isConnected && ask({ q: filter.value.trim() }), TYPING_MS);
  });
  previous.addEventListener("click", () => turnTo(page() - 1));
  next.addEventListener("click", () => turnTo(page() + 1));
  results.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element) || target.closest("a, .notes") || getSelection()?.toString()) return;
    target.closest("tbody")?.querySelector("a")?.click();
  });
  const query = () => ({ filter: route.params.get("q") ?? "", offset: offset(), limit: PAGE_SIZE });
  return { card, query, ask, render };
}
