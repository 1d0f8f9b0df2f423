/** An ONNX file from the visitor's disk. */

import { create, element, say } from "./dom.js";
import { Remote } from "./remote.js";

const RUNS = 10;
/** The first runs compile kernels and pack weights, and are not counted. */
const WARM_UPS = 2;
/** The module's memory has 32 bits, and holds both the file and its weights. */
const MAX_BYTES = 2 ** 30;

/**
 * @param {string} id
 * @param {string[]} items
 */
function list(id, items) {
  element(id, HTMLElement).replaceChildren(...items.map((item) => create("li", item)));
}

/**
 * @param {string} name
 * @param {number} position The first is usually the batch.
 * @returns {HTMLElement}
 */
function sizeField(name, position) {
  const value = position === 0 ? 1 : 128;
  const input = Object.assign(create("input"), { type: "number", min: 1, max: 2 ** 24, required: true, value });
  return create("label", `${name} `, input);
}

/** @param {import("./playground.js").WhilePaused} whilePaused */
export function startModel(whilePaused) {
  const chooser = element("model-file", HTMLInputElement);
  const form = element("model", HTMLFormElement);
  const sizes = element("sizes", HTMLElement);
  const progress = element("model-progress", HTMLProgressElement);
  const message = element("model-message", HTMLElement);
  const remote = new Remote();
  let jobs = 0;

  /**
   * Shows a job's progress and its outcome, unless a later one has started.
   * @param {string} doing
   * @param {() => Promise<string>} job
   */
  async function follow(doing, job) {
    const own = ++jobs;
    progress.removeAttribute("value");
    progress.hidden = false;
    say(message, doing);
    const outcome = await job().catch((/** @type {unknown} */ error) => error);
    if (own !== jobs) return;
    progress.hidden = true;
    say(message, outcome);
  }

  /** @param {File} file */
  async function load(file) {
    form.hidden = true;
    remote.stop("another file was chosen");
    if (file.size > MAX_BYTES) {
      throw new Error(`${file.name} has ${file.size} bytes, and this page takes ${MAX_BYTES}`);
    }
    const model = await remote.call("load", file);
    list("inputs", model.inputs);
    list("outputs", model.outputs);
    sizes.replaceChildren(...model.sizes.map(sizeField));
    form.hidden = false;
    return `Loaded ${file.name}.`;
  }

  async function time() {
    const chosen = Array.from(sizes.querySelectorAll("input"), (input) => input.valueAsNumber);
    await remote.call("prepare", chosen);
    progress.max = WARM_UPS + RUNS;
    const runs = [];
    for (progress.value = 0; progress.value < progress.max; progress.value++) {
      runs.push(await remote.call("run"));
    }
    const times = runs.slice(WARM_UPS).map((run) => run.milliseconds).sort((a, b) => a - b);
    const { name } = await remote.call("describe");
    const median = `${times[RUNS / 2].toFixed(1)} ms, the median of ${RUNS} runs on ${name}`;
    return [median, ...runs[0].outputs].join("\n");
  }

  chooser.onchange = () => {
    const file = chooser.files?.[0];
    if (file) follow("Loading…", () => load(file));
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (progress.hidden) whilePaused(() => follow("Running…", time));
  };
}
