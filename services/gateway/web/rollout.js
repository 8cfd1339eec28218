// The steps of the current rollout, with its hooks.

/** @import { Detail } from "./api.js" */
import { h } from "./dom.js";
import { awaitsApproval } from "./frame.js";
import { badge, objectName, prose, section, tone } from "./parts.js";
import { bundleUrl, objectUrl } from "./route.js";

const STEPS = {
  Check: "Check",
  Approve: "Approval",
  PreHooks: "Pre hooks",
  Apply: "Apply",
  Settle: "Health",
  PostHooks: "Post hooks",
  Done: "Done",
};

/** @param {Detail} detail */
export function rolloutCard(detail) {
  const { bundle, details: { rollout } } = detail;
  if (!rollout) return undefined;
  const why = rollout.failure?.message ?? rollout.obstacle;
  const reached = Object.keys(STEPS).indexOf(rollout.step);
  const current = why ? "problem" : rollout.step === "Done" ? "ready" : "progressing";
  const steps = Object.values(STEPS).map((label, at) =>
    at === reached
      ? h("li", { class: current, "aria-current": "step" }, label)
      : h("li", { class: at < reached ? "ready" : "" }, label)
  );
  const hooks = (rollout.hooks ?? []).map(({ stage, state, message, ...object }) =>
    h(
      "li",
      {},
      h("span", { class: "tag" }, `${stage} hook`),
      h("a", { href: objectUrl(bundle, object) }, ...objectName(object)),
      badge(state, tone(state)),
      message && prose(message, "message muted"),
    )
  );
  const label = awaitsApproval(detail) ? "What it would change" : "What has changed";
  return section(
    "rollout",
    rollout.revision ? `Rollout of revision ${rollout.revision}` : "Rollout",
    [
      (detail.details.hasEarlierRevision || awaitsApproval(detail)) &&
      h("a", { href: bundleUrl(bundle, "history") }, label),
    ],
    h("ol", { class: "steps" }, ...steps),
    why && prose(why, "notice problem"),
    rollout.undoes && prose(`It undoes a revision that has failed: ${rollout.undoes}`, "notice progressing"),
    hooks.length > 0 && h("ul", { class: "hooks" }, ...hooks),
  );
}
