// Draws the rows of `svl_query_summary` as a tree. Rows flow upwards, and a box encloses each stage.

import { badge, bytes, clip, count, duration, el, track } from "./dom.js";

export function plan(steps) {
  const byParent = Map.groupBy(steps, (step) => step.parent_step);
  const inputsOf = (step) => byParent.get(step.step) ?? [];
  // A step's time includes that of its inputs.
  const own = (step) => Math.max(0, step.maxtime - Math.max(0, ...inputsOf(step).map((input) => input.maxtime)));
  const costliest = steps.reduce((most, step) => (own(step) > own(most) ? step : most));

  const card = (step) =>
    el(
      step === costliest ? "div.step.costliest" : "div.step", {},
      clip(step.label, "b"),
      step.detail && el("div.faint", {}, clip(step.detail)),
      el("div", {}, `${duration(own(step))} · ${count(step.rows)} ${step.rows === 1 ? "row" : "rows"} `, step === costliest && badge("costliest", "bad")),
      step.moved_bytes > 0 && el("div.busy", {}, `${bytes(step.moved_bytes)} moved between nodes`),
      step.spilled_bytes > 0 && el("div.warn", {}, `${bytes(step.spilled_bytes)} spilled to disk`),
      track(own(step) / own(costliest), step === costliest ? "bad" : ""),
    );

  const draw = (step, stageAbove) => {
    const inputs = inputsOf(step).map((input) => el("div", {}, draw(input, step.seg)));
    const branch = el("div.branch", {}, card(step), inputs.length > 0 && el("div.inputs", {}, inputs));
    if (step.seg === stageAbove) return branch;
    return el("div.stage", {}, el("h3", {}, step.seg === 0 ? "Leader" : `Stage ${step.seg}`), branch);
  };
  return el("div.plan", {}, byParent.get(null).map((last) => draw(last, null)));
}
