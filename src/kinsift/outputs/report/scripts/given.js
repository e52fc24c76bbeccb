// What kinsift wrote into the page. The workbench has no report.

const given = JSON.parse(document.getElementById("data").textContent);

export const { report: REPORT, verdicts: VERDICTS, plainLetters: PLAIN_LETTERS } = given;
