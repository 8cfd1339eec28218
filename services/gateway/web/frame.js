// What every view of one Bundle has at its top: its name, state, source, actions and tabs.

/** @import { BundleRef, Detail, Line, Session } from "./api.js" */
/** @import { Route } from "./route.js" */
import { actionButton } from "./actions.js";
import { ApiError, apiOf, explain } from "./api.js";
import { h, patch } from "./dom.js";
import { loader } from "./loader.js";
import { commitLine, flags, notices, stateBadge, time } from "./parts.js";
import { bundleUrl, listUrl, search } from "./route.js";

const UNOBSERVED = "No service has seen the latest change to this Bundle yet. If that lasts, check that trueup runs.";

/**
 * @typedef {object} Content
 * @property {HTMLElement[]} body
 * @property {(detail: Detail) => void} onDetail
 * @property {() => Record<string, string | number>} [query] Which objects it needs.
 */

/** @param {Detail} detail */
export const awaitsApproval = ({ bundle }) => !!bundle.conditions?.some(({ reason }) => reason === "AwaitingApproval");

/** @param {HTMLElement} root @param {Session} session @param {Route} route @param {BundleRef} bundle @param {Content} content */
export function frame(root, session, route, bundle, { body, onDetail, query }) {
  const top = h("div", { class: "summary" }, ...heading(route, bundle));
  const problems = h("div", { id: "error", role: "alert" });
  const main = h("div", { class: "summary", hidden: "" }, ...body);
  const details = loader(session, {
    url: () => apiOf(bundle) + search(query?.() ?? { limit: 1 }),
    isIncomplete: (/** @type {Detail} */ { complete }) => !!query && !complete && session.hello.hearsServices,
    onAnswer(detail) {
      main.hidden = false;
      patch(top, ...heading(route, bundle, detail));
      patch(problems);
      onDetail(detail);
    },
    onError(error) {
      // After any other error the last answer is still the best that there is.
      if (error instanceof ApiError && [403, 404].includes(error.status)) {
        main.hidden = true;
        patch(top, ...heading(route, bundle));
      }
      patch(problems, ...notices([explain(error)], "problem"));
    },
  });
  root.replaceChildren(top, problems, main);
  details.load();
  return {
    load: details.load,
    onLine: (/** @type {Line} */ { live, changed }) => (live || changed) && details.refresh(),
  };
}

/** @param {Route} route @param {BundleRef} bundle @param {Detail} [detail] */
function heading(route, bundle, detail) {
  const title = h(
    "h1",
    { tabindex: "-1" },
    h("span", { class: "muted" }, `${bundle.namespace}/`),
    h("wbr", {}),
    bundle.name,
  );
  const back = h("a", { href: listUrl(), class: "back" }, "‹ All Bundles");
  if (!detail) return [back, h("header", {}, title)];
  const { revision, mode, createdAt, observed, source } = detail.bundle;
  /** @param {string} tab @param {string} label */
  const link = (tab, label) =>
    h(
      "a",
      { href: bundleUrl(bundle, tab), id: `to-${label.toLowerCase()}`, "aria-current": `${tab === route.tab}` },
      label,
    );
  const facts = [revision && `Revision ${revision}`, `${mode} mode`, "Created "].filter(Boolean).join(" · ");
  return [
    back,
    h("header", {}, title, stateBadge(detail.bundle), ...flags(detail.bundle), actions(detail)),
    h(
      "div",
      { id: "facts", class: "facts" },
      h("p", { class: "muted" }, facts, time(createdAt)),
      source && h("p", { class: "muted" }, source.description),
      source?.commit?.resolved && h("p", {}, ...commitLine(source.commit)),
    ),
    h("nav", { class: "tabs", "aria-label": "Views" }, link("", "Overview"), !!revision && link("history", "History")),
    ...notices(observed ? [] : [UNOBSERVED]),
  ];
}

/** @param {Detail} detail */
function actions(detail) {
  const { suspend, source, deleting } = detail.bundle;
  return h(
    "div",
    { class: "actions" },
    awaitsApproval(detail) && actionButton({ name: "approve" }, "primary"),
    // That gives up the hooks which hold a deletion.
    deleting && detail.details.rollout?.step !== "Done" && !awaitsApproval(detail) && actionButton({ name: "approve" }),
    actionButton({ name: "sync" }),
    detail.details.hasEarlierRevision && actionButton({ name: "rollback" }),
    !suspend && actionButton({ name: "suspend" }),
    (suspend || source?.pinned) && actionButton({ name: "resume" }),
  );
}
