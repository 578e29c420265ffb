// Keeps the table of trials and the trial's dialog in step with the view, one request at a time.
function createTrialsView(setTrial) {
  const table = createTrialTable(document.getElementById("trial-list"), setTrial);
  const dialog = createTrialDialog(() => setTrial(null));
  listenForTrialClicks(setTrial);
  let requested = null;
  let loaded = {}; // the last request that succeeded
  let data = null;
  let isLoading = false;

  async function fetchPayload(path, run) {
    const response = await fetch(`${path}?${new URLSearchParams({ run })}`, { signal: AbortSignal.timeout(60000) });
    if (!response.ok) throw new Error(await response.text());
    const { root, unpack } = parsePayload(await response.text());
    return unpack(root);
  }

  async function loadRequest(request) {
    const { run, version, trial } = request;
    if (run !== loaded.run || version !== loaded.version) {
      data = await fetchPayload("trials", run);
      table.setData(data, run !== loaded.run);
      document.getElementById("table-hint").textContent = data.hint;
      loaded = { run, version };
    }
    if (trial !== null) {
      const details = await fetchPayload(`trials/${trial}`, run);
      // Dash loads Plotly after the page.
      while (!window.Plotly) await new Promise((resolve) => setTimeout(resolve, 50));
      if (requested?.run !== run || requested.trial !== trial) return;
      dialog.show(trial, data, details, details.config);
    }
    loaded = request;
  }

  // `request` is null if neither is in view. Its `tick` changes with each poll of an active run.
  return async function updateView(request) {
    requested = request;
    if ((request?.trial ?? null) === null) {
      dialog.close();
      loaded = { ...loaded, trial: null };
    }
    document.body.classList.toggle("loading-trials", request?.run !== loaded.run);
    if (isLoading || !request || Object.keys(request).every((key) => request[key] === loaded[key])) return;
    isLoading = true;
    try {
      await loadRequest(request);
    } catch (error) {
      // The header gives the reason for a lost connection or a damaged run; the next poll retries.
      return console.warn(error);
    } finally {
      isLoading = false;
    }
    updateView(requested);
  };
}
