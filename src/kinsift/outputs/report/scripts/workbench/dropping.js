// Taking files from a drop or from the browser's dialog.

import { byId } from "../elements.js";
import { addFiles } from "./queue.js";

const described = (file, name) => ({ name, identity: `${file.size} ${name}`, file: async () => file });
const picked = (file) => described(file, file.webkitRelativePath || file.name);
const unreadable = (name, complaint) => ({ name, identity: name, complaint, file: () => Promise.reject(new Error()) });
const pathOf = (entry) => entry.fullPath.replace(/^\//, "");

async function filesUnder(entry) {
  try {
    if (entry.isFile)
      return [described(await new Promise((resolve, reject) => entry.file(resolve, reject)), pathOf(entry))];
    const children = (await entriesOf(entry)).sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    return (await Promise.all(children.map(filesUnder))).flat();
  } catch {
    return [unreadable(pathOf(entry), "The browser cannot read it.")];
  }
}

// A folder gives its entries some at a time.
async function entriesOf(folder) {
  const reader = folder.createReader();
  for (const entries = []; ; ) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return entries;
    entries.push(...some);
  }
}

// An item can be read only until the first wait.
async function filesIn(item) {
  const entry = item.webkitGetAsEntry();
  if (!entry?.isDirectory) return [picked(item.getAsFile())];
  const files = await filesUnder(entry);
  return files.length ? files : [unreadable(entry.name, "The folder is empty.")];
}

export function setUpDropping() {
  for (const [button, input] of Object.entries({ "pick-files": byId("file"), "pick-folder": byId("folder") })) {
    byId(button).onclick = () => input.click();
    input.onchange = () => {
      addFiles([...input.files].map(picked));
      input.value = "";
    };
  }
  document.ondragover = (event) => {
    event.preventDefault();
    byId("drop").classList.add("over");
  };
  document.ondragleave = () => byId("drop").classList.remove("over");
  document.ondrop = async (event) => {
    event.preventDefault();
    byId("drop").classList.remove("over");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    addFiles((await Promise.all(items.map(filesIn))).flat());
  };
}
