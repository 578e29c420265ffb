// The page's state. The address says what is shown, and a poll of /runs says when it has changed.
(() => {
  const POLL_MS = 2000;
  const TIMEOUT_MS = 10000; // a dead tunnel may never answer
  const TABS = ["run", "trials", "analyses", "compare"];
  const KEYS = { run: "run", tab: "tab", compared: "compare", measure: "show", "axis-x": "x", "axis-y": "y" };
  const isEqual = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const setBodyClass = (name, on) => document.body.classList.toggle(name, on);

  let runs = null; // the last poll's answer
  let controls = null; // the server's description of the shown run's pickers and sliders
  let answered = null; // the question that the map and the prediction now answer
  // The moved sliders and the box are in the history entry, so they survive a reload.
  let moved = history.state?.moved ?? {};
  let box = history.state?.box ?? null;
  let scene = false; // the 3-D scene is slow to draw, so it waits until the reader scrolls to it
  let connected = true;
  let connection = 0; // in every question, so that all are asked again after a break
  let last = history.state?.last ?? {};
  let pollCount = 0; // a log grows without changing the run's version
  let updateTrialsView;
  const sent = {};

  function setProps(id, props) {
    if (isEqual(sent[id], props)) return;
    sent[id] = props;
    dash_clientside.set_props(id, props);
  }

  function readView() {
    const query = new URLSearchParams(location.search);
    const view = Object.fromEntries(Object.values(KEYS).map((key) => [key, query.get(key)]));
    const compare = query.has("compare") ? query.getAll("compare").filter(Boolean) : null;
    const trial = /^\d{1,9}$/.test(query.get("trial")) ? Number(query.get("trial")) : null;
    return { ...view, compare, trial, tab: TABS.includes(view.tab) ? view.tab : "run" };
  }

  function writeView(view, method) {
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(view)) {
      // An empty list is written as one empty name, to tell it from no choice yet.
      if (value !== null) for (const one of isEqual(value, []) ? [""] : [value].flat()) query.append(key, one);
    }
    if (`?${query}` !== location.search) history[method](null, "", `?${query}`);
  }

  // A default goes into the address at once, or a reload could find another.
  function applyDefaults() {
    const view = readView();
    const latest = runs.map(({ name }) => name);
    view.run ??= latest[0] ?? null;
    if (view.tab === "compare" && latest.length) view.compare ??= latest.slice(0, 4).sort();
    writeView(view, "replaceState");
    return view;
  }

  function renderView() {
    if (!runs) return;
    const view = applyDefaults();
    if (view.run !== last.run) moved = {};
    if (["run", "x", "y"].some((key) => view[key] !== last[key])) box = null;
    last = view;
    if (!isEqual(history.state, { moved, box, last })) history.replaceState({ moved, box, last }, "");
    setBodyClass("has-box", box !== null);
    document.body.dataset.tab = view.tab;
    renderDropdowns(view);
    // Nothing of one run may stand under another's name, nor a prediction beside moved sliders.
    setBodyClass("switching", answered?.run !== view.run);
    setBodyClass("waiting", !isEqual(answered?.moved, moved));
    if (connected) requestUpdates(view);
  }

  function renderDropdowns({ run, tab, compare, show, x, y }) {
    // A deleted run stays among the options while it is chosen, or Dash would choose for us.
    const options = (chosen) => [...new Set([...runs.map(({ name }) => name), ...chosen])].sort();
    setProps("tab", { value: tab });
    setProps("run", { options: options(run ? [run] : []), value: run });
    setProps("compared", { options: options(compare ?? []), value: compare ?? [] });
    if (controls?.run !== run) return;
    const { measures, sliders } = controls;
    const names = sliders.map(({ name }) => name);
    const axes = x !== y && names.includes(x) && names.includes(y) ? [x, y] : controls.axes;
    const measure = measures.find(({ value }) => value === show) ?? measures[0];
    setProps("measure", { options: measures, value: measure.value });
    setProps("axis-x", { options: names, value: axes[0] ?? null });
    setProps("axis-y", { options: names, value: axes[1] ?? null });
    setBodyClass("one-axis", names.length < 2);
    document.getElementById("map-caption").textContent = controls.caption;
    renderSliders(sliders, moved, moveSlider);
  }

  function requestUpdates({ run, tab, compare, show, x, y, trial }) {
    const state = (name) => runs.find((one) => one.name === name) ?? {};
    const setStore = (store, data) => setProps(store, { data: { ...data, connection } });
    const { version, active } = state(run);
    setStore("opened", { run, version });
    if (tab === "run") setStore("asked", { run, version, show, x, y, moved, box, scene });
    setStore("executed", tab === "trials" ? { run, version } : { run: null });
    const needsTrials = version && (tab === "trials" || trial !== null);
    updateTrialsView(needsTrials ? { run, version, trial, tick: active ? pollCount : 0 } : null);
    // The analyses take seconds, so they wait for their tab, and ignore a run until it ends.
    setStore("analysed", tab === "analyses" ? { run, version: active ? null : version } : { run: null });
    const compared = tab === "compare" ? (compare ?? []) : [];
    setStore("comparing", { runs: compared, versions: compared.map((name) => state(name).version) });
  }

  let debounceTimer;
  function moveSlider(name, position) {
    moved = { ...moved, [name]: position };
    setBodyClass("waiting", true);
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(renderView, 80);
  }

  function setBox(range) {
    // A box is in the units of its axes, so the default axes must not change under it.
    if (range && sent["axis-x"]) {
      last = { ...readView(), x: sent["axis-x"].value, y: sent["axis-y"].value };
      writeView(last, "replaceState");
    }
    box = range;
    renderView();
  }

  async function pollRuns() {
    try {
      const response = await fetch("runs", { signal: AbortSignal.timeout(TIMEOUT_MS) });
      runs = await response.json();
      if (!connected) connection += 1;
      connected = true;
      pollCount += 1;
    } catch {
      connected = false;
    }
    setBodyClass("disconnected", !connected);
    setTimeout(pollRuns, POLL_MS);
    renderView();
  }

  addEventListener("popstate", renderView);
  document.addEventListener("click", ({ target }) => {
    if (target.id === "clear") setBox(null);
    if (target.id === "copy") {
      // Over plain HTTP there is no clipboard API, and the selection is left for Ctrl-C.
      const command = document.getElementById("command");
      getSelection().selectAllChildren(command);
      navigator.clipboard?.writeText(command.textContent);
    }
    if (target.id === "reset-sliders") {
      moved = {};
      renderView();
    }
  });
  // Plotly gives a side of a few pixels no length at all.
  function widenIfEmpty([low, high], { range, type }) {
    if (low !== high) return [low, high];
    const margin = 0.01 * (range[1] - range[0]);
    return [-margin, margin].map((by) => (type === "log" ? low * 10 ** by : low + by));
  }

  // Dash reports a box as gone whenever the map is redrawn, so Plotly is asked directly.
  const listening = new WeakSet();
  const listenForSelection = ({ target }) => {
    const plot = target.closest("#map .js-plotly-plot");
    if (!plot || listening.has(plot)) return;
    listening.add(plot);
    plot.on("plotly_selected", (selection) => {
      const { x, y } = selection?.range ?? {};
      if (x) setBox({ x: widenIfEmpty(x, plot.layout.xaxis), y: widenIfEmpty(y, plot.layout.yaxis) });
    });
    plot.on("plotly_deselect", () => setBox(null));
  };
  document.addEventListener("pointerdown", listenForSelection, { capture: true });

  let started = false;
  function start() {
    started = true;
    updateTrialsView = createTrialsView((trial) => {
      writeView({ ...readView(), trial }, "pushState");
      renderView();
    });
    pollRuns();
    const seen = (entries) => {
      scene ||= entries.some(({ isIntersecting }) => isIntersecting);
      renderView();
    };
    new IntersectionObserver(seen).observe(document.getElementById("scene-container"));
  }

  window.dash_clientside = window.dash_clientside ?? {};
  dash_clientside.state = {
    // The values come in the order of KEYS. One that differs from what was sent is the reader's.
    picked(...values) {
      if (!started) start();
      const id = Object.keys(KEYS).find(
        (id, k) => sent[id] && values[k] != null && !isEqual(values[k], sent[id].value),
      );
      if (!id) return;
      const value = values[Object.keys(KEYS).indexOf(id)];
      const view = readView();
      if (id.startsWith("axis")) {
        const [x, y] = [sent["axis-x"].value, sent["axis-y"].value];
        const swap = value === x || value === y;
        Object.assign(view, swap ? { x: y, y: x } : { x, y });
      }
      sent[id] = { ...sent[id], value };
      writeView({ ...view, [KEYS[id]]: value }, "pushState");
      renderView();
    },
    controls(described) {
      controls = described;
      renderView();
    },
    answered(question) {
      answered = question;
      renderView();
    },
  };
})();
