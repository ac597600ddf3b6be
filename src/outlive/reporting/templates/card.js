"use strict";
const lookup = JSON.parse(document.getElementById("lookup").textContent);
const form = document.getElementById("calculator");

function checked(box) {
  const choice = box?.querySelector("input:checked");
  return choice ? Number(choice.value) : null;
}

// A comma is a decimal mark, except in "1,500", which could be either.
function parseNumber(text) {
  if (/^[-−]?[1-9]\d{0,2},\d{3}$/.test(text) || !/^[-−]?(\d+[.,]?\d*|[.,]\d+)$/.test(text)) return NaN;
  return Number(text.replace(",", ".").replace("−", "-"));
}

// The points run: below the first cut-off, on it, up to the next, on that, and so on.
function pointsAt(steps, value) {
  const on = steps.edges.findIndex(
    (edge, k) => value === edge || steps.forms[k].some((form) => !outside(value, form)),
  );
  return steps.points[on < 0 ? 2 * steps.edges.filter((edge) => edge < value).length : 2 * on + 1];
}

function outside(value, range) {
  return range && (value < range[0] || value > range[1]);
}

function readMeasurement(field, box, sex) {
  const text = box.querySelector("input").value.trim();
  const chosen = box.querySelector("select")?.value ?? "0";
  if (!text) return {};
  const value = parseNumber(text);
  if (!Number.isFinite(value)) return { hint: "Type a number, with no thousands separator." };
  if (!chosen) return { hint: "Choose the unit." };
  const unit = field.units[chosen];
  if (outside(value, unit.plausible)) {
    return { hint: `Implausible in ${unit.name}: outside ${unit.plausible.join(" to ")}.` };
  }
  if (field.by_sex && sex === null) return { hint: "Choose the sex." };
  const points = pointsAt(unit.steps[field.by_sex ? sex : 0], value);
  if (!outside(value, unit.typical)) return { points };
  return { points, hint: `Check this: most patients had ${unit.typical.join(" to ")}.` };
}

function update() {
  const sex = checked(document.getElementById("sex"));
  const missing = [];
  let total = 0;
  lookup.fields.forEach((field, k) => {
    const box = document.getElementById(`field-${k}`);
    const { points, hint } = field.choices
      ? { points: field.choices[checked(box)]?.[1] }
      : readMeasurement(field, box, sex);
    box.querySelector(".hint").textContent = hint ?? "";
    box.querySelector("output").textContent = points > 0 ? `+${points}` : (points ?? "");
    if (points === undefined) missing.push(field.name);
    total += points;
  });
  const complete = !missing.length;
  document.getElementById("waiting").textContent = complete ? "" : `Still needed: ${missing.join(", ")}.`;
  document.getElementById("answer").hidden = !complete;
  document.getElementById("total").textContent = complete ? total : "";
  if (!complete || !lookup.risks) return;
  lookup.risks[lookup.rows[total]].forEach(([risk, span], k) => {
    form.querySelectorAll(".risk")[k].textContent = risk;
    form.querySelectorAll(".span")[k].textContent = span;
  });
}

form.addEventListener("input", update);
form.addEventListener("reset", () => setTimeout(update));
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("print").addEventListener("click", () => window.print());
form.hidden = false;
update();
