// View and Save 360: look round each panorama of a batch, through Pannellum.
import { app } from "../../scripts/app.js";
import { addPanel, after, fileUrl, make } from "./dom.js";

const bundled = (name) => new URL(`pannellum/${name}`, import.meta.url).href;
let library;

// Its file ends in .mjs so that ComfyUI does not load it at start-up.
function loadLibrary() {
  return (library ??= new Promise((onload, onerror) =>
    document.head.append(
      make("link", { rel: "stylesheet", href: bundled("pannellum.css") }),
      make("script", { src: bundled("pannellum.mjs"), onload, onerror }),
    ),
  ));
}

function addViewer(node) {
  let panoramas = [];
  let index = 0;
  let viewer;
  let facing = { yaw: 0, pitch: 0, hfov: 90 }; // kept from run to run, to compare results

  function report() {
    if (!viewer?.isLoaded()) return;
    facing = { yaw: viewer.getYaw(), pitch: viewer.getPitch(), hfov: viewer.getHfov() };
    const [heading, pitch, fov] = Object.values(facing).map(Math.round);
    readout.textContent = `heading ${heading}   pitch ${pitch}   fov ${fov}`;
  }

  async function show(wanted) {
    index = (wanted + panoramas.length) % panoramas.length;
    counter.textContent = `${index + 1} / ${panoramas.length}`;
    pages.style.display = panoramas.length > 1 ? "" : "none";
    await loadLibrary();
    const { picture, max_pitch } = panoramas[index];
    viewer?.destroy();
    const limits = { minHfov: 10, maxHfov: 120, vaov: 2 * max_pitch };
    const options = { panorama: fileUrl(picture), autoLoad: true, friction: 1, escapeHTML: true };
    viewer = window.pannellum.viewer(screen, { ...options, ...limits, ...facing });
    for (const event of ["load", "animatefinished", "zoomchange"]) viewer.on(event, report);
  }

  const screen = make("div", { className: "streetdiff-viewer", style: "position: absolute", onmousemove: report });
  const cross = make("div", { style: "position: absolute; inset: 0; display: grid; place-items: center; color: #fff" }, "+");
  cross.style.pointerEvents = "none";
  const frame = make("div", { style: "position: relative; flex: 1 1 0; min-height: 0; background: #111" }, screen, cross);
  frame.dataset.captureWheel = "true"; // or Nodes 2.0 zooms the graph instead
  frame.addEventListener("wheel", (event) => event.stopPropagation());
  const readout = make("span", { className: "streetdiff-readout", style: "flex: 1; white-space: pre" }, "Run to look round.");
  const counter = make("span", { style: "margin: 0 6px" });
  const turnPage = (label, by) => make("button", { onclick: () => show(index + by), style: "padding: 0 10px" }, label);
  const pages = make("span", { style: "display: none" }, turnPage("<", -1), counter, turnPage(">", 1));
  const bar = make("div", { style: "display: flex; align-items: center; font-size: 12px" }, readout, pages);
  addPanel(node, "360", 260, [frame, bar], (output) => {
    if (output[0].picture.filename === panoramas[0]?.picture.filename) return;
    panoramas = output;
    show(Math.min(index, panoramas.length - 1));
  });
  // Each renderer would draw a flat copy under the viewer, which stalls the page at 8K.
  Object.assign(node, { hideOutputImages: true, onDrawBackground() {} });

  const resizing = new ResizeObserver(() => viewer?.isLoaded() && viewer.resize());
  resizing.observe(frame);
  after(node, "onRemoved", () => {
    resizing.disconnect();
    viewer?.destroy();
  });
}

// The front end fills in %date:…% and %Node.widget% only for a fixed list of its own nodes.
function fillInPrefix(node) {
  const prefix = node.widgets.find((widget) => widget.name === "filename_prefix");
  prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
}

app.registerExtension({
  name: "StreetDiff.Viewer",
  nodeCreated(node) {
    if (node.comfyClass !== "StreetDiffSave360") return;
    fillInPrefix(node);
    addViewer(node);
  },
});
