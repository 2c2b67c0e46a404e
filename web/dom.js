// What the nodes' panels share.
import { api } from "../../scripts/api.js";

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const fileUrl = (saved) => api.apiURL(`/view?${new URLSearchParams(saved)}`);

// A display that is stored in neither the workflow nor the prompt. `show` hears each run's output.
export function addPanel(node, name, minHeight, children, show) {
  const style = `display: flex; flex-direction: column; gap: 4px; min-height: ${minHeight - 20}px`;
  const options = { serialize: false, getMinHeight: () => minHeight };
  node.addDOMWidget(name, `streetdiff_${name}`, make("div", { style }, ...children), options).serialize = false;
  const onExecuted = node.onExecuted;
  node.onExecuted = function (output) {
    onExecuted?.call(this, output);
    show(output[`streetdiff_${name}`]);
  };
}
