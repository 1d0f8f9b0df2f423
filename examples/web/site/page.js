/** Names the device, and starts the three parts. */

import { startBenchmark } from "./benchmark.js";
import { element } from "./dom.js";
import { startModel } from "./model.js";
import { startPlayground } from "./playground.js";
import { Remote, selector } from "./remote.js";

const device = element("device", HTMLElement);
const remote = new Remote();
element("selector", HTMLSelectElement).value = selector;

const whilePaused = startPlayground(remote);
startBenchmark(whilePaused);
startModel(whilePaused);

try {
  const { name, reason } = await remote.call("describe");
  device.textContent = `${name}:`;
  element("reason", HTMLElement).textContent = reason;
} catch (error) {
  device.textContent = String(error);
}
