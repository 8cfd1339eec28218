// Keeps one answer of the gateway current.

/** @import { Session } from "./api.js" */
import { ApiError, get } from "./api.js";

const RETRY_MS = 3000;

/**
 * @template Answer
 * @typedef {object} Wanted
 * @property {() => string} url
 * @property {(answer: Answer) => void} onAnswer
 * @property {(error: unknown) => void} onError
 * @property {(answer: Answer) => boolean} [isIncomplete] Such an answer is asked for again.
 * @property {boolean} [retries] Whether it is asked for again after an outage, as it is by default.
 */

/** @template Answer @param {Session} session @param {Wanted<Answer>} wanted */
export function loader(session, { url, onAnswer, onError, isIncomplete, retries = true }) {
  /** @type {AbortController | undefined} */
  let running;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  let outdated = false;

  /** Abandons the request under way, so that its answer cannot overwrite a newer one. */
  async function load() {
    clearTimeout(timer);
    running?.abort();
    const { signal } = running = new AbortController();
    const abandoned = () => signal.aborted || session.signal.aborted;
    outdated = false;
    try {
      /** @type {Answer} */
      const answer = await get(session, url(), signal);
      if (abandoned()) return;
      if (isIncomplete?.(answer)) timer = setTimeout(load, RETRY_MS);
      // A fault in showing it is none of the gateway's, and belongs in the console.
      queueMicrotask(() => onAnswer(answer));
    } catch (error) {
      if (abandoned()) return;
      // A refusal would only be repeated, and may cost a request to the API server each time.
      if (retries && (!(error instanceof ApiError) || error.status >= 429)) timer = setTimeout(load, RETRY_MS);
      onError(error);
    }
    if (signal.aborted) return;
    running = undefined;
    if (outdated) load();
  }

  /** It waits its turn. If it abandoned the request under way, steady changes would starve a slow gateway's view. */
  function refresh() {
    if (running) outdated = true;
    else load();
  }
  return { load, refresh };
}
