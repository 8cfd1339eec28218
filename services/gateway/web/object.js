// One object: its containers and their logs, its fields as declared and as they are, and its Events.

/** @import { BundleRef, Detail, ObjectRef, ObjectStatus, Session, Shown, State, TreeNode } from "./api.js" */
/** @import { Field } from "./fields.js" */
/** @import { Route } from "./route.js" */
import { actionButton } from "./actions.js";
import { ApiError, apiOf, explain } from "./api.js";
import { h, patch } from "./dom.js";
import { fieldsCard } from "./fields.js";
import { frame } from "./frame.js";
import { loader } from "./loader.js";
import { badge, notices, number, objectName, prose, section, time } from "./parts.js";
import { amend, search } from "./route.js";

/**
 * @typedef {{
 *   name: string, image: string, isInit: boolean, state: State, reason: string, message: string, restarts: number,
 *   hasRun: boolean,
 * }} Container
 */
/** @typedef {{time: string, isWarning: boolean, reason: string, message: string, count: number}} Occurrence */
/**
 * @typedef {{
 *   isDeclared: boolean, exists: boolean, standing?: TreeNode, status?: ObjectStatus, fields: Field[],
 *   events: Occurrence[], containers: Container[], unseen: string[],
 * }} Inspected
 */

/** @param {HTMLElement} root @param {Session} session @param {Route} route @param {BundleRef} bundle @returns {Shown} */
export function showObject(root, session, route, bundle) {
  const [group, kind, namespace, name] = ["group", "kind", "namespace", "name"].map((it) => route.params.get(it) ?? "");
  const object = { group, kind, namespace, name };
  const body = h("div", { id: "object", class: "summary" });
  /** @type {{inspected?: Inspected, detail?: Detail, unwatched: string[], failures: string[]}} */
  const known = { unwatched: [], failures: [] };
  /** @type {Map<string, {run: string, shown: HTMLElement, load: () => void}>} By the container's name. */
  const logs = new Map();

  function render() {
    const { inspected, detail, unwatched, failures } = known;
    patch(
      body,
      heading(object, inspected, detail),
      ...notices(failures, "problem"),
      ...notices([...inspected?.unseen ?? [], ...failures.length ? [] : unwatched]),
      ...inspected ? cards(inspected) : [],
    );
  }

  /** @param {Inspected} inspected */
  function cards({ containers, events, fields, isDeclared }) {
    const rows = containers.map((it) => containerRow(it, logs.get(it.name)?.shown.cloneNode(true)));
    const occurrences = events.length
      ? h("ol", { class: "rows" }, ...events.map(eventRow))
      : h("p", { class: "padded muted" }, "There are none. The cluster keeps an Event for about an hour.");
    const table = fields.length > 0 && fieldsCard(fields, isDeclared, route.params.has("all"));
    return [
      rows.length > 0 && section("containers", "Containers", [], h("ul", { class: "rows" }, ...rows)),
      isDeclared && table,
      section("events", "Events", [], occurrences),
      !isDeclared && table,
    ];
  }

  /** A log is fetched once for each run of its container, and when the reader asks. @param {Container} container */
  function fetchLog({ name: container, restarts, reason }) {
    const run = `${restarts} ${reason}`;
    if (logs.get(container)?.run === run) return;
    /** @param {HTMLElement} shown */
    function keep(shown) {
      log.shown = shown;
      render();
      const text = body.querySelector(`[data-container="${CSS.escape(container)}"] .log`);
      text?.scrollTo(0, text.scrollHeight);
    }
    const attributes = { class: "log", tabindex: "0", "aria-label": `The log of ${container}` };
    const { load } = loader(session, {
      url: () => `${apiOf(bundle)}/log${search({ namespace, pod: name, container })}`,
      onAnswer: (/** @type {{lines: string[]}} */ { lines }) =>
        keep(h("pre", attributes, lines.join("\n") || "(it has logged nothing)")),
      onError: (error) => keep(prose(`Its log is not shown: ${explain(error)}`, "notice progressing")),
      retries: false,
    });
    const log = { run, shown: /** @type {HTMLElement} */ (h("p", { class: "muted" }, "Loading its log…")), load };
    logs.set(container, log);
    load();
  }

  const objects = loader(session, {
    url: () => `${apiOf(bundle)}/object${search(object)}`,
    onAnswer(/** @type {Inspected} */ inspected) {
      Object.assign(known, { inspected, failures: [] });
      inspected.containers.filter(({ hasRun }) => hasRun).forEach(fetchLog);
      render();
    },
    onError(error) {
      if (error instanceof ApiError && error.status < 429) known.inspected = undefined;
      known.failures = [explain(error)];
      render();
    },
  });

  body.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    if (target.dataset.log) logs.get(target.dataset.log)?.load();
    if (target.id !== "all-fields") return;
    amend(route, { all: route.params.has("all") ? undefined : "yes" });
    render();
  });
  const onDetail = (/** @type {Detail} */ detail) => {
    known.detail = detail;
    render();
  };
  const framed = frame(root, session, route, bundle, { body: [body], onDetail });
  objects.load();
  return {
    wish: { object: JSON.stringify(object) },
    onLine(line) {
      framed.onLine(line);
      if (line.touched) known.unwatched = line.unseen ?? [];
      if (line.live || line.changed || line.touched) objects.refresh();
    },
  };
}

/** @param {ObjectRef} object @param {Inspected} [inspected] @param {Detail} [detail] */
function heading(object, inspected, detail) {
  const { status, standing, exists = true } = inspected ?? {};
  const hold = detail?.details.holds.find(({ kind, name, namespace = object.namespace, until }) =>
    [object.kind, `${object.kind}.${object.group}`].some((it) => it.toLowerCase() === kind.toLowerCase()) &&
    name === object.name &&
    namespace === object.namespace && new Date(until) > new Date()
  );
  const message = status?.message ?? (standing?.state !== "ready" && standing?.message);
  return h(
    "div",
    { class: "summary subject" },
    h(
      "header",
      {},
      h("h2", {}, ...objectName(object)),
      h("span", { class: "muted" }, object.namespace),
      status && badge(status.sync),
      status?.health && badge(status.health),
      standing && badge(standing.reason, standing.state),
      !exists && badge("Does not exist", ""),
      hold && h("span", { class: "tag" }, "Held until ", time(hold.until)),
      (status || inspected?.isDeclared) &&
        h("div", { class: "actions" }, actionButton({ name: hold ? "endHold" : "hold", object })),
    ),
    message && !inspected?.containers.some((it) => it.message) && prose(message),
  );
}

/** @param {Container} container @param {Node} [log] */
function containerRow({ name, image, isInit, state, reason, message, restarts }, log) {
  return h(
    "li",
    { "data-key": name, "data-container": name },
    h(
      "header",
      {},
      h("h3", {}, name),
      badge(reason, state),
      isInit && h("span", { class: "tag" }, "Init"),
      restarts > 0 && h("span", { class: "tag" }, `${number(restarts)} ${restarts === 1 ? "restart" : "restarts"}`),
      h("code", {}, image),
      log && h("div", { class: "actions" }, h("button", { "data-log": name }, "Read the log again")),
    ),
    message && prose(message, `notice ${state}`),
    log,
  );
}

/** @param {Occurrence} event */
function eventRow({ time: stamp, isWarning, reason, message, count }) {
  const when = h("span", { class: "muted since" }, count > 1 && `${number(count)} times, last `, time(stamp));
  return h("li", {}, h("header", {}, badge(reason, isWarning ? "problem" : ""), when), h("p", {}, message));
}
