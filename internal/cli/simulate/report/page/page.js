// The steps, the verdict, the workloads, and each scheduler's summary.

const entriesAtFirst = 3;
const workloadsAtFirst = 100;
const squaresOfAnEntry = 18;

const compared = picture.schedulers.length > 1;

function goTo(step) {
  state.step = Math.min(Math.max(step, 0), picture.steps.length - 1);
}

function drawSteps() {
  fill(byId('steps'), picture.steps.map((step, i) => {
    const differs = step.differences.length > 0;
    const element = button('button.step', `step ${i}`, () => goTo(i),
      el('span.name', step.name), differs && el('span.tag.differs', 'differs'));
    element.title = step.name;
    if (i === state.step) element.setAttribute('aria-current', 'step');
    return element;
  }));
  const current = byId('steps').children[state.step];
  byId('steps').scrollLeft = current.offsetLeft - (byId('steps').clientWidth - current.offsetWidth) / 2;
  byId('previous').setAttribute('aria-disabled', state.step === 0);
  byId('next').setAttribute('aria-disabled', state.step === picture.steps.length - 1);
}

function drawVerdict() {
  const {name, differences, notes} = currentStep();
  const verdict = differences.length ? plural(differences.length, 'difference') : 'no difference';
  const drawDifference = ({workload, text}, i) => el('li', workload < 0 ? text
    : button('button.plain', `difference ${i}`, () => pickWorkload(workload), pod(workload), el('span', text)));
  byId('verdict').classList.toggle('differs', differences.length > 0);
  fill(byId('verdict'),
    el('h2', `Step ${state.step + 1} of ${picture.steps.length}, ${name}`, compared && `: ${verdict}`),
    el('ul.differences', some('differences', differences, entriesAtFirst + 1, drawDifference)),
    el('ul.notes', some('notes', notes, entriesAtFirst, (note) => el('li', note))));
}

function drawWorkloads() {
  const query = byId('find-workload').value.trim().toLowerCase();
  const rows = currentStep().rows.filter(({workload}) => labelOf(workload).toLowerCase().includes(query));
  const drawRow = ({workload, differs, cells}) => {
    const {label, kind} = picture.workloads[workload];
    const element = button('button.workload', `workload ${workload}`, () => pickWorkload(workload),
      pod(workload), el('span.name', label), differs && el('span.tag.differs', 'differs'),
      el('span.counts', cells.map((cell) => number(cell.bound)).join(' | ')));
    element.title = `${kind} ${label}`;
    element.setAttribute('aria-pressed', state.workload === workload);
    return element;
  };
  const hint = state.workload === null
    ? el('p.quiet', 'Pods bound. Pick one to follow it.')
    : button('button.more', 'all workloads', () => (state.workload = null), `Show all, not only ${labelOf(state.workload)}`);
  fill(byId('workloads'), hint, some('workloads', rows, workloadsAtFirst, drawRow), rows.length === 0 && el('p.quiet', 'None.'));
}

// cellsOf returns one scheduler's numbers for the workloads that are picked.
function cellsOf(run) {
  return currentStep().rows.filter(({workload}) => isPicked(workload)).map(({workload, cells}) => ({workload, ...cells[run]}));
}

const isPlaceholder = ({workload}) => Boolean(picture.workloads[workload].placeholder);
const isSkewed = (cell) => Boolean(cell.skews?.some((skew) => skew.exceeded));

// mishaps get a tile and a list only in a step that has them.
const mishaps = [
  {what: 'lost', title: 'Lost', why: "to a node's loss, a taint or a drain"},
  {what: 'stranded', title: 'Stranded', why: 'on nodes that are down'},
  {what: 'undrained', title: 'Undrained', why: 'that the drain could not evict'},
];
const happened = (what) => currentStep().rows.some(({cells}) => cells.some((cell) => cell[what] > 0));

function scores(run) {
  const cells = cellsOf(run);
  const tile = (n, what, alarm, aside) =>
    el(`div.score${alarm ? '.alarm' : n ? '' : '.zero'}`, el('b', number(n)), what, aside && el('small', aside));
  // Placeholders are there to wait and be preempted, so they are counted apart and raise no alarm.
  const podTile = (what, bad) => {
    const spare = sum(cells.filter(isPlaceholder), (cell) => cell[what]);
    const real = sum(cells, (cell) => cell[what]) - spare;
    return tile(real, what, bad && real > 0, spare > 0 && `+${plural(spare, 'placeholder')}`);
  };
  const nodes = (n) => (n === 1 ? 'node' : 'nodes');
  const skewed = cells.filter(isSkewed).length;
  const [at, over] = ['at', 'over'].map((where) => currentStep().nodes[run].filter((node) => capState(node) === where).length);
  return el('div.scores',
    podTile('bound', false), podTile('pending', true), podTile('preempted', true),
    mishaps.filter(({what}) => happened(what)).map(({what}) => podTile(what, true)),
    tile(skewed, 'over maxSkew', skewed > 0),
    over > 0 ? tile(over, `${nodes(over)} over cap`, true, at > 0 && `+${number(at)} at cap`) : tile(at, `${nodes(at)} at cap`, false));
}

