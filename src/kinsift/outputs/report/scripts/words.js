// Numbers, dates and names as they are written on the page.

export const present = (value) => value !== null && value !== undefined && value !== false;
export const grouped = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
export const when = (moment) => `${moment.slice(0, 10)} ${moment.slice(11, 16)} UTC`;

// With control and direction characters spelled out, as outputs/text.py does for all that comes from kinsift.
export const spelled = (text) => text.replace(/(?! )[\p{C}\p{Z}]/gu, escaped);

function escaped(character) {
  const code = character.codePointAt(0);
  const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
  const short = { "\t": "t", "\n": "n", "\r": "r" }[character];
  return `\\${short ?? letter + code.toString(16).padStart(digits, "0")}`;
}
