// Opens what an earlier release saved. The server holds the migration table.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { after } from "./dom.js";

const VALUES = "streetdiff_values";
const isOurs = (type) => type?.startsWith("StreetDiff");

// A choice makes its own settings' widgets, so it is set before them.
function setByName(node, values) {
  const depth = ([name]) => name.split(".").length;
  for (const [name, value] of Object.entries(values).sort((a, b) => depth(a) - depth(b))) {
    const widget = node.widgets.find((each) => each.name === name);
    if (widget) widget.value = value;
  }
}

// The front end does not wait for an API prompt to open, so this request must block.
function migratedPrompt(prompt) {
  const request = new XMLHttpRequest();
  request.open("POST", api.apiURL("/streetdiff/migrate/prompt"), false);
  request.send(JSON.stringify(prompt));
  return request.status === 200 ? JSON.parse(request.responseText) : prompt;
}

app.registerExtension({
  name: "StreetDiff.Migration",
  setup() {
    const load = app.loadApiJson.bind(app);
    const hasOurs = (prompt) => Object.values(prompt).some((node) => isOurs(node?.class_type));
    app.loadApiJson = (prompt, ...others) => load(hasOurs(prompt) ? migratedPrompt(prompt) : prompt, ...others);
  },
  async beforeConfigureGraph(workflow) {
    const body = JSON.stringify(workflow);
    if (!body.includes('"type":"StreetDiff')) return;
    const response = await api.fetchApi("/streetdiff/migrate/workflow", { method: "POST", body });
    Object.assign(workflow, await response.json());
  },
  nodeCreated(node) {
    if (!isOurs(node.comfyClass)) return;
    after(node, "onConfigure", ({ size }) => {
      setByName(node, node.properties[VALUES] ?? {});
      delete node.properties[VALUES];
      // Setting a choice shrinks the node to fit, which would undo a viewer's saved height.
      if (size) node.setSize([node.size[0], Math.max(size[1], node.computeSize()[1])]);
    });
  },
});
