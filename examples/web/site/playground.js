/** The editor and its picture. */

import { create, element, say } from "./dom.js";
import { Remote } from "./remote.js";

/** @typedef {(work: () => Promise<void>) => Promise<void>} WhilePaused */

const TYPING_PAUSE_MS = 250;

const source = element("source", HTMLTextAreaElement);
const gutter = element("gutter", HTMLElement);
const message = element("message", HTMLElement);
const goToLine = element("go-to-line", HTMLButtonElement);
const picture = element("picture", HTMLCanvasElement);

/** Counted from 1, or 0 if there is no error. */
let errorLine = 0;

function numberLines() {
  const count = source.value.split("\n").length;
  while (gutter.childElementCount > count) gutter.lastElementChild?.remove();
  for (let line = gutter.childElementCount + 1; line <= count; line++) {
    gutter.append(create("div", String(line)));
  }
  gutter.querySelector(".error")?.classList.remove("error");
  gutter.children[errorLine - 1]?.classList.add("error");
  gutter.scrollTop = source.scrollTop;
}

/** @param {unknown} outcome */
function report(outcome) {
  say(message, outcome);
  errorLine = Number(/kernel:(\d+):\d+/.exec(message.textContent ?? "")?.[1] ?? 0);
  goToLine.hidden = errorLine === 0;
  numberLines();
}

function selectErrorLine() {
  const lines = source.value.split("\n");
  const start = lines.slice(0, errorLine - 1).reduce((sum, line) => sum + line.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[errorLine - 1] ?? "").length);
  source.scrollTop = (source.scrollHeight * (errorLine - 5)) / lines.length;
}

/**
 * @param {Remote} remote
 * @returns {WhilePaused} It keeps the animation from disturbing a timing.
 */
export function startPlayground(remote) {
  const example = element("example", HTMLSelectElement);
  const pause = element("pause", HTMLButtonElement);
  const checker = new Remote();
  /** The last source that drew a frame. */
  let good = "";
  /** Whether the message is the checker's, about the source as it is now. */
  let isChecked = false;
  let isPaused = matchMedia("(prefers-reduced-motion: reduce)").matches;
  let timings = 0;

  async function draw() {
    const start = performance.now();
    const bytes = await remote.call("frame", start / 1000);
    const image = new ImageData(new Uint8ClampedArray(bytes), picture.width);
    picture.getContext("2d")?.putImageData(image, 0, 0);
    const milliseconds = performance.now() - start;
    element("rate", HTMLElement).textContent = `${milliseconds.toFixed(1)} ms a frame`;
  }

  async function compile() {
    const text = source.value;
    try {
      await remote.call("compile", text, picture.width);
      good = text;
      await draw();
      if (text === source.value && !isChecked) report("");
    } catch (error) {
      if (text === source.value) report(error);
    }
  }

  async function animate() {
    if (good && !isPaused && timings === 0) {
      // The device or the worker may have been lost to a bad kernel.
      await draw()
        .catch(() => remote.call("compile", good, picture.width).then(draw))
        .catch((error) => {
          good = "";
          report(error);
        });
    }
    requestAnimationFrame(animate);
  }

  async function loadExample() {
    const response = await fetch(`kernels/${example.value}.wgsl`);
    source.value = await response.text();
    isChecked = false;
    report("");
    await compile();
  }

  function showPause() {
    pause.textContent = isPaused ? "Play" : "Pause";
  }

  let timer = 0;
  source.oninput = () => {
    isChecked = false;
    numberLines();
    clearTimeout(timer);
    timer = setTimeout(compile, TYPING_PAUSE_MS);
  };
  source.onscroll = () => {
    gutter.scrollTop = source.scrollTop;
  };
  example.onchange = () => loadExample().catch(report);
  goToLine.onclick = selectErrorLine;
  pause.onclick = () => {
    isPaused = !isPaused;
    showPause();
  };
  element("check", HTMLButtonElement).onclick = async () => {
    const text = source.value;
    isChecked = true;
    report("Checking…");
    const outcome = await checker.call("check", text).then(
      () => "The checker found nothing.",
      (error) => error,
    );
    if (text === source.value) report(outcome);
  };
  showPause();
  loadExample().catch(report);
  animate();

  return async (work) => {
    timings++;
    await work().finally(() => timings--);
  };
}
