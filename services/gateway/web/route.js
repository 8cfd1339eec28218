// The URL, which holds all that a view needs, so that each can be shared.

/** @import { BundleRef, ObjectRef } from "./api.js" */
/** @typedef {{bundle?: BundleRef, tab: string, params: URLSearchParams}} Route */

const OF_BUNDLE = /^\/([a-z0-9][a-z0-9-]*)\/([a-z0-9][a-z0-9.-]*)(?:\/(history|object))?\/?$/;

/** Where the list was left, with its filters and its page. */
let lastList = "#/";

/** @returns {Route} */
export function currentRoute() {
  const [path, ...search] = location.hash.slice(1).split("?");
  const [, namespace, name, tab = ""] = OF_BUNDLE.exec(path) ?? [];
  if (!name) lastList = location.hash || "#/";
  return { bundle: name ? { namespace, name } : undefined, tab, params: new URLSearchParams(search.join("?")) };
}

export const listUrl = () => lastList;

/** @param {Record<string, string | number | undefined>} params */
export function search(params) {
  const given = Object.entries(params).filter(([, value]) => value).map(([name, value]) => [name, `${value}`]);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** @param {BundleRef} bundle @param {string} [tab] @param {Record<string, string | number | undefined>} [params] */
export const bundleUrl = ({ namespace, name }, tab, params = {}) =>
  `#/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}${tab ? `/${tab}` : ""}${search(params)}`;

/** @param {BundleRef} bundle @param {ObjectRef} object */
export const objectUrl = (bundle, { group, kind, namespace, name }) =>
  bundleUrl(bundle, "object", { group, kind, namespace, name });

/**
 * Changes the parameters of the view that is shown, and makes no entry in the browser's history.
 * @param {Route} route @param {Record<string, string | number | undefined>} change
 */
export function amend(route, change) {
  const path = location.hash.split("?")[0] || "#/";
  history.replaceState(null, "", path + search({ ...Object.fromEntries(route.params), ...change }));
  route.params = currentRoute().params;
}
