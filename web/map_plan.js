// Map to Plan: upload a map, click the preview to stand there, and freeze or save the plan.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { addPanel, fileUrl, make } from "./dom.js";

const NO_FILE = "none";
const READING = ["seed", "building_height", "map_width", "radius", "frame", "driving_side"]; // a frozen plan has no use for these
const OFFSETS = ["camera_x", "camera_y", "camera_heading"];

function addMap(node) {
  const widget = (name) => node.widgets.find((each) => each.name === name);
  const say = (text) => (status.textContent = text);
  let shown; // what the last run drew: {plan, span, camera_x, camera_y}

  function set(values) {
    for (const [name, value] of Object.entries(values)) widget(name).value = value;
    node.setDirtyCanvas(true);
    app.extensionManager.workflow.activeWorkflow?.changeTracker.captureCanvasState();
  }
  const unmoved = Object.fromEntries(OFFSETS.map((name) => [name, 0]));

  const dropImage = () => node.disconnectInput(node.findInputSlot("image")); // the node takes one map

  async function upload() {
    const body = new FormData();
    body.append("image", picker.files[0]); // the host's one upload route takes any file
    const response = await api.fetchApi("/upload/image", { method: "POST", body });
    picker.value = "";
    if (!response.ok) return say(`The upload failed: ${response.status} ${response.statusText}`);
    const { name } = await response.json();
    const choices = widget("file").options.values;
    if (!choices.includes(name)) choices.push(name);
    dropImage();
    set({ file: name, ...unmoved });
    say(widget("frozen_plan").value.trim() ? "Clear frozen_plan to use this file." : "Run to see the map.");
  }

  function stand({ offsetX, offsetY }) {
    const side = Math.min(preview.clientWidth, preview.clientHeight);
    const metres = (pixel, extent) => ((extent / 2 - pixel) / side) * shown.span;
    const tenths = (value) => Math.round(10 * value) / 10;
    set({
      camera_x: tenths(shown.camera_x + metres(offsetY, preview.clientHeight)),
      camera_y: tenths(shown.camera_y + metres(offsetX, preview.clientWidth)),
    });
    say("Run to stand there.");
  }

  function freeze() {
    const defaults = Object.fromEntries(READING.map((name) => [name, node.constructor.nodeData.inputs[name].default]));
    const size = [...node.size];
    dropImage();
    set({ frozen_plan: shown.plan, file: NO_FILE, dress: "on", location: "auto", ...defaults, ...unmoved });
    node.setSize(size); // setting a choice shrinks it
    Object.assign(shown, unmoved);
    say("The workflow now holds the plan. Clear frozen_plan to read a map again.");
  }

  function save() {
    const href = URL.createObjectURL(new Blob([shown.plan], { type: "application/json" }));
    make("a", { href, download: "plan.json" }).click();
    URL.revokeObjectURL(href);
  }

  const whenShown = (act) => (event) => (shown ? act(event) : say("Run first."));
  const button = (label, onclick) => make("button", { onclick, style: "flex: 1; padding: 3px" }, label);
  const picker = make("input", { type: "file", hidden: true, onchange: upload });
  picker.accept = ".osm,.xml,.geojson,.json,.png,.jpg,.jpeg,.webp";
  const preview = make("img", { onclick: whenShown(stand), draggable: false, className: "streetdiff-map" });
  preview.style.cssText = "flex: 1 1 0; min-height: 0; object-fit: contain; cursor: crosshair; visibility: hidden";
  const status = make("div", { style: "font-size: 11px; min-height: 14px" });
  const buttons = [button("Upload map", () => picker.click()), button("Freeze", whenShown(freeze)), button("Save plan", whenShown(save))];
  const row = make("div", { style: "display: flex; gap: 4px" }, ...buttons, picker);
  addPanel(node, "map", 300, [row, preview, status], ([output]) => {
    shown = { ...output };
    preview.src = fileUrl(shown.picture);
    preview.style.visibility = "visible";
    say(`${shown.report} Click to stand elsewhere.`);
  });
}

app.registerExtension({
  name: "StreetDiff.MapPlan",
  nodeCreated(node) {
    if (node.comfyClass === "StreetDiffMapPlan") addMap(node);
  },
});
