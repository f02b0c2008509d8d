import { h } from "preact";

/** @param {import("#media/names.js").MediaName} props */
export const MediaPanel = ({ name }) => h("section", { class: "card media-panel" }, name);
