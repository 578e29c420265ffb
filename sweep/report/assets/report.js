// Draws each figure when it comes into view, and swaps the surface's figures when the axes change.
(() => {
  const { root: data, resolveRef, unpack } = parsePayload(document.getElementById("data").textContent);
  const figures = { ...resolveRef(data.figures) };
  const plots = [...document.querySelectorAll(".plot")];
  const stale = new Set(plots);
  const visible = new Set();
  let drawing = false;

  async function drawPlot(plot) {
    stale.delete(plot);
    const figure = unpack(figures[plot.dataset.key]);
    // Not `react`, whose Reset would return to the ranges of the first axes drawn here.
    const drawn = Plotly.newPlot(plot, figure.data, figure.layout, unpack(data.config));
    plot.classList.add("drawn");
    await drawn;
    performance.mark(plot.dataset.key);
  }

  // One at a time, so that the page answers in between; 3-D scenes are slowest and go last.
  async function drawVisible() {
    const pending = plots.filter((plot) => stale.has(plot) && visible.has(plot));
    const plot = pending.find((plot) => !plot.dataset.key.endsWith("_3d")) ?? pending[0];
    if (drawing || !plot) return;
    drawing = true;
    try {
      await drawPlot(plot);
    } finally {
      drawing = false;
      requestAnimationFrame(() => setTimeout(drawVisible));
    }
  }

  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) visible.add(target);
      else visible.delete(target);
    }
    drawVisible();
  });
  plots.forEach((plot) => observer.observe(plot));

  const dropdowns = [...document.querySelectorAll("#axis-x, #axis-y")];
  let chosen = dropdowns.map((dropdown) => dropdown.value);
  dropdowns.forEach((dropdown, side) =>
    dropdown.addEventListener("change", () => {
      const other = dropdowns[1 - side];
      if (other.value === dropdown.value) other.value = chosen[side];
      chosen = dropdowns.map((dropdown) => dropdown.value);
      const pair = resolveRef(resolveRef(data.pairs)[chosen.join()]);
      Object.assign(figures, pair);
      plots.filter((plot) => plot.dataset.key in pair).forEach((plot) => stale.add(plot));
      drawVisible();
    }),
  );

  const table = unpack(data.table);
  const details = resolveRef(data.details);
  const dialog = createTrialDialog();
  const note =
    `This file holds the curves, logs and tracebacks of ${Object.keys(details).length} trials, and not of this one. ` +
    "The dashboard (python -m sweep.dashboard RUN) shows every trial's.";
  const openTrial = (trial) => dialog.show(trial, table, unpack(details[trial] ?? { note }), unpack(data.config));
  createTrialTable(document.getElementById("trial-list"), openTrial).setData(table, true);
  listenForTrialClicks(openTrial);

  // The browser prints as soon as this returns, so every figure is drawn now, at the paper's width.
  const resizePlot = (plot) => (stale.has(plot) ? drawPlot(plot) : Plotly.relayout(plot, { autosize: true }));
  const MIN_PRINT_ZOOM = 0.8; // 6 pt text
  const frames = [...document.querySelectorAll(".frame")];
  addEventListener("beforeprint", () => {
    document.body.classList.add("printing");
    plots.forEach(resizePlot);
    for (const plot of plots) {
      // A 3-D scene would wait for the next frame, and Plotly's public snapshot is asynchronous.
      const src = plot._fullLayout.scene?._scene.toImage("png");
      if (src) plot.append(Object.assign(new Image(), { src, className: "snapshot" }));
    }
    const trialTable = document.getElementById("trial-table");
    trialTable.classList.remove("wrapped");
    trialTable.classList.toggle("wrapped", MIN_PRINT_ZOOM * trialTable.offsetWidth > trialTable.parentNode.clientWidth);
    for (const frame of frames) frame.firstChild.style.zoom = frame.clientWidth / frame.scrollWidth;
  });
  addEventListener("afterprint", () => {
    document.body.classList.remove("printing");
    document.querySelectorAll(".snapshot").forEach((image) => image.remove());
    for (const frame of frames) frame.firstChild.style.zoom = "";
    plots.forEach(resizePlot);
  });
})();
