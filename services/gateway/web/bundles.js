// The view of all Bundles.

/** @import { BundlesPage, Summary } from "./api.js" */
/** @import { View } from "./listing.js" */
import { h } from "./dom.js";
import { bundleUrl, empty, flags, number, prose, row, stat, stateBadge } from "./parts.js";

/** @type {View<BundlesPage>} */
export const bundlesView = {
  url: "api/bundles",
  noun: "Bundles",
  filterHint: "Filter by namespace, name or reason",
  columns: ["Bundle", "State", "In sync", "Healthy", "Repairs"],
  summary: (page) => [
    h("h1", { tabindex: "-1" }, "Bundles"),
    page && h(
      "dl",
      { class: "stats" },
      stat("Problems", page.counts.problem, page.counts.problem ? "problem" : ""),
      stat("Progressing", page.counts.progressing, page.counts.progressing ? "progressing" : ""),
      stat("Ready", page.counts.ready, page.counts.ready ? "ready" : ""),
    ),
  ],
  rows: ({ bundles = [] }) => bundles.map(bundleRow),
  nothing: () =>
    empty(
      "No Bundles to show",
      "Create one with `trueup apply NAME -n NAMESPACE -f FOLDER`. If there are some already, " +
        "this token's user needs the RBAC permission to list `bundles.trueup.dev` in their namespace.",
    ),
};

/** @param {Summary} bundle */
function bundleRow(bundle) {
  const { namespace, name, counts, state } = bundle;
  const id = `${namespace}/${name}`;
  const link = h("a", { href: bundleUrl(bundle) }, h("span", { class: "muted" }, `${namespace}/`), name);
  const message = state !== "ready" && bundle.conditions?.find(({ type }) => type === "Ready")?.message;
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
