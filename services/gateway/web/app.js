// The entry point: signing in and out, and choosing the view from the URL.

import { bundleView } from "./bundle.js";
import { bundlesView } from "./bundles.js";
import { byId, patch } from "./dom.js";
import { showListing } from "./listing.js";
import { followTimeline } from "./timeline.js";

const TOKEN_KEY = "trueup.token";
const BUNDLE_ROUTE = /^#\/([a-z0-9][a-z0-9-]*)\/([a-z0-9][a-z0-9.-]*)$/;

const field = /** @type {HTMLInputElement} */ (byId("token"));
let token = withStorage((storage) => storage.getItem(TOKEN_KEY)) ?? "";
let shown = new AbortController();
/** It outlives its view, so that coming back from a Bundle finds the list as it was. */
let bundlesQuery = { filter: "", offset: 0 };

/**
 * A browser may forbid storage. The token then lasts until the page is loaded again.
 * @template T @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

/** @param {string} value Empty to sign out. @param {string} [error] */
function setToken(value, error) {
  token = value;
  withStorage((storage) => token ? storage.setItem(TOKEN_KEY, token) : storage.removeItem(TOKEN_KEY));
  bundlesQuery = { filter: "", offset: 0 };
  field.value = "";
  for (const id of ["user", "version", "view", "timeline"]) patch(byId(id));
  patch(byId("sign-in-error"), error);
  show();
}

/** @param {string} text */
function signIn(text) {
  // Anything else cannot be sent in a header, and would look like a network failure.
  if (/^[!-~]+$/.test(text.trim())) setToken(text.trim());
  else setToken("", "That is not a token: a token has only ASCII characters, and no spaces.");
}

function show() {
  shown.abort();
  shown = new AbortController();
  byId("sign-in-form").hidden = !!token;
  byId("workspace").hidden = byId("session").hidden = !token;
  if (!token) {
    document.title = "Sign in · trueup";
    delete byId("connection").dataset.state;
    field.focus();
    return;
  }
  const session = { token, signal: shown.signal, signOut: (/** @type {string} */ why) => setToken("", why) };
  const [, namespace, name] = BUNDLE_ROUTE.exec(location.hash) ?? [];
  const scope = name ? { namespace, name } : undefined;
  document.title = `${scope ? `${namespace}/${name}` : "Bundles"} · trueup`;
  const refresh = scope
    ? showListing(byId("view"), session, bundleView(scope), { filter: "", offset: 0 })
    : showListing(byId("view"), session, bundlesView, bundlesQuery);
  followTimeline(session, scope, refresh);
  scrollTo(0, 0);
  byId("view").querySelector("h1")?.focus({ preventScroll: true });
}

function navigate() {
  if (!location.hash.startsWith("#token=")) return show();
  // A plus sign is part of a token, and not a space as in a form.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token") ?? "";
  history.replaceState(null, "", "#/");
  signIn(given);
}

byId("sign-in-form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(field.value);
});
byId("sign-out").addEventListener("click", () => setToken(""));
addEventListener("hashchange", navigate);
navigate();
