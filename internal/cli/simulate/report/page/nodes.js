// The nodes by zone: as cards with a square for each pod, or as bars where there are many.

const cardsAtFirst = 60;
const zonesAtFirst = 20;
const squaresOfOneWorkload = 250;

const everyNode = picture.steps.flatMap((step) => step.nodes.flat());
const naturally = new Intl.Collator('en', {numeric: true}).compare;

const podsOf = (pairs, workload) => pairs?.find(([w]) => w === workload)?.[1] ?? 0;
const pickedPods = (node) => (state.workload === null ? node.pods : podsOf(node.held, state.workload));
const victimsOn = (node) => sum(node.victims ?? [], ([, n]) => n);
const isBarred = (node) => Boolean(node.cordoned || node.taints);
const isMarked = (node) => isBarred(node) || node.pods >= node.cap || Boolean(node.victims);

function capState(node) {
  if (node.pods > node.cap) return 'over';
  return node.pods === node.cap ? 'at' : '';
}

function describeNode(node) {
  return [
    `${node.name}: ${plural(node.pods, 'pod')}, cap ${node.cap}`,
    capState(node) && `${capState(node)} its cap`,
    state.workload !== null && `${pickedPods(node)} of ${labelOf(state.workload)}`,
    node.victims && `${victimsOn(node)} preempted`,
    node.down && 'down',
    node.cordoned && 'cordoned',
    node.taints?.map((taint) => `taint ${taint}`),
  ].flat().filter(Boolean).join('; ');
}

function nodeButton(name, node, run, ...children) {
  const open = () => (state.node = state.node === node.name ? null : node.name);
  const element = button(`button.node.${name}`, `node ${run} ${node.name}`, open, children);
  element.tabIndex = -1;
  element.title = describeNode(node);
  element.setAttribute('aria-label', element.title);
  element.classList.toggle('barred', isBarred(node));
  element.classList.toggle('open', state.node === node.name);
  if (capState(node)) element.classList.add(`${capState(node)}-cap`);
  return element;
}

