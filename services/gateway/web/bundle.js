// The overview of one Bundle: its conditions, its rollout, its tree and its objects.

/** @import { BundleRef, Condition, Detail, ObjectStatus, Session, Shown } from "./api.js" */
/** @import { Route } from "./route.js" */
import { h, patch } from "./dom.js";
import { frame } from "./frame.js";
import { listing } from "./listing.js";
import { badge, empty, keyOf, notices, objectName, paths, prose, row, stat, time, tone } from "./parts.js";
import { rolloutCard } from "./rollout.js";
import { bundleUrl, objectUrl } from "./route.js";
import { treeCard } from "./tree.js";

const FROM_STATUS = "These objects come from the stored status, which holds at most 100. The gateway lists all.";
const INCOMPLETE = "No differ answered, so the objects come from the stored status, which holds at most 100.";

/** @param {HTMLElement} root @param {Session} session @param {Route} route @param {BundleRef} bundle @returns {Shown} */
export function showBundle(root, session, route, bundle) {
  const [above, below] = [h("div", { class: "summary" }), h("div", { class: "summary" })];
  const tree = treeCard(bundle);
  const table = listing(route, {
    noun: "objects",
    filterHint: "Filter by kind, name or reason",
    columns: ["Object", "Namespace", "Sync", "Health"],
    load: () => framed.load(),
  });

  /** @param {Detail} detail */
  function render(detail) {
    const nothing = empty("No objects", "This Bundle declares none, or has not been read yet.");
    patch(above, rolloutCard(detail), dependencies(detail));
    patch(below, conditions(detail), ...notices(detail.details.warnings), figures(detail));
    if (!detail.complete) below.append(...notices([session.hello.hearsServices ? INCOMPLETE : FROM_STATUS]));
    table.render((detail.objects ?? []).map((object) => objectRow(bundle, object)), detail.total, nothing);
  }

  const body = [above, tree.card, below, table.card];
  const framed = frame(root, session, route, bundle, { body, query: table.query, onDetail: render });
  return {
    wish: { tree: "true" },
    onLine(line) {
      framed.onLine(line);
      tree.onLine(line);
    },
  };
}

/** @param {Detail} detail */
function figures({ bundle: { counts, repairs } }) {
  /** @param {string} label @param {number} count */
  const share = (label, count) => stat(label, count, count < counts.objects ? "progressing" : "ready", counts.objects);
  const all = [share("In sync", counts.synced), share("Healthy", counts.healthy), stat("Repairs", repairs, "")];
  return h("div", { class: "stats" }, ...all);
}

/** @param {Detail} detail */
function dependencies({ dependencies }) {
  const labels = { problem: "Problem", progressing: "Progressing", ready: "Ready" };
  const items = dependencies.map(({ bundle, state }) =>
    h(
      "li",
      {},
      h("a", { href: bundleUrl(bundle) }, `${bundle.namespace}/${bundle.name}`),
      " ",
      state ? badge(labels[state], state) : badge("Missing, or not yours to read", ""),
    )
  );
  return items.length > 0 &&
    h("ul", { id: "dependencies", class: "card" }, h("li", {}, h("h2", {}, "Depends on")), ...items);
}

/** @param {Detail} detail */
function conditions({ bundle: { conditions = [] } }) {
  // The badge in the title stands for Ready, unless that has a problem to tell which the others do not.
  const others = conditions.filter(({ type }) => type !== "Ready");
  const told = conditions.every((one) =>
    one.status === "True" || others.some(({ message }) => message === one.message)
  );
  const shown = told ? others : conditions;
  return shown.length > 0 &&
    h("ul", { class: "card conditions", "aria-label": "Conditions" }, ...shown.map(conditionRow));
}

/** @param {Condition} condition */
function conditionRow({ type, status, reason, message, lastTransitionTime }) {
  const colour = status === "True" ? "ready" : tone(reason);
  return h(
    "li",
    { "data-key": type, "data-condition": type, class: colour },
    h("h2", {}, type),
    badge(reason, colour),
    h("span", { class: "muted since" }, "since ", time(lastTransitionTime)),
    message && prose(message),
  );
}

/** @param {BundleRef} bundle @param {ObjectStatus} object */
function objectRow(bundle, object) {
  const { kind, namespace, name, sync, health, phase, message, drifted, yielded, added, values } = object;
  const tones = [tone(sync), health && tone(health)];
  const colour = ["problem", "progressing"].find((worst) => tones.includes(worst)) ?? "ready";
  return row({ "data-key": keyOf(object), "data-object": `${kind}/${name}`, class: colour }, [
    h("th", { scope: "row" }, h("a", { href: objectUrl(bundle, object) }, ...objectName(object))),
    h("td", { class: "muted" }, namespace),
    h("td", {}, badge(sync)),
    h("td", {}, health && badge(health), phase && h("span", { class: "tag", title: "status.phase" }, phase)),
  ], [
    message && prose(message),
    drifted && paths(drifted, "Drifted"),
    yielded && paths(yielded, "Left to another controller"),
    added && paths(added, "Added by hand"),
    values && paths(Object.entries(values).map(([name, value]) => `${name}=${JSON.stringify(value)}`), "Values"),
  ]);
}
