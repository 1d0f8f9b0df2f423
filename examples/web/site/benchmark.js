/** Matrix products on WebGPU and on the CPU. */

import { create, element, say } from "./dom.js";
import { Remote } from "./remote.js";

const SIZES = [256, 512, 1024, 2048];
const DEVICES = /** @type {const} */ (["webgpu", "cpu"]);
/** A product that takes longer than this is a device's last, since the next takes eight times as long. */
const MAX_SECONDS = 0.25;

/** @param {import("./playground.js").WhilePaused} whilePaused */
export function startBenchmark(whilePaused) {
  const rows = element("timing-rows", HTMLTableSectionElement);
  const progress = element("benchmark-progress", HTMLProgressElement);
  const message = element("benchmark-message", HTMLElement);
  const remote = new Remote();

  /** @param {(typeof DEVICES)[number]} required */
  async function measure(required) {
    for (const size of SIZES) {
      const { device, seconds, gflops, error } = await remote.call("matmul", required, size);
      const cells = [device, String(size), gflops.toFixed(1), error.toExponential(1)];
      rows.append(create("tr", ...cells.map((cell) => create("td", cell))));
      progress.value++;
      if (seconds > MAX_SECONDS) break;
    }
  }

  async function run() {
    if (!progress.hidden) return;
    rows.replaceChildren();
    element("timings", HTMLElement).hidden = false;
    Object.assign(progress, { hidden: false, max: DEVICES.length * SIZES.length, value: 0 });
    say(message, "Running…");
    /** @type {string[]} */
    const notes = [];
    for (const [number, device] of DEVICES.entries()) {
      await measure(device).catch((/** @type {Error} */ error) => notes.push(error.message));
      progress.value = (number + 1) * SIZES.length;
    }
    remote.stop("it has finished");
    progress.hidden = true;
    say(message, ["Done.", ...notes].join("\n"));
  }

  element("benchmark", HTMLButtonElement).onclick = () => whilePaused(run);
}
