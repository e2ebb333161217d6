"use strict";

// The report's data, and the reader's selections. page.py concatenates the scripts, this one first.

const URL_UPDATE_DELAY_MS = 100; // Browsers limit the number of history updates per second.

const getElement = (id) => document.getElementById(id);
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

const report = JSON.parse(getElement("content").textContent);
const sampleNoun = report.images ? "region" : "row";
const classColours = new Map(report.classes.map(({ name, colour }) => [name, colour]));
const getClassColour = (className) => classColours.get(className) ?? "#000";

/** Selections are stored in the URL fragment, so that they survive a reload. */
const urlState = new URLSearchParams(location.hash.slice(1));
const loadState = (key) => urlState.get(key) ?? "";
let urlUpdateTimer;

function saveState(key, value) {
  if (value === "") urlState.delete(key);
  else urlState.set(key, value);
  clearTimeout(urlUpdateTimer);
  urlUpdateTimer = setTimeout(() => history.replaceState(null, "", `#${urlState}`), URL_UPDATE_DELAY_MS);
}

/** Restore the saved value of the form field `id`. On each change, save it and call `onChange`. */
function bindField(id, onChange, defaultValue = "") {
  const field = getElement(id);
  field.value = loadState(id) || defaultValue;
  field.oninput = () => {
    saveState(id, field.value);
    onChange();
  };
}

/** Set and save the value of the form field `id`, without calling its change handler. */
function setField(id, value) {
  getElement(id).value = value;
  saveState(id, value);
}