function waitingEntry({workload, pending, reasons}) {
  return el('div.entry',
    el('div.line', named(workload), `${number(pending)} pending`, el('span.pods', pods(workload, pending, 'waiting', squaresOfAnEntry))),
    reasons?.map((reason) => el('p.reason', reason)));
}

function victimEntry({workload, preempted, by = []}) {
  const shown = by.slice(0, entriesAtFirst);
  const rest = preempted - sum(shown, ([, n]) => n);
  return el('div.entry', el('div.line',
    named(workload),
    shown.map(([preemptor, n]) => el('span.item', `${number(n)} by `, named(preemptor))),
    rest > 0 && el('span', `${number(rest)}${shown.length ? ' by others' : ''}`),
    el('span.pods', pods(workload, preempted, 'victim', squaresOfAnEntry))));
}

function mishapSection({what, title, why}) {
  return section(`${what}-pods`, title, (cell) => cell[what], (cell) =>
    el('div.entry', el('div.line', named(cell.workload), `${plural(cell[what], 'pod')} ${why}`)));
}

function skewEntry({workload, skews}) {
  return el('div.entry', el('div.line', named(workload), skews.map(({topology, text, exceeded}) =>
    el(exceeded ? 'span.tag.alarm' : 'span.skew', `by ${topology}: ${text}`))));
}

// section draws a row that lists the workloads for which weight is not 0, the heaviest first, unless no scheduler has any.
function section(name, title, weight, drawEntry) {
  const order = (a, b) => isPlaceholder(a) - isPlaceholder(b) || weight(b) - weight(a);
  const lists = picture.schedulers.map((_, run) => cellsOf(run).filter(weight).sort(order));
  return lists.some((list) => list.length) && sideBySide(name, (run) => el('div.listing',
    el('h3', title),
    el('div', some(`${name} ${run}`, lists[run], entriesAtFirst, drawEntry), lists[run].length === 0 && el('p.quiet', 'None'))));
}

function drawSummary() {
  const only = state.workload !== null && el('span.quiet', ` only ${labelOf(state.workload)}`);
  fill(byId('summary'),
    sideBySide('schedulers', (run) => el('h2', picture.schedulers[run], only && only.cloneNode(true))),
    sideBySide('totals', scores),
    section('pending', 'Pending', (cell) => cell.pending, waitingEntry),
    section('preempted', 'Preempted', (cell) => cell.preempted, victimEntry),
    mishaps.map(mishapSection),
    section('spread', 'Skew', (cell) => Boolean(cell.skews) + isSkewed(cell), skewEntry));
}

function draw() {
  const focused = document.activeElement?.dataset.key;
  drawSteps();
  drawVerdict();
  drawWorkloads();
  drawSummary();
  drawZones();
  drawDetail();
  if (focused) {
    const key = focused.startsWith('step ') ? `step ${state.step}` : focused;
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({preventScroll: true});
  }
  try {
    history.replaceState(null, '', `#step=${state.step + 1}`);
  } catch {
    // A sandboxed frame may not change its address, and the page works without.
  }
}

// stepInAddress returns the step that the address names, or else the first where the schedulers differ, or the last.
function stepInAddress() {
  const [, ordinal] = location.hash.match(/^#step=(\d+)$/) ?? [];
  if (ordinal) return ordinal - 1;
  const first = picture.steps.findIndex((step) => step.differences.length);
  return first < 0 ? picture.steps.length - 1 : first;
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.type === 'search') return;
  if (event.key === 'ArrowLeft' || event.key === 'ArrowRight') {
    goTo(state.step + (event.key === 'ArrowLeft' ? -1 : 1));
  } else if (event.key === 'Escape') {
    state[state.node === null ? 'workload' : 'node'] = null;
  } else {
    return;
  }
  event.preventDefault();
  draw();
}

function start() {
  const moveTo = (step) => {
    goTo(step);
    draw();
  };
  byId('previous').addEventListener('click', () => moveTo(state.step - 1));
  byId('next').addEventListener('click', () => moveTo(state.step + 1));
  window.addEventListener('hashchange', () => moveTo(stepInAddress()));
  document.addEventListener('keydown', onKey);
  byId('find-workload').addEventListener('input', drawWorkloads);
  byId('tools').addEventListener('input', drawZones);

  byId('app').style.setProperty('--runs', picture.schedulers.length);
  byId('app').classList.toggle('compared', compared);
  byId('find-workload').hidden = picture.workloads.length <= palette.length;
  byId('app').hidden = false;
  byId('text').open = false;
  prepareNodes();
  moveTo(stepInAddress());
}

if (picture.steps.length) start();
