import { h, render } from "preact";
import { offline as curves } from "#charts/offline.js";
import { about } from "#core/about.js";
import { followServer } from "#core/connection.js";
import { decode } from "#core/json.js";
import { readFrom } from "#core/source.js";
import { takeEditToken } from "#editing/edits.js";
import { offline as judging } from "#judging/offline.js";
import { offline as media } from "#media/offline.js";
import { App } from "#shell/app.js";
import { keepPlaces } from "#shell/place.js";
import { ProjectsApp } from "#shell/projects.js";
import { offline as trial } from "#trial/offline.js";
import { offline as overview } from "#workspace/offline.js";

const embedded = document.getElementById("data")?.textContent;
const answers = { ...overview, ...curves, ...judging, ...media, ...trial };
if (embedded) readFrom(decode(JSON.parse(embedded)), answers);
else {
  takeEditToken();
  followServer();
}
keepPlaces();

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
root.replaceChildren();
render(h(about.lists_projects ? ProjectsApp : App, null), root);
