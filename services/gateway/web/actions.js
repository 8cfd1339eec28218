// Actions. Each shows what it will do in a dialog, and is taken only if the Bundle is still as it was then.

/** @import { BundleRef, ObjectRef, Session } from "./api.js" */
/** @import { Changes } from "./changes.js" */
import { ApiError, apiOf, explain, post } from "./api.js";
import { changesList } from "./changes.js";
import { byId, h, patch } from "./dom.js";
import { notices, number, prose } from "./parts.js";

const LABELS = {
  sync: "Sync",
  approve: "Approve",
  rollback: "Roll back",
  suspend: "Suspend",
  resume: "Resume",
  hold: "Hold",
  endHold: "End the hold",
};
const UNKNOWN = "It is not known whether that was done. Look at the timeline before you try again.";
const DONE_MS = 8000;

/** @typedef {{name: keyof typeof LABELS, revision?: number, object?: ObjectRef, minutes?: number}} Action */
/** @typedef {{summary: string, changes?: Changes, basis: string}} Plan */

const dialog = /** @type {HTMLDialogElement} */ (byId("action"));
const minutes = /** @type {HTMLSelectElement} */ (byId("action-minutes"));
const confirm = /** @type {HTMLButtonElement} */ (byId("action-confirm"));
/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/** @param {Action} action */
export function actionButton(action, className = "") {
  const attributes = { "data-key": action.name, "data-action": action.name, value: JSON.stringify(action) };
  return h("button", { ...attributes, class: className, "aria-haspopup": "dialog" }, `${LABELS[action.name]}…`);
}

/**
 * Makes the buttons in `root` work, until the session ends.
 * @param {HTMLElement} root @param {Session} session @param {BundleRef} bundle
 */
export function offerActions(root, session, bundle) {
  const until = { signal: session.signal };
  /** @type {{action: Action, basis?: string} | undefined} An answer counts only for the order that is shown. */
  let order;

  /** @param {Action} action */
  async function plan(action) {
    const mine = order = { action: action.name === "hold" ? { ...action, minutes: +minutes.value } : action };
    byId("action-length").hidden = action.name !== "hold";
    confirm.hidden = true;
    patch(byId("action-title"), `${LABELS[action.name]}: ${bundle.namespace}/${bundle.name}`);
    patch(byId("action-plan"), h("p", { class: "muted" }, "Finding out what this will do…"));
    if (!dialog.open) dialog.showModal();
    try {
      /** @type {Plan} */
      const { summary, changes, basis } = await post(session, `${apiOf(bundle)}/plan`, mine);
      if (order !== mine) return;
      order = { ...mine, basis };
      patch(byId("action-plan"), prose(summary), changes && changesList(changes));
      patch(confirm, LABELS[action.name], !!changes?.deleted && `, and delete ${number(changes.deleted)}`);
      confirm.classList.toggle("danger", !!changes?.deleted);
      confirm.hidden = confirm.disabled = false;
    } catch (error) {
      if (order === mine) patch(byId("action-plan"), ...notices([explain(error)], "problem"));
    }
  }

  async function take() {
    const mine = order;
    if (!mine?.basis) return;
    confirm.disabled = true;
    try {
      const { done } = await post(session, `${apiOf(bundle)}/action`, mine);
      if (order === mine) dialog.close();
      patch(byId("done"), done);
      clearTimeout(fading);
      fading = setTimeout(() => patch(byId("done")), DONE_MS);
    } catch (error) {
      if (order !== mine || session.signal.aborted) return;
      const isRefused = error instanceof ApiError && error.status < 500;
      confirm.hidden = true;
      patch(byId("action-plan"), ...notices([explain(error), ...isRefused ? [] : [UNKNOWN]], "problem"));
      // A failure must not pass unseen, even if the dialog has been closed meanwhile.
      if (!dialog.open) dialog.showModal();
      byId("action-cancel").focus();
    }
  }

  root.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("button[data-action]");
    if (button instanceof HTMLButtonElement) plan(JSON.parse(button.value));
  }, until);
  minutes.addEventListener("change", () => order && plan(order.action), until);
  confirm.addEventListener("click", take, until);
  session.signal.addEventListener("abort", () => dialog.close());
}
