/** Runs the module's calls, one at a time. */

import init, { Animation, measure_matmul, Network, Target } from "./module.js";

const ready = init();
let selector = "auto";

/** @type {Animation | undefined} */
let animation;
/** @type {Network | undefined} */
let network;

/**
 * A device is opened for each use, so one that has been lost is replaced.
 * @template T
 * @param {Promise<Target>} opening
 * @param {(target: Target) => T} work
 * @returns {Promise<Awaited<T>>}
 */
async function using(opening, work) {
  const target = await opening;
  try {
    return await work(target);
  } finally {
    target.free();
  }
}

/** @returns {Network} */
function loaded() {
  if (!network) throw new Error("the model is gone; choose its file again");
  return network;
}

const calls = {
  describe: () =>
    using(Target.prefer(selector), (target) => ({ name: target.name(), reason: target.reason() })),

  /**
   * Replaces the animation, unless its first frame fails.
   * @param {string} source
   * @param {number} side
   */
  async compile(source, side) {
    const next = await using(Target.prefer(selector), (target) => new Animation(source, side, target));
    await next.frame(0);
    animation?.free();
    animation = next;
  },

  /** @param {number} time */
  frame(time) {
    if (!animation) throw new Error("there is no kernel");
    return animation.frame(time);
  },

  /** @param {string} source */
  check: (source) => Animation.check(source),

  /**
   * @param {"webgpu" | "cpu"} required
   * @param {number} size
   */
  matmul: (required, size) =>
    using(Target.require(required), async (target) => {
      const { seconds, gflops, error } = await measure_matmul(target, size);
      return { device: target.name(), seconds, gflops, error };
    }),

  /** @param {File} file */
  async load(file) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    network = await using(Target.prefer(selector), (target) => new Network(bytes, target));
    return { inputs: network.inputs(), outputs: network.outputs(), sizes: network.open_sizes() };
  },

  /** @param {number[]} sizes */
  prepare: (sizes) => loaded().prepare(Uint32Array.from(sizes)),

  async run() {
    const { milliseconds, outputs } = await loaded().run();
    return { milliseconds, outputs };
  },
};

/** @typedef {typeof calls} Calls */
/** @typedef {{ id: number, name: keyof Calls, values: unknown[], selector: string }} Request */

/** @param {Request} request */
async function answer({ id, name, values, ...settings }) {
  try {
    await ready;
    selector = settings.selector;
    postMessage({ id, value: await Reflect.apply(calls[name], calls, values) });
  } catch (error) {
    // After a trap or an overflow of the stack, the module's state is unknown.
    const hasCrashed = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
    postMessage({ id, error: error instanceof Error ? error.message : String(error), hasCrashed });
  }
}

let queue = Promise.resolve();
self.onmessage = (/** @type {MessageEvent<Request>} */ { data }) => {
  queue = queue.then(() => answer(data));
};
