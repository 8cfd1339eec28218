// The view of all Bundles.

/** @import { Session, Shown, State, Summary } from "./api.js" */
/** @import { Route } from "./route.js" */
import { explain } from "./api.js";
import { h, patch } from "./dom.js";
import { listing } from "./listing.js";
import { loader } from "./loader.js";
import { empty, flags, notices, number, offer, prose, row, stat, stateBadge } from "./parts.js";
import { bundleUrl, search } from "./route.js";

/**
 * @typedef {{
 *   total: number, counts: Record<State, number>, bundles: Summary[], missingRight?: string,
 *   namespaces: Record<string, number>, sources: Record<string, number>,
 * }} Page
 */

/** @type {[State, string][]} */
const STATES = [["problem", "Problems"], ["progressing", "Progressing"], ["ready", "Ready"]];

/**
 * @param {HTMLElement} root @param {Session} session @param {Route} route @param {() => void} onFirstPage
 * @returns {Shown}
 */
export function showBundles(root, session, route, onFirstPage) {
  const counts = h("div", { class: "stats", role: "group", "aria-label": "Filter by state" });
  const problems = h("div", { id: "error", role: "alert" });
  const menus = {
    namespace: h("select", { id: "namespace", "aria-label": "Namespace" }),
    source: h("select", { id: "source", "aria-label": "Source" }),
  };
  const chosen = (/** @type {string} */ name) => route.params.get(name) ?? "";
  let isFirst = true;

  const table = listing(route, {
    noun: "Bundles",
    filterHint: "Search names and reasons",
    columns: ["Bundle", "State", "In sync", "Healthy", "Repairs"],
    tools: Object.values(menus),
    load: () => pages.load(),
  });
  const filters = () => ({ state: chosen("state"), namespace: chosen("namespace"), source: chosen("source") });
  const pages = loader(session, {
    url: () => `api/bundles${search({ ...table.query(), ...filters() })}`,
    onAnswer: render,
    // The last answer is still the best that there is.
    onError: (error) => patch(problems, ...notices([explain(error)], "problem")),
  });

  /** @param {Page} page */
  function render(page) {
    const count = (/** @type {[State, string]} */ [state, label]) =>
      h(
        "button",
        { "data-state": state, "aria-pressed": `${state === chosen("state")}` },
        stat(label, page.counts[state], page.counts[state] ? state : ""),
      );
    patch(counts, ...page.missingRight ? [] : STATES.map(count));
    patch(problems);
    offer(menus.namespace, [["", "All namespaces"], ...choices(page.namespaces)], chosen("namespace"));
    offer(menus.source, [["", "All sources"], ...choices(page.sources)], chosen("source"));
    const nothing = page.missingRight
      ? empty("No Bundles that you may see", page.missingRight)
      : empty("No Bundles yet", "Create one with `trueup apply NAME -n NAMESPACE -f FOLDER`.");
    table.render(page.bundles.map(bundleRow), page.total, nothing);
    if (isFirst) onFirstPage();
    isFirst = false;
  }

  for (const [name, menu] of Object.entries(menus)) {
    menu.addEventListener("change", () => table.ask({ [name]: menu.value }));
  }
  counts.addEventListener("click", ({ target }) => {
    const state = target instanceof Element && target.closest("button")?.dataset.state;
    if (state) table.ask({ state: state === chosen("state") ? undefined : state });
  });
  root.replaceChildren(h("h1", { tabindex: "-1" }, "Bundles"), counts, problems, table.card);
  pages.load();
  return { onLine: ({ live, changed }) => (live || changed) && pages.refresh() };
}

/** @param {Record<string, number>} counts */
const choices = (counts) =>
  Object.entries(counts).map(([value, count]) => [value, `${value === "-" ? "No source" : value} (${number(count)})`]);

/** @param {Summary} bundle */
function bundleRow(bundle) {
  const { namespace, name, counts, state } = bundle;
  const id = `${namespace}/${name}`;
  const link = h("a", { href: bundleUrl(bundle) }, h("span", { class: "muted" }, `${namespace}/`), h("wbr", {}), name);
  const isWrong = (/** @type {string} */ wanted) =>
    bundle.conditions?.find(({ type, status }) => type === wanted && status !== "True");
  const message = state !== "ready" && (isWrong("Ready") ?? isWrong("SourceReady") ?? isWrong("RolledOut"))?.message;
  /** @param {string} label @param {number} count */
  const share = (label, count) =>
    h("td", { "data-label": label }, number(count), h("span", { class: "muted" }, `/${number(counts.objects)}`));
  return row({ "data-key": id, "data-bundle": id, class: state }, [
    h("th", { scope: "row" }, link, ...flags(bundle)),
    h("td", {}, stateBadge(bundle)),
    share("In sync", counts.synced),
    share("Healthy", counts.healthy),
    h("td", { "data-label": "Repairs" }, number(bundle.repairs)),
  ], [message && prose(message)]);
}
