// The gateway's HTTP API: its types, one request, and the stream.

/** @typedef {{group?: string, kind: string, namespace?: string, name: string}} ObjectRef */
/** @typedef {{namespace: string, name: string}} BundleRef */
/** @typedef {{type: string, status: string, reason: string, message?: string, lastTransitionTime: string}} Condition */
/** @typedef {"problem" | "progressing" | "ready"} State */
/** @typedef {{resolved?: string, author?: string, subject?: string}} Commit */
/**
 * @typedef {BundleRef & {
 *   generation: number, observed: boolean, revision?: number, mode: string, suspend: boolean, deleting: boolean,
 *   createdAt: string, state: State, conditions?: Condition[], repairs: number,
 *   counts: {objects: number, synced: number, healthy: number},
 *   source?: {repository: string, description: string, commit?: Commit, pinned: boolean},
 * }} Summary
 */
/**
 * @typedef {ObjectRef & {
 *   sync: string, health?: string, phase?: string, message?: string,
 *   drifted?: string[], yielded?: string[], added?: string[], values?: Record<string, unknown>,
 * }} ObjectStatus
 */
/**
 * @typedef {{
 *   revision?: number, step: string, obstacle?: string, failure?: {message: string}, undoes?: string,
 *   hooks?: (ObjectRef & {stage: string, state: string, message?: string})[],
 * }} Rollout
 */
/**
 * @typedef {{
 *   total: number, bundle: Summary, complete: boolean, objects?: ObjectStatus[],
 *   dependencies: {bundle: BundleRef, state?: State}[],
 *   details: {
 *     rollout?: Rollout, warnings: string[], hasEarlierRevision: boolean,
 *     holds: {kind: string, name: string, namespace?: string, until: string}[],
 *   },
 * }} Detail
 */
/**
 * @typedef {{
 *   object: ObjectRef, state: State, worst: State, reason: string, message: string, children: TreeNode[], omitted: number,
 * }} TreeNode
 */
/**
 * @typedef {{
 *   time: string, bundle: BundleRef, type: string, object?: ObjectRef, reason?: string, message: string,
 *   paths?: string[], manager?: string, durationMs?: number, traceId?: string,
 * }} BundleEvent
 */
/** @typedef {{user: string, version: string, traceUrl?: string, hearsServices: boolean}} Hello */
/** @typedef {{message: string, since: string}} Doubt */
/**
 * @typedef {{
 *   hello?: Hello, event?: BundleEvent, live?: true, changed?: true, touched?: true, doubts?: Doubt[],
 *   unseen?: string[], tree?: {branches: TreeNode[], others: number}, error?: string, status?: number,
 * }} Line
 */
/** @typedef {{token: string, signal: AbortSignal, signOut: (why: string) => void}} Caller */
/** @typedef {Caller & {hello: Hello}} Session It ends with its view. */
/** @typedef {{wish?: Record<string, string>, onLine: (line: Line) => void}} Shown What a view wants of the stream. */

/** The gateway sends a line at least every 7 s, so this much silence means that the connection is dead. */
const SILENCE_MS = 10_000;
/** The gateway gives up on a call after a minute. */
const LONGEST_CALL_MS = 70_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export function explain(error) {
  const message = error instanceof ApiError ? error.message : "The gateway cannot be reached.";
  // A message may begin with the name of a user, which must stay as it is.
  return message.replace(/^(the|there|this|cannot|use|give|it) /, (word) => word[0].toUpperCase() + word.slice(1));
}

/** @param {BundleRef} bundle */
export const apiOf = ({ namespace, name }) =>
  `api/bundles/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;

/** @param {Caller} session @param {string} url @param {AbortSignal} signal @param {object} [posted] */
async function request(session, url, signal, posted) {
  const response = await fetch(url, {
    method: posted ? "POST" : "GET",
    headers: { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" },
    body: JSON.stringify(posted),
    cache: "no-store",
    signal: AbortSignal.any([session.signal, signal]),
  });
  if (response.ok) return response;
  // A proxy in between may answer with something other than JSON.
  const body = await response.json().catch(() => null);
  throw refusal(session, body?.error ?? `The gateway answered with status ${response.status}.`, response.status);
}

/** @param {Caller} session @param {string} message @param {number} status */
function refusal(session, message, status) {
  const error = new ApiError(message, status);
  if (status === 401 && !session.signal.aborted) session.signOut(explain(error));
  return error;
}

/** @param {Caller} session @param {string} url @param {AbortSignal} signal */
export async function get(session, url, signal) {
  return (await request(session, url, AbortSignal.any([signal, AbortSignal.timeout(LONGEST_CALL_MS)]))).json();
}

/** @param {Caller} session @param {string} url @param {object} body */
export async function post(session, url, body) {
  return (await request(session, url, AbortSignal.timeout(LONGEST_CALL_MS), body)).json();
}

/**
 * Hands over each line of the stream. It returns only by throwing, since the stream has no regular end.
 * @param {Session} session @param {string} url @param {AbortSignal} signal
 * @param {(line: Line) => void} onLine
 */
export async function stream(session, url, signal, onLine) {
  const connection = new AbortController();
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const { body } = await request(session, url, AbortSignal.any([signal, connection.signal]));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "";;) {
      const chunk = await reader?.read();
      if (!chunk || chunk.done) throw new ApiError("The gateway closed the connection.", 503);
      session.signal.throwIfAborted();
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop() ?? "";
      for (const text of lines.filter(Boolean)) {
        /** @type {Line} */
        const line = JSON.parse(text);
        if (line.error) throw refusal(session, line.error, line.status ?? 503);
        onLine(line);
      }
    }
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}
