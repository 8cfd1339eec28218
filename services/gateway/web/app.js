// The entry point: signing in and out, and choosing the view from the URL.

/** @import { Hello } from "./api.js" */
import { offerActions } from "./actions.js";
import { explain, get } from "./api.js";
import { showBundle } from "./bundle.js";
import { showBundles } from "./bundles.js";
import { follow, showState } from "./connection.js";
import { byId, patch } from "./dom.js";
import { showHistory } from "./history.js";
import { showObject } from "./object.js";
import { prose } from "./parts.js";
import { currentRoute, search } from "./route.js";
import { showTimeline } from "./timeline.js";

const TOKEN_KEY = "trueup.token";
const PLACE_KEY = "trueup.place";
const RETRY_MS = 3000;

const field = /** @type {HTMLInputElement} */ (byId("token"));
/** @type {{token: string, hello: Hello} | undefined} */
let account;
let shown = new AbortController();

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

/** Ends whatever is shown or awaited, and gives the signal for what comes next. */
function begin() {
  shown.abort();
  shown = new AbortController();
  byId("sign-in-form").hidden = !!account;
  byId("workspace").hidden = byId("session").hidden = !account;
  return shown.signal;
}

/** @param {string} [why] */
function signOut(why) {
  account = undefined;
  withStorage((storage) => storage.removeItem(TOKEN_KEY));
  begin();
  showState("connecting");
  for (const id of ["user", "version", "view", "timeline", "done"]) patch(byId(id));
  patch(byId("sign-in-error"), why && prose(why));
  document.title = "Sign in · trueup";
  field.value = "";
  field.focus();
}

/**
 * Nothing looks signed in before the cluster has accepted the token.
 * @param {string} token
 */
async function signIn(token) {
  // Anything else cannot be sent in a header, and would look like a network failure.
  if (!/^[!-~]+$/.test(token)) return signOut("That is not a token: a token has only ASCII characters, and no spaces.");
  account = undefined;
  shown.abort();
  const { signal } = shown = new AbortController();
  while (!signal.aborted) {
    try {
      account = { token, hello: await get({ token, signal, signOut }, "api/session", signal) };
      withStorage((storage) => storage.setItem(TOKEN_KEY, token));
      field.value = "";
      patch(byId("sign-in-error"));
      patch(byId("user"), account.hello.user);
      patch(byId("version"), account.hello.version);
      byId("unheard").hidden = account.hello.hearsServices;
      return show();
    } catch (error) {
      if (signal.aborted) return;
      showState("connecting");
      byId("sign-in-form").hidden = false;
      byId("workspace").hidden = byId("session").hidden = true;
      patch(byId("sign-in-error"), prose(explain(error)));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

function show() {
  if (!account) return;
  const session = { ...account, signal: begin(), signOut };
  const route = currentRoute();
  const { bundle, tab } = route;
  const root = byId("view");
  document.title = `${bundle ? `${bundle.namespace}/${bundle.name}` : "Bundles"} · trueup`;
  const showTab = tab === "history" ? showHistory : tab === "object" ? showObject : showBundle;
  const view = bundle ? showTab(root, session, route, bundle) : showBundles(root, session, route, returnToPlace);
  const timeline = showTimeline(session, bundle);
  if (bundle) offerActions(root, session, bundle);
  follow(session, `api/stream${search({ ...bundle, ...view.wish })}`, (line) => {
    timeline(line);
    view.onLine(line);
  });
  scrollTo(0, 0);
  root.querySelector("h1")?.focus({ preventScroll: true });
}

/** @param {string} url That of the view which is being left. */
function keepPlace(url) {
  if (byId("view").querySelector(".bundles")) {
    withStorage((storage) => storage.setItem(PLACE_KEY, `${Math.round(scrollY)} ${url}`));
  }
}

function returnToPlace() {
  const [top, url] = withStorage((storage) => storage.getItem(PLACE_KEY))?.split(" ") ?? [];
  if (url === location.href) scrollTo(0, +top);
}

/** Says whether the URL has a token. */
function signInByLink() {
  if (!location.hash.startsWith("#token=")) return false;
  // A plus sign is part of a token, and not a space as in a form.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  history.replaceState(null, "", `#${given.get("view") ?? "/"}`);
  signIn(given.get("token")?.trim() ?? "");
  return true;
}

byId("sign-in-form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(field.value.trim());
});
byId("sign-out").addEventListener("click", () => signOut());
byId("to-timeline").addEventListener("click", () => {
  byId("timeline-title").scrollIntoView();
  byId("timeline").focus({ preventScroll: true });
});
history.scrollRestoration = "manual";
addEventListener("pagehide", () => keepPlace(location.href));
addEventListener("hashchange", ({ oldURL }) => {
  keepPlace(oldURL);
  if (!signInByLink()) show();
});

const stored = withStorage((storage) => storage.getItem(TOKEN_KEY));
if (!signInByLink()) {
  if (stored) signIn(stored);
  else signOut();
}
