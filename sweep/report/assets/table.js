const createElement = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

// The sortable table of trials. It holds one page of rows, so any number of trials is quick.
// `setData` takes what trial_table.py builds, and keeps the order, the filter and the page.
function createTrialTable(container, openTrial) {
  const PAGE_SIZE = 15;
  const MAX_PRINTED_ROWS = 200;
  container.innerHTML = `
    <div class="controls"><input id="filter" type="search" aria-label="Filter the trials"
      placeholder="Filter by number, status or text" autocomplete="off"></div>
    <div class="frame"><table id="trial-table"><thead><tr></tr></thead><tbody></tbody></table></div>
    <div class="controls"><button id="previous">Previous</button><button id="next">Next</button>
      <button id="find-winner">Show the winner first</button><span id="shown" role="status"></span></div>`;
  const [table, filter, previous, next, shown, find] = ["trial-table", "filter", "previous", "next", "shown", "find-winner"].map(
    (id) => container.querySelector(`#${id}`),
  );
  const collator = new Intl.Collator("en", { numeric: true });
  let data = null;
  let sort = null; // a column's name, and 1 for ascending or -1
  let order = [];
  let start = 0;

  // Four significant figures, but never a zero in the place of a known digit.
  function formatCell(value) {
    if (value === null) return data.missing;
    if (typeof value === "string" || Number.isSafeInteger(value)) return String(value);
    const size = Math.abs(value);
    if (size >= 1e15) return value.toExponential(3);
    if (size >= 1000) return value.toLocaleString("en", { maximumFractionDigits: 1 });
    return String(Number(value.toPrecision(4)));
  }

  // Among strings, those that are numbers come first, by size.
  function compareCells(a, b) {
    const [x, y] = [a, b].map((v) => (typeof v === "number" ? v : Number(v.replaceAll(",", ""))));
    return Number.isNaN(x) - Number.isNaN(y) || x - y || collator.compare(a, b);
  }

  function renderPage(first, rowCount = PAGE_SIZE) {
    const { columns, roles, isDemoted } = data;
    start = first < order.length ? first : 0;
    table.tBodies[0].replaceChildren();
    for (const row of order.slice(start, start + rowCount)) {
      const line = table.tBodies[0].insertRow();
      line.classList.toggle("marked", roles[row] !== null);
      line.classList.toggle("demoted", isDemoted[row]);
      const trial = columns[0].values[row];
      line.insertCell().append(createElement("button", { textContent: trial, onclick: () => openTrial(trial) }));
      for (const { values } of columns.slice(1)) {
        line.insertCell().textContent = values === roles ? values[row] : formatCell(values[row]);
      }
    }
    const end = Math.min(start + rowCount, order.length);
    const emptyText = roles.length ? "No trial matches the filter." : "No trial has finished.";
    shown.textContent = order.length ? `${start + 1} to ${end} of ${order.length}` : emptyText;
    previous.disabled = start === 0;
    next.disabled = end === order.length;
  }

  // An integer is a trial's number. Any other query is searched for in the text cells.
  function matchesQuery(row, query) {
    if (/^\d+$/.test(query)) return data.columns[0].values[row] === Number(query);
    return data.columns.some(({ values }) => values[row]?.toLowerCase?.().includes(query));
  }

  // In either direction, missing values go last, and results that cannot win follow the others.
  function renderRows(first) {
    const query = filter.value.trim().toLowerCase();
    order = [...data.roles.keys()].filter((row) => !query || matchesQuery(row, query));
    const column = data.columns.find(({ name }) => name === sort.name);
    const v = column?.values;
    if (column) {
      order.sort((a, b) =>
        v[a] === null || v[b] === null
          ? (v[a] === null) - (v[b] === null)
          : (column.isResult && data.isDemoted[a] - data.isDemoted[b]) || sort.sign * compareCells(v[a], v[b]),
      );
    }
    [...table.tHead.rows[0].cells].forEach((heading, index) => {
      const direction = sort.sign > 0 ? "ascending" : "descending";
      heading.ariaSort = data.columns[index] === column ? direction : null;
    });
    renderPage(first);
  }

  function sortBy(name, sign) {
    sort = { name, sign };
    renderRows(0);
  }

  function renderHeadings(names) {
    const row = table.tHead.rows[0];
    if (JSON.stringify(names) === JSON.stringify([...row.cells].map((cell) => cell.textContent))) return;
    row.replaceChildren();
    for (const name of names) {
      const onclick = () => sortBy(name, sort.name === name ? -sort.sign : 1);
      row.appendChild(createElement("th")).append(createElement("button", { textContent: name, onclick }));
    }
  }

  filter.oninput = () => renderRows(0);
  previous.onclick = () => renderPage(start - PAGE_SIZE);
  next.onclick = () => renderPage(start + PAGE_SIZE);
  find.onclick = () => sortBy("role", 1);
  let startBeforePrinting = 0;
  addEventListener("beforeprint", () => {
    startBeforePrinting = start;
    if (data) renderPage(0, MAX_PRINTED_ROWS);
  });
  addEventListener("afterprint", () => data && renderPage(startBeforePrinting));

  return {
    setData(newData, isNewRun) {
      data = newData;
      if (isNewRun) [sort, start, filter.value] = [data.sort, 0, ""];
      find.hidden = !data.roles.some(Boolean);
      for (const column of data.columns) column.values ??= data.roles;
      renderHeadings(data.columns.map(({ name }) => name));
      renderRows(start);
    },
  };
}
