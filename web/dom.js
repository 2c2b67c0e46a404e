// What the nodes' panels share.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const fileUrl = (saved) => api.apiURL(`/view?${new URLSearchParams(saved)}`);

export function after(node, event, act) {
  const before = node[event];
  node[event] = function (...values) {
    before?.apply(this, values);
    act(...values);
  };
}

const listeners = new WeakMap();

// A display that is stored in neither the workflow nor the prompt. `show` hears each run's output.
export function addPanel(node, name, minHeight, children, show) {
  const style = `display: flex; flex-direction: column; gap: 4px; min-height: ${minHeight - 20}px`;
  const panel = make("div", { style, className: "streetdiff-panel" }, ...children);
  const options = { serialize: false, getMinHeight: () => minHeight };
  node.addDOMWidget(name, `streetdiff_${name}`, panel, options).serialize = false;
  listeners.set(node, (output) => output?.[`streetdiff_${name}`] && show(output[`streetdiff_${name}`]));
  after(node, "onExecuted", listeners.get(node));

  // After an undo, Nodes 2.0 keeps the panel of the node that had this id before.
  function replaceStale() {
    const mounted = document.querySelector(`[data-node-id="${CSS.escape(node.id)}"] .streetdiff-panel`);
    if (node.graph === app.canvas.graph && mounted !== panel) mounted?.replaceWith(panel);
  }
  after(node, "onAdded", () => requestAnimationFrame(replaceStale));
}

app.registerExtension({
  name: "StreetDiff.Panels",
  // Coming back to a tab builds its nodes anew and restores their outputs.
  onNodeOutputsUpdated(outputs) {
    for (const node of app.graph.nodes) listeners.get(node)?.(outputs[node.id]);
  },
});
