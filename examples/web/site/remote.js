/** Calls into a worker, so that the page's own thread never computes. */

/** @typedef {import("./worker.js").Calls} Calls */
/** @typedef {{ id: number, value?: unknown, error?: string, hasCrashed?: boolean }} Reply */
/** @typedef {{ resolve: (value: any) => void, reject: (error: Error) => void }} Caller */

export const selector = new URLSearchParams(location.search).get("device") ?? "auto";

export class Remote {
  /** @type {Worker | undefined} */
  #worker;
  /** @type {Map<number, Caller>} */
  #waiting = new Map();
  #calls = 0;

  /**
   * @template {keyof Calls} Name
   * @param {Name} name
   * @param {Parameters<Calls[Name]>} values
   * @returns {Promise<Awaited<ReturnType<Calls[Name]>>>}
   */
  call(name, ...values) {
    const id = this.#calls++;
    this.#worker ??= this.#start();
    this.#worker.postMessage({ id, name, values, selector });
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  /**
   * Ends its work, and frees its memory. The next call starts another worker.
   * @param {string} reason
   */
  stop(reason) {
    this.#worker?.terminate();
    this.#worker = undefined;
    for (const { reject } of this.#waiting.values()) reject(new Error(reason));
    this.#waiting.clear();
  }

  /** @returns {Worker} */
  #start() {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.onerror = () => this.stop("the page's module did not load; serve the page over HTTP");
    worker.onmessage = (/** @type {MessageEvent<Reply>} */ { data }) => {
      if (data.hasCrashed) return this.stop(`the module stopped: ${data.error}`);
      const caller = this.#waiting.get(data.id);
      this.#waiting.delete(data.id);
      if (data.error === undefined) caller?.resolve(data.value);
      else caller?.reject(new Error(data.error));
    };
    return worker;
  }
}