// shortTaints drops each key's prefix, and the effects that keep pods out. The node's details have all of it.
function shortTaints({taints = []}) {
  return [...new Set(taints.map((taint) => taint.replace(/^[^/=:]*\//, '').replace(/:No(Schedule|Execute)$/, '')))];
}

function card(node, run) {
  const gauge = el('span.gauge', el('span'));
  gauge.firstChild.style.width = `${node.pods >= node.cap ? 100 : (100 * node.pods) / node.cap}%`;
  const element = nodeButton('card', node, run,
    el('span.title', el('span.name', node.name), el('span.load', `${node.pods}/${node.cap}`)),
    gauge,
    el('span.pods',
      node.held?.map(([workload, n]) => pods(workload, n, 'bound', squaresOfOneWorkload)),
      node.victims?.map(([workload, n]) => pods(workload, n, 'victim', squaresOfOneWorkload))),
    el('span.tags',
      capState(node) && el(node.pods > node.cap ? 'span.tag.alarm' : 'span.tag.full', `${capState(node)} cap`),
      node.down && el('span.tag.alarm', 'down'),
      node.cordoned && el('span.tag', 'cordoned'),
      shortTaints(node).map((taint) => el('span.tag', taint))));
  return element;
}

// bar stacks a node's pods in one gradient, so that a node costs the browser two elements.
function bar(node, run, scale) {
  const percent = (n) => `${(100 * n) / scale}%`;
  const stops = [];
  let height = 0;
  for (const [workload, n] of (node.held ?? []).filter(([w]) => isPicked(w))) {
    const colour = state.workload === null ? coloursOf(workload)[0] : 'var(--text)';
    stops.push(`${colour} ${percent(height)} ${percent((height += n))}`);
  }
  const stack = el('span.stack');
  if (height > 0) stack.style.backgroundImage = `linear-gradient(to top, ${stops.join()}, transparent 0)`;
  if (state.workload === null && node.cap <= scale) {
    stack.classList.add('capped');
    stack.style.setProperty('--cap', percent(node.cap));
  }
  const element = nodeButton('bar', node, run, stack);
  element.classList.toggle('lost', Boolean(node.victims?.some(([workload]) => isPicked(workload))));
  return element;
}

// nodeGroup is one stop for the Tab key. The up and down keys move within it.
function nodeGroup(name, children) {
  const group = el(`div.nodes.${name}`, children);
  group.setAttribute('role', 'group');
  const first = group.querySelector('.open') ?? group.querySelector('.node');
  if (first) first.tabIndex = 0;
  group.addEventListener('keydown', (event) => {
    const next = {ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling}[event.key];
    if (next) {
      event.preventDefault();
      next.focus();
    }
  });
  return group;
}

function zoneHeading(zone, nodes, zoned) {
  const total = sum(nodes, pickedPods);
  const barred = nodes.filter(isBarred).length;
  return el('h3',
    el('span.zone-name', zone ? `Zone ${zone}` : zoned ? 'No zone' : 'All nodes'),
    el('b', state.workload === null ? plural(total, 'pod') : `${number(total)} of ${labelOf(state.workload)}`),
    el('span.quiet', `on ${plural(nodes.length, 'node')}${barred ? `, ${number(barred)} tainted or cordoned` : ''}`));
}

function drawKey(asBars, scale) {
  const item = (sample, text) => el('span.item', sample, text);
  const sampleBar = (name) => el(`span.bar.sample.${name}`, el('span.stack'));
  const what = state.workload === null ? plural(scale, 'pod') : `${number(scale)} of ${labelOf(state.workload)}`;
  fill(byId('key'), asBars ? [
    item(sampleBar('plain'), `a node; full height is ${what}`),
    state.workload === null && item(el('span.bar.sample', el('span.stack.capped')), 'its cap, where that is lower'),
    item(sampleBar('at-cap'), 'at cap'),
    item(sampleBar('over-cap'), 'over cap'),
    item(sampleBar('lost'), 'pods preempted'),
    item(sampleBar('barred'), 'tainted or cordoned'),
  ] : [
    item(el('span.pod.bound', 'A'), 'a pod'),
    picture.workloads.some((w) => w.placeholder) && item(el('span.pod.bound.placeholder', 'A'), 'a placeholder'),
    item(el('span.pod.waiting', 'A'), 'pending'),
    item(el('span.pod.victim', 'A'), 'preempted'),
    item(el('span.swatch.barred'), 'tainted or cordoned'),
    item(el('span.load', '4/110'), 'pods/cap'),
  ]);
}

function drawZones() {
  const asBars = byId('as-bars').checked;
  // One scale for all steps and schedulers, so that heights can be compared.
  const scale = Math.max(1, largest(everyNode, pickedPods));
  drawKey(asBars, scale);

  // A node that is shown for one scheduler is shown for all, so that the sides stay alike.
  const query = byId('find-node').value.trim().toLowerCase();
  const onlyMarked = byId('only-marked').checked;
  const matches = (node) => (!onlyMarked || isMarked(node)) &&
    [node.name, node.zone, ...(node.taints ?? [])].some((text) => text.toLowerCase().includes(query));
  const runs = currentStep().nodes;
  const wanted = new Set(runs.flat().filter(matches).map((node) => node.name));

  const zones = new Map();
  runs.forEach((nodes, run) => {
    for (const node of nodes.filter(({name}) => wanted.has(name))) {
      if (!zones.has(node.zone)) zones.set(node.zone, runs.map(() => []));
      zones.get(node.zone)[run].push(node);
    }
  });
  const zoned = runs.flat().some((node) => node.zone);
  const names = [...zones.keys()].sort((a, b) => !a - !b || naturally(a, b));
  const drawZone = (zone) => sideBySide('zone', (run) => {
    const nodes = zones.get(zone)[run];
    return [zoneHeading(zone, nodes, zoned), asBars
      ? nodeGroup('bars', nodes.map((node) => bar(node, run, scale)))
      : nodeGroup('cards', some(`zone ${run} ${zone}`, nodes, cardsAtFirst, (node) => card(node, run)))];
  });
  fill(byId('zones'),
    some('zones', names, zonesAtFirst, drawZone),
    names.length === 0 && el('p.quiet', runs.flat().length ? 'No node matches.' : 'There are no nodes in this step.'));
}

function drawDetail() {
  const detail = byId('detail');
  detail.hidden = state.node === null;
  if (detail.hidden) return;
  const counted = (pairs, kind, suffix) => pairs?.map(([workload, n]) =>
    el('span.item', pod(workload, kind), `${n} ${labelOf(workload)}${suffix}`));
  fill(detail,
    el('div.title', el('h2', state.node), button('button', 'close', () => (state.node = null), 'Close')),
    sideBySide('node-detail', (run) => {
      const node = currentStep().nodes[run].find(({name}) => name === state.node);
      if (!node) return el('p.quiet', 'It does not exist in this step.');
      return [
        el('p', el('b', `${plural(node.pods, 'pod')}, cap ${node.cap}`), node.zone && `, in zone ${node.zone}`, node.cordoned && ', cordoned',
          node.starting && `; at most ${node.starting} were starting at once`),
        el('p.tags', node.taints?.map((taint) => el('span.tag', taint))),
        el('p.items', counted(node.victims, 'victim', ' preempted'), counted(node.held, 'bound', '')),
      ];
    }));
}

// prepareNodes puts worker-2 before worker-10, and chooses bars for a cluster that cards would not show at a glance.
function prepareNodes() {
  const runs = picture.steps.flatMap((step) => step.nodes);
  for (const nodes of runs) nodes.sort((a, b) => naturally(a.name, b.name));
  byId('as-bars').checked = runs.some((nodes) => nodes.length > 100 || sum(nodes, (node) => node.pods) > 2000);
  // Cards are wider where nodes hold many pods.
  const typical = sum(everyNode, (node) => node.pods) / Math.max(1, everyNode.filter((node) => node.pods).length);
  byId('zones').style.setProperty('--card', `${typical > 60 ? 340 : typical > 14 ? 200 : 116}px`);
}

