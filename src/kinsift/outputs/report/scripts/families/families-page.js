// Where the page of families starts.

import { byId } from "../elements.js";
import { drawFamilies } from "./families.js";

const { overview, families } = JSON.parse(byId("data").textContent);
drawFamilies(byId("families"), overview, (place) => families[place]);
