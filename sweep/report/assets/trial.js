// The dialog that shows one trial. Users' text is only ever assigned to `textContent`.
function createTrialDialog(onClose) {
  const dialog = createElement("dialog", { id: "trial-details", onclose: onClose });
  dialog.setAttribute("aria-labelledby", "trial-title");
  dialog.innerHTML = `
    <form method="dialog" class="controls"><button>Close</button></form><h2 id="trial-title"></h2>
    <p id="trial-note" class="omission"></p>
    <div><h3>Error</h3><pre id="trial-error" class="error" tabindex="0"></pre></div>
    <div class="fields">
      <div><h3>Configuration</h3><dl id="trial-config"></dl></div>
      <div><h3>Result</h3><dl id="trial-result"></dl></div>
    </div>
    <div><h3>Learning curve</h3><div id="trial-curve" class="plot"></div></div>
    <div><h3>Log</h3><p id="trial-log-note" class="caption"></p><pre id="trial-log" tabindex="0"></pre></div>`;
  document.body.append(dialog);
  const getPart = (name) => dialog.querySelector(`#trial-${name}`);

  // An unchanged text is not assigned again, which would clear the user's selection.
  function setText(name, text, container = getPart(name)) {
    if (getPart(name).textContent !== (text ?? "")) getPart(name).textContent = text;
    container.hidden = !text;
  }

  // The table rounds numbers, and these lists do not.
  function setFields(name, fields) {
    const list = getPart(name);
    if (list.fieldsKey === JSON.stringify(fields)) return;
    list.fieldsKey = JSON.stringify(fields);
    const createEntry = (pair) => ["dt", "dd"].map((tag, k) => createElement(tag, { textContent: pair[k] }));
    list.replaceChildren(...fields.flatMap(createEntry));
    list.parentNode.hidden = !fields.length;
  }

  return {
    close: () => dialog.close(),
    // `details` is from trial_details.py, with an optional `note`.
    show(trial, { columns, constants }, { figure, error, log, logNote, note }, plotConfig) {
      const row = columns[0]?.values.indexOf(trial) ?? -1;
      const listFields = (isHyperparameter) =>
        columns
          .slice(1)
          .filter((column) => !!column.isHyperparameter === isHyperparameter && column.values[row] != null)
          .filter(({ name }) => !(error && name === "error"))
          .map(({ name, values }) => [name, String(values[row])]);
      const logPart = getPart("log");
      const isFollowing = !dialog.open || logPart.scrollTop + logPart.clientHeight >= logPart.scrollHeight - 2;
      setText("title", `Trial ${trial}`);
      setText("note", row < 0 ? "This run has no trial with this number." : note);
      setText("error", error, getPart("error").parentNode);
      setFields("config", row < 0 ? [] : [...listFields(true), ...constants]);
      setFields("result", listFields(false));
      setText("log-note", logNote);
      setText("log", log, logPart.parentNode);
      getPart("curve").parentNode.hidden = !figure;
      const draw = dialog.open ? "react" : "newPlot";
      if (!dialog.open) dialog.showModal();
      if (figure) Plotly[draw](getPart("curve"), figure.data, { ...figure.layout, uirevision: 1 }, plotConfig);
      if (isFollowing) logPart.scrollTop = logPart.scrollHeight;
    },
  };
}

// Calls `openTrial` for a click on a trace whose `customdata` is trial numbers (style.OPENS_TRIAL).
function listenForTrialClicks(openTrial) {
  const listeningPlots = new WeakSet();
  const addListener = ({ target }) => {
    const plot = target.closest?.(".js-plotly-plot");
    if (!plot?.on || listeningPlots.has(plot._ev)) return;
    listeningPlots.add(plot._ev); // the event emitter, which a redraw replaces
    plot.on("plotly_click", ({ points: [point] }) => point.data.meta === "opens trial" && openTrial(point.customdata));
  };
  document.addEventListener("pointerdown", addListener, { capture: true });
}
