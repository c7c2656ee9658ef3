// The data, the reader's choices, and the small parts that everything is drawn from.
// dom.js, nodes.js and page.js are joined into one script, in that order, after the shared base.js.

const picture = JSON.parse(document.getElementById('picture').textContent);

const state = {
  step: 0,
  // The index of the workload that is picked out, and the name of the node that is open.
  workload: null,
  node: null,
  // How many entries each long list shows, once the reader has asked for more.
  shown: new Map(),
};

const currentStep = () => picture.steps[state.step];
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const labelOf = (workload) => picture.workloads[workload].label;
const isPicked = (workload) => state.workload === null || state.workload === workload;

// button makes one that redraws the page. Its key finds it again afterwards, to keep the focus on it.
function button(name, key, action, ...children) {
  const element = el(name, children);
  element.type = 'button';
  element.dataset.key = key;
  element.addEventListener('click', () => {
    action();
    draw();
  });
  return element;
}

// some draws the first entries of a list, and a button for more.
function some(key, items, limit, drawItem) {
  const shown = state.shown.get(key) ?? limit;
  const showMore = () => state.shown.set(key, shown + Math.max(limit, 50));
  return [
    items.slice(0, shown).map(drawItem),
    items.length > shown && button('button.more', `more ${key}`, showMore, `${number(items.length - shown)} more…`),
  ];
}

// sideBySide makes a row with a cell for each scheduler.
function sideBySide(name, drawRun) {
  return el(`div.runs.${name}`, picture.schedulers.map((scheduler, run) =>
    el('div.run', el('div.whose', scheduler), drawRun(run))));
}

// The first workloads get a fill and an ink that are easy to tell apart, and the rest pale tints.
const palette = [
  ['#0b6cb0', '#fff'], ['#f0a830', '#000'], ['#00795a', '#fff'], ['#e29bc4', '#000'], ['#7cc7f0', '#000'],
  ['#6b3fa0', '#fff'], ['#eee35a', '#000'], ['#7a4a21', '#fff'], ['#9fd68a', '#000'], ['#39434f', '#fff'],
];

function coloursOf(workload) {
  return palette[workload] ?? [`hsl(${(workload * 137) % 360} 24% ${66 + (workload % 3) * 5}%)`, '#000'];
}

// codeOf tells workloads apart without colour: A to Z, then AA and so on.
function codeOf(workload) {
  const letter = String.fromCharCode(65 + (workload % 26));
  return workload < 26 ? letter : codeOf(Math.floor(workload / 26) - 1) + letter;
}

// pod draws one pod. Its kind is 'bound', 'waiting' or 'victim'.
function pod(workload, kind = 'bound') {
  const element = el(`span.pod.${kind}`, codeOf(workload));
  const [colour, ink] = coloursOf(workload);
  element.style.setProperty('--colour', colour);
  element.style.setProperty('--ink', ink);
  element.classList.toggle('placeholder', Boolean(picture.workloads[workload].placeholder));
  element.classList.toggle('faded', !isPicked(workload));
  element.title = kind === 'bound' ? labelOf(workload) : `${labelOf(workload)}: ${kind === 'victim' ? 'preempted' : 'pending'}`;
  return element;
}

// pods draws n pods of one workload, and past the limit says how many more there are.
function pods(workload, n, kind, limit) {
  const first = pod(workload, kind);
  return [
    Array.from({length: Math.min(n, limit)}, () => first.cloneNode(true)),
    n > limit && el('span.rest', `+${number(n - limit)}`),
  ];
}

// named draws a workload's square and name.
function named(workload) {
  return el('span.named', pod(workload), el('b', labelOf(workload)));
}

function pickWorkload(workload) {
  state.workload = state.workload === workload ? null : workload;
}

