(() => {
  "use strict";
  const root = document.currentScript.parentElement;
  const data = JSON.parse(root.querySelector('script[type="application/json"]').textContent);
  const { tp, fp, fn, tn } = data.payoff;
  const buttons = [...root.querySelectorAll("button")];
  const panels = [...root.querySelectorAll(".group")];

  // Stop 0 selects everyone and the last stop no one. On the slider they sit just off the scores.
  const inner = data.stops.length ? data.stops : [0];
  const margin = (inner.at(-1) - inner[0]) / Math.min(inner.length, 25) || 1;
  const places = [inner[0] - margin, ...data.stops, inner.at(-1) + margin];
  const last = places.length - 1;
  const across = (stop) => (1000 * (places[stop] - places[0])) / (places[last] - places[0]);
  const nearest = (x) =>
    places.reduce((best, _, i) => (Math.abs(across(i) - x) < Math.abs(across(best) - x) ? i : best), 0);

  // A rule is a list of [stop, chance], from the highest stop down.
  let rules = [];
  const mean = (rule, values) => rule.reduce((sum, [stop, chance]) => sum + chance * values[stop], 0);
  const likeliest = (rule) => rule.reduce((a, b) => (b[1] > a[1] ? b : a))[0];
  const percent = (share) => (Number.isFinite(share) ? (100 * share).toFixed(1) + "%" : "undefined");

  function rates(group, rule) {
    const hits = mean(rule, group.positives);
    const errors = mean(rule, group.negatives);
    return {
      selection_rate: (hits + errors) / (group.positives[0] + group.negatives[0]),
      tpr: hits / group.positives[0],
      fpr: errors / group.negatives[0],
      ppv: hits / (hits + errors),
      profit: tp * hits + fp * errors + fn * (group.positives[0] - hits) + tn * (group.negatives[0] - errors),
    };
  }

  function describe(rule) {
    const steps = rule.filter(([stop]) => stop < last).map(([stop], i) => {
      const chance = rule.reduce((sum, [other, share]) => sum + (other <= stop ? share : 0), 0);
      const scores = stop ? "from " + Number(places[stop].toPrecision(6)) : i ? "below" : "any score";
      return chance > 1 - 1e-9 ? scores : scores + " with chance " + chance.toPrecision(3);
    });
    return steps.join("; ") || "no one";
  }

  function rectangle(parent, x, y, width, height, fill, opacity = 1) {
    const shape = document.createElementNS(parent.namespaceURI, "rect");
    for (const [name, value] of Object.entries({ x, y, width, height, fill, opacity })) shape.setAttribute(name, value);
    parent.append(shape);
  }

  function histogram(svg, group) {
    const bars = [];
    for (let from = 0, to = 1; to <= last; to++) {
      const width = across(to) - across(from);
      const up = (group.positives[from] - group.positives[to]) / width;
      const down = (group.negatives[from] - group.negatives[to]) / width;
      if (to < last && (width < 30 || up + down === 0)) continue;
      bars.push({ x: across(from), width, up, down });
      from = to;
    }
    const scale = 48 / Math.max(...bars.flatMap((bar) => [bar.up, bar.down]));
    for (const { x, width, up, down } of bars) {
      rectangle(svg, x + 1, 50 - up * scale, width - 2, up * scale, "#0072b2");
      rectangle(svg, x + 1, 50, width - 2, down * scale, "#d55e00");
    }
    return svg.appendChild(document.createElementNS(svg.namespaceURI, "g"));
  }

  const shades = panels.map((panel, i) => histogram(panel.querySelector("svg"), data.groups[i]));

  function show(pressed) {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === pressed));
    const all = data.groups.map((group, i) => rates(group, rules[i]));
    panels.forEach((panel, i) => {
      const slider = panel.querySelector("input");
      slider.value = across(likeliest(rules[i]));
      slider.setAttribute("aria-valuetext", describe(rules[i]));
      panel.querySelector(".rule").textContent = "selected: " + describe(rules[i]);
      const exact = rules[i].every(([stop]) => data.groups[i].exact[stop]);
      for (const cell of panel.querySelectorAll("dd")) {
        const rate = cell.dataset.rate;
        cell.textContent = (exact || rate === "selection_rate" ? "" : "≈") + percent(all[i][rate]);
      }
      shades[i].replaceChildren();
      for (const [stop, chance] of rules[i]) {
        rectangle(shades[i], across(stop), 0, 1000 - across(stop), 100, "#1f2933", 0.16 * chance);
        rectangle(shades[i], across(stop) - 1.5, 0, 3, 100, "#1f2933", 0.25 + 0.75 * chance);
      }
    });
    const gap = (rate) => {
      const known = all.map((each) => each[rate]).filter(Number.isFinite);
      return (100 * (Math.max(...known) - Math.min(...known))).toFixed(1);
    };
    const profit = document.createElement("strong");
    profit.textContent = all.reduce((sum, each) => sum + each.profit, 0).toPrecision(4);
    root.querySelector(".totals").replaceChildren(
      tp === 1 && tn === 1 && fp === 0 && fn === 0 ? "Accuracy " : "Profit per person ",
      profit,
      `. Widest gaps, in points: selected ${gap("selection_rate")}, true-positive rate ${gap("tpr")}, ` +
        `false-positive rate ${gap("fpr")}.`,
    );
  }

  function pick(preset) {
    rules = [...data.presets[preset].rules];
    show(preset);
  }

  function move(group, stop) {
    rules[group] = [[Math.min(Math.max(stop, 0), last), 1]];
    show(-1);
  }

  const jump = Math.ceil(last / 10);
  const keys = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -jump, PageUp: jump, Home: -last, End: last };
  buttons.forEach((button, i) => button.addEventListener("click", () => pick(i)));
  panels.forEach((panel, i) => {
    const slider = panel.querySelector("input");
    const svg = panel.querySelector("svg");
    slider.max = 1000;
    slider.addEventListener("input", () => move(i, nearest(slider.valueAsNumber)));
    slider.addEventListener("keydown", (event) => {
      if (!(event.key in keys)) return;
      event.preventDefault();
      move(i, likeliest(rules[i]) + keys[event.key]);
    });
    const drag = (event) => {
      const box = svg.getBoundingClientRect();
      if (event.buttons) move(i, nearest((1000 * (event.clientX - box.left)) / box.width));
    };
    svg.addEventListener("pointerdown", (event) => {
      svg.setPointerCapture(event.pointerId);
      drag(event);
    });
    svg.addEventListener("pointermove", (event) => svg.hasPointerCapture(event.pointerId) && drag(event));
  });
  pick(0);
})();
