// What every page's script starts with.
'use strict';

const byId = (id) => document.getElementById(id);
const numberFormat = new Intl.NumberFormat('en');
const number = (n) => numberFormat.format(n);
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

// el makes an element from 'tag.class.class'. A string among its children becomes a text node, never markup.
function el(name, ...children) {
  const [tag, ...classes] = name.split('.');
  const element = document.createElement(tag);
  element.className = classes.join(' ');
  return fill(element, children);
}

// fill replaces an element's children. It flattens lists, and leaves out what is false or empty.
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}
