// The gateway's HTTP API: its types, one request, and the stream.

/** @typedef {{group?: string, kind: string, namespace?: string, name: string}} ObjectRef */
/** @typedef {{namespace: string, name: string}} BundleRef */
/** @typedef {{type: string, status: string, reason: string, message?: string, lastTransitionTime: string}} Condition */
/** @typedef {"problem" | "progressing" | "ready"} State */
/**
 * @typedef {BundleRef & {
 *   generation: number, observed: boolean, revision?: number, mode: string, suspend: boolean, deleting: boolean,
 *   createdAt: string, state: State, conditions?: Condition[], repairs: number,
 *   counts: {objects: number, synced: number, healthy: number},
 * }} Summary
 */
/**
 * @typedef {ObjectRef & {
 *   sync: string, health?: string, phase?: string, message?: string,
 *   drifted?: string[], yielded?: string[], added?: string[], values?: Record<string, unknown>,
 * }} ObjectStatus
 */
/** @typedef {{total: number, counts: Record<State, number>, bundles?: Summary[]}} BundlesPage */
/** @typedef {{total: number, bundle: Summary, complete: boolean, objects?: ObjectStatus[]}} ObjectsPage */
/**
 * @typedef {{
 *   time: string, bundle: BundleRef, type: string, object?: ObjectRef, reason?: string, message: string,
 *   paths?: string[], manager?: string, durationMs?: number, traceId?: string,
 * }} BundleEvent
 */
/** @typedef {{user: string, version: string, traceUrl?: string}} Hello */
/**
 * @typedef {{
 *   hello?: Hello, event?: BundleEvent, live?: true, changed?: true, attendance?: "attended" | "unattended",
 *   error?: string, status?: number,
 * }} Line
 */
/** @typedef {{token: string, signal: AbortSignal, signOut: (why: string) => void}} Session Ends with its view. */

/** The gateway sends a keep-alive every 15 s, so this much silence means that the connection is dead. */
const SILENCE_MS = 45_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const explain = (error) => error instanceof ApiError ? error.message : "The gateway cannot be reached.";

/** @param {Session} session @param {string} url @param {AbortSignal} signal */
async function request(session, url, signal) {
  const response = await fetch(url, {
    headers: { Authorization: `Bearer ${session.token}` },
    cache: "no-store",
    signal: AbortSignal.any([session.signal, signal]),
  });
  if (response.ok) return response;
  // A proxy in between may answer with something other than JSON.
  const body = await response.json().catch(() => null);
  throw refusal(session, body?.error ?? `The gateway answered with status ${response.status}.`, response.status);
}

/** @param {Session} session @param {string} message @param {number} status */
function refusal(session, message, status) {
  if (status === 401 && !session.signal.aborted) session.signOut(message);
  return new ApiError(message, status);
}

/** @param {Session} session @param {string} url @param {AbortSignal} signal */
export async function get(session, url, signal) {
  return (await request(session, url, AbortSignal.any([signal, AbortSignal.timeout(SILENCE_MS)]))).json();
}

/**
 * Hands over each line of the stream. It returns only by throwing, since the stream has no regular end.
 * @param {Session} session @param {BundleRef | undefined} scope @param {AbortSignal} signal
 * @param {(line: Line) => void} onLine
 */
export async function stream(session, scope, signal, onLine) {
  const connection = new AbortController();
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const url = `api/stream?${new URLSearchParams(scope)}`;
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
