// The grid of workloads against failures. Only some rows and columns are drawn, the worst first, so that its size does
// not follow the cluster's.

const data = JSON.parse(byId('data').textContent);
const rowsAtOnce = 40;
const columnsAtOnce = 16;
const groups = {before: 'Now', zone: 'Zone lost', node: 'Node lost', drain: 'Node drained'};
const marks = {untouched: '', ok: '✓', gap: 'G', blocks: 'B', short: 'S', down: 'D'};
const meanings = {
  down: 'down: none runs', short: 'short: some stay Pending', blocks: 'blocks the drain', gap: 'gap, then back', ok: 'ok', untouched: 'not touched',
};

// cells has, for each scheduler and workload, its cells by failure.
const cells = data.runs.map((run) => {
  const byWorkload = data.workloads.map(() => new Map());
  for (const [workload, failure, verdict, cause, lost] of run.cells) {
    byWorkload[workload].set(failure, {verdict, cause: data.causes[cause], lost});
  }
  return byWorkload;
});

const state = {rows: rowsAtOnce, columns: {}, chosen: null};
const matches = (id, text) => text.toLowerCase().includes(byId(id).value.trim().toLowerCase());

function action(name, key, act, ...children) {
  const element = el(name, children);
  element.type = 'button';
  element.dataset.key = key;
  element.addEventListener('click', () => {
    act();
    draw();
    document.querySelector(`[data-key="${key}"]`)?.focus();
  });
  return element;
}

const worstOf = (workload, failures) => Math.max(-1, ...cells.flatMap((run) =>
  [...run[workload]].filter(([failure]) => failures.has(failure)).map(([, cell]) => cell.verdict)));

// rowsFor returns the workloads to list. A search for failures leaves those that they touch, the worst hit first.
function rowsFor(failures) {
  const found = [...data.workloads.keys()].filter((workload) => matches('find-workload', data.workloads[workload]));
  if (failures.size === data.failures.length) return found;
  const worst = new Map(found.map((workload) => [workload, worstOf(workload, failures)]));
  return found.filter((workload) => worst.get(workload) >= 0).sort((a, b) => worst.get(b) - worst.get(a));
}

// columnsFor returns each kind's failures. Where not all fit, those that hit the first rows hardest are shown.
function columnsFor(rows, failures) {
  const weight = new Map();
  for (const [position, workload] of rows.entries()) {
    for (const [failure, cell] of cells.flatMap((run) => [...run[workload]])) {
      weight.set(failure, Math.max(weight.get(failure) ?? 0, (cell.verdict + 1) * rows.length - position));
    }
  }
  return Object.keys(groups).map((kind) => {
    const all = [...failures].filter((failure) => data.failures[failure].kind === kind);
    const limit = state.columns[kind] ?? columnsAtOnce;
    if (all.length > limit) all.sort((a, b) => (weight.get(b) ?? 0) - (weight.get(a) ?? 0));
    return {kind, shown: all.slice(0, limit), hidden: all.length - Math.min(all.length, limit)};
  }).filter((group) => group.shown.length > 0);
}

function header(columns, corner) {
  const blank = () => Object.assign(el('td'), {colSpan: corner});
  const title = ({kind, shown, hidden}) => Object.assign(el('th.group', groups[kind],
    hidden > 0 && action('button.more', `more-${kind}`, () => { state.columns[kind] = shown.length + columnsAtOnce; }, `${number(hidden)} more…`),
  ), {colSpan: shown.length + 1, scope: 'colgroup'});
  const target = (failure, i) => Object.assign(el(i ? 'th.target' : 'th.target.first', el('span', data.failures[failure].target)),
    {scope: 'col', title: data.failures[failure].when});
  return el('thead', el('tr', blank(), columns.map(title)), el('tr', blank(), columns.map(({shown}) => [shown.map(target), el('td')])));
}

function square(run, workload, failure) {
  const cell = cells[run][workload].get(failure);
  if (!cell) return el('span.cell.untouched');
  const verdict = data.verdicts[cell.verdict];
  const chosen = {run, workload, failure};
  const element = action(`button.cell.${verdict}`, `${run}-${workload}-${failure}`, () => { state.chosen = chosen; }, marks[verdict]);
  element.title = `${data.workloads[workload]}, ${data.failures[failure].when}: ${verdict}`;
  element.setAttribute('aria-label', element.title);
  element.setAttribute('aria-pressed', JSON.stringify(chosen) === JSON.stringify(state.chosen));
  return element;
}

function rowsOf(workload, columns) {
  const name = Object.assign(el('th.workload', data.workloads[workload]), {rowSpan: data.runs.length, scope: 'rowgroup', title: data.workloads[workload]});
  return el('tbody', data.runs.map(({scheduler}, run) => el('tr',
    run === 0 && name,
    data.runs.length > 1 && el('th.whose', scheduler),
    columns.map(({shown}) => [shown.map((failure, i) => el(i ? 'td' : 'td.first', square(run, workload, failure))), el('td')]),
  )));
}

function detail({run, workload, failure}) {
  const cell = cells[run][workload].get(failure);
  const {kind, when} = data.failures[failure];
  const fix = cell.verdict > 0 && data.runs[run].fixes.find((f) => f.workload === workload && f.kind === kind && f.verdict === cell.verdict);
  const under = data.runs.length > 1 ? ` under ${data.runs[run].scheduler}` : '';
  return [
    el('h2', `${data.workloads[workload]}, ${when}: ${data.verdicts[cell.verdict]}${under}`),
    el('p', `${cell.cause || `${plural(cell.lost, 'pod')} stopped, and came back`}.`),
    fix && [el('p', fix.text), fix.command && el('code', fix.command)],
  ];
}

function draw() {
  const failures = new Set([...data.failures.keys()].filter((failure) => matches('find-failure', data.failures[failure].target)));
  const all = rowsFor(failures);
  const rows = all.slice(0, state.rows);
  const columns = columnsFor(rows, failures);
  fill(byId('grid'), header(columns, Math.min(data.runs.length, 2)), rows.map((workload) => rowsOf(workload, columns)));
  fill(byId('more'), all.length === 0 && 'No workload matches.',
    all.length > rows.length && action('button.more', 'more-rows', () => { state.rows += rowsAtOnce; }, `${plural(all.length - rows.length, 'more workload')}…`));
  fill(byId('detail'), state.chosen ? detail(state.chosen) : 'Choose a square to see what happens.');
}

// The page opens on the worst square of the first row, if that is not ok.
for (const [run, byWorkload] of cells.entries()) {
  for (const [failure, {verdict}] of byWorkload[0]) {
    const best = state.chosen ? cells[state.chosen.run][0].get(state.chosen.failure).verdict : 0;
    if (verdict > best) state.chosen = {run, workload: 0, failure};
  }
}
fill(byId('headlines'), data.headlines.map((line) => el('p', line)));
fill(byId('key'), Object.entries(meanings).map(([verdict, meaning]) => el('span', el(`span.cell.${verdict}`, marks[verdict]), meaning)));
fill(byId('notes'), data.notes.map((note) => el('li', note)));
for (const id of ['find-workload', 'find-failure']) byId(id).addEventListener('input', draw);
byId('grid').classList.toggle('compared', data.runs.length > 1);
byId('app').hidden = false;
byId('text').open = false;
draw();
